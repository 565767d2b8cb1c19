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
#: Shaking ends after so many successes, or when none gains this much.
_SHAKES, _LEAST_GAIN = 5, 20
#: The beats that feed one component are a kind, unless they are this share of all.
_LARGEST_KIND = 0.6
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
    """What it explains, in chi-squared, less the cost of its stalls."""
    cycles: Cycles
    weights: Reals


def searched(counts: Singles, beats: Beats, cycles: Cycles, samples: Singles) -> Attempt:
    """Alignment and pulses can settle into each other's mistakes, so it is shaken in two ways."""
    best = settled(counts, beats, cycles, samples)
    for _ in range(_SHAKES):
        shifted = _shifted(counts, beats, best, samples)
        smoothed = alignment.smoothed(beats.cycles, best.cycles, SMOOTHING // 2)
        for start in (smoothed,) if shifted is None else (shifted, smoothed):
            if (again := settled(counts, beats, start, samples)).gain > best.gain + _LEAST_GAIN:
                best = again
                break
        else:
            break
    return best


def _shifted(counts: Singles, beats: Beats, best: Attempt, samples: Singles) -> Cycles | None:
    """With all beats of one kind, such as stores, earlier or later, if that is better.

    No single beat would move there, since its own pulses have been learnt just as far off.
    """
    every, kinds = range(counts.shape[2]), np.asarray(counts.any(axis=1)).T
    has_data = kinds.any(axis=0)

    def gain(cycles: Cycles) -> float:
        equations = Equations.of(by_cycle(counts, cycles, len(samples)), samples, best.weights)
        cost = alignment.cost_of_stalls((cycles - beats.cycles)[has_data])
        return equations.gain(every, equations.solve(every)) - cost

    apart = np.unique(kinds[kinds.sum(axis=1) < _LARGEST_KIND * has_data.sum()], axis=0)
    chosen = max([best.cycles, *(best.cycles + by * k for k in apart for by in (-1, 1))], key=gain)
    if chosen is best.cycles:
        return None
    # The beats without data give way.
    latest = np.minimum.accumulate(np.where(has_data, chosen, chosen.max())[::-1])[::-1]
    return np.maximum.accumulate(np.minimum(chosen, latest))


def settled(counts: Singles, beats: Beats, cycles: Cycles, samples: Singles) -> Attempt:
    """Fit pulses and move beats in turn, while that helps."""
    weights, has_data = inverse_variances(samples), counts.any(axis=(1, 2))
    best, unexplained = Attempt(-np.inf, cycles, weights), np.log(weights).sum()
    for turn in range(_ROUNDS):
        pulses, weights = _fitted(counts, cycles, samples, weights)
        if turn < 2 and (late := _lateness(counts, pulses)):
            cycles, best = cycles + late, best._replace(gain=-np.inf)
            pulses, weights = _fitted(counts, cycles, samples, weights)
        before, gain = best.gain, samples.shape[1] * (np.log(weights).sum() - unexplained)
        gain -= alignment.cost_of_stalls((cycles - beats.cycles)[has_data])
        if gain > before:
            best = Attempt(gain, cycles, weights)
        if gain - before <= _LEAST_PROGRESS * abs(gain):
            break
        # A smoothed start shows no usual stalls yet.
        usual = alignment.with_usual_stalls(beats.addresses, beats.cycles, cycles)
        estimates = usual if turn else beats.cycles
        moved = alignment.refined(counts, estimates, cycles, pulses, samples, weights)
        if turn and np.array_equal(moved, cycles):
            break
        cycles = moved
    return best


def _lateness(counts: Singles, pulses: Reals) -> int:
    """Later beats and earlier pulses give the same trace, so a beat is put at its pulses' peak."""
    flat = counts.reshape(-1, counts.shape[2])
    energy = np.einsum("kls,kj,jls->l", pulses, flat.T @ flat, pulses)
    return int(energy.argmax()) - LEAD if energy.max() > 1.25 * energy[LEAD] else 0
