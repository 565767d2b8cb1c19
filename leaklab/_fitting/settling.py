"""Improves an alignment and the pulses in turn. Arrays are laid out as in `pulse_regression`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leaklab._fitting import alignment
from leaklab._fitting.alignment import Cycles
from leaklab._fitting.beats import Beats
from leaklab._fitting.capture import Singles
from leaklab._fitting.pulse_regression import LEAD, Equations, by_cycle, inverse_variances, predict
from leaklab._fitting.regression import Reals

#: Over so many beats on each side, the first guess is smoothed.
SMOOTHING = 7
_SHAKES = 4
#: The beats that feed one component are a kind, unless they are this share of all.
_LARGEST_KIND = 0.5
#: Settling ends after so many rounds, or one that adds less than this share to the likelihood.
_ROUNDS, _LEAST_PROGRESS = 12, 0.003


def _fitted(
    counts: Singles, cycles: Cycles, samples: Singles, weights: Reals
) -> tuple[Reals, Reals]:
    """The pulses under these weights, and the weights of what they leave."""
    grid = by_cycle(counts, cycles, len(samples))
    pulses = Equations.of(grid, samples, weights).solve(range(counts.shape[2]))
    return pulses, inverse_variances(samples, predict(grid, pulses))


class Attempt(NamedTuple):
    gain: float
    """In the logarithm of the likelihood."""
    cycles: Cycles
    weights: Reals


def searched(counts: Singles, beats: Beats, cycles: Cycles, samples: Singles) -> Attempt:
    """Alignment and pulses can settle into each other's mistakes, so it is shaken in two ways."""
    best = settled(counts, beats, cycles, samples)
    for _ in range(_SHAKES):
        before, shaken = best.gain, _shifted(counts, best, samples)
        if shaken is None:
            shaken = alignment.smoothed(beats.cycles, best.cycles, SMOOTHING // 2)
        best = max(best, settled(counts, beats, shaken, samples), key=lambda each: each.gain)
        if best.gain <= before * (1 + _LEAST_PROGRESS):
            break
    return best


def _shifted(counts: Singles, best: Attempt, samples: Singles) -> Cycles | None:
    """With all beats of one kind, such as the stores, a cycle earlier or later, if that fits better.

    No single beat would move there, since its own pulses have been learnt a cycle off too.
    """

    def fit(cycles: Cycles) -> float:
        equations = Equations.of(by_cycle(counts, cycles, len(samples)), samples, best.weights)
        return equations.gain(every, equations.solve(every))

    every, kinds = range(counts.shape[2]), counts.any(axis=1).T
    is_apart = kinds.sum(axis=1) < _LARGEST_KIND * kinds.any(axis=0).sum()
    options = [best.cycles + by * kind for kind in kinds[is_apart] for by in (-1, 1)]
    chosen = max([best.cycles, *options], key=fit)
    return None if chosen is best.cycles else np.maximum.accumulate(chosen)


def settled(counts: Singles, beats: Beats, cycles: Cycles, samples: Singles) -> Attempt:
    """Fit pulses and move beats in turn, while that helps."""
    weights = inverse_variances(samples)
    best, unexplained = Attempt(0, cycles, weights), np.log(weights).sum()
    for turn in range(_ROUNDS):
        pulses, weights = _fitted(counts, cycles, samples, weights)
        if turn < 2 and (late := _lateness(counts, pulses)):
            cycles, best = cycles + late, Attempt(0, cycles + late, weights)
            pulses, weights = _fitted(counts, cycles, samples, weights)
        before, gain = best.gain, np.log(weights).sum() - unexplained
        if gain > before:
            best = Attempt(gain, cycles, weights)
        if gain <= before * (1 + _LEAST_PROGRESS):
            break
        # A smoothed start shows no usual stalls yet.
        usual = alignment.with_usual_stalls(beats.addresses, beats.cycles, cycles)
        estimates = usual if turn else beats.cycles
        cycles = alignment.refined(counts, estimates, cycles, pulses, samples, weights)
    return best


def _lateness(counts: Singles, pulses: Reals) -> int:
    """Later beats and earlier pulses give the same trace, so a beat is put at its pulses' peak."""
    flat = counts.reshape(-1, counts.shape[2])
    energy = np.einsum("kls,kj,jls->l", pulses, flat.T @ flat, pulses)
    return int(energy.argmax()) - LEAD if energy.max() > 1.25 * energy[LEAD] else 0
