"""Learns where a capture's instructions lie and what their pulses look like, in turns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from leaklab._fitting import alignment
from leaklab._fitting.alignment import Cycles
from leaklab._fitting.beats import Beats, follow
from leaklab._fitting.capture import Capture, Singles
from leaklab._fitting.pulse_regression import (
    LAGS,
    Equations,
    by_cycle,
    predict,
)
from leaklab._fitting.regression import UNSEEN, Reals
from leaklab._fitting.settling import SMOOTHING, searched, settled
from leaklab._inputs.population import Batch
from leaklab._simulation.bench import Bench

#: A capture must begin within so many instructions of the window's start.
LATEST_START = 8192
#: Shaking takes only as many traces as give a beat this much evidence, in chi-squared.
_ENOUGH, _FEWEST_SHAKEN = 200, 200
#: A component is kept if it adds this share to what the others explain of traces set aside.
_LEAST_GAIN = 0.005
#: And if this share of it is new. Two that are nearly the same get large pulses that cancel.
_LEAST_NOVELTY = 0.1
#: On single bytes these are nearly weights, so they are tried only after the plainer components.
_INTERACTIONS = ("byte_pairs", "bit_pairs")


@dataclass(frozen=True)
class Learnt:
    beats: Beats
    """With the counts of `names` alone, less their mean over the seen traces."""
    cycles: Cycles
    """Where each beat lies in the capture; outside it, by the estimates."""
    names: list[str]
    pulses: Reals
    errors: Reals
    weights: Reals
    """(cycles, phases): the inverse of each sample's noise."""
    samples: Singles
    """(cycles, traces, phases), less their mean over the seen traces."""
    seen: NDArray[np.bool_]
    is_idle: NDArray[np.bool_]
    """The cycles that no pulse of any component that varies could reach."""
    constant: list[str]

    def predicted(self, traces: NDArray[np.bool_] | slice) -> Singles:
        grid = by_cycle(self.beats.counts[:, traces], self.cycles, len(self.samples))
        return predict(grid, self.pulses)


def learn(bench: Bench, batch: Batch, capture: Capture, names: list[str]) -> Learnt | None:
    """From the seen traces alone. None if nothing that the firmware does shows in them."""
    seen = np.arange(len(capture.samples)) % UNSEEN != UNSEEN - 1
    samples = _centred(np.ascontiguousarray(capture.samples.transpose(1, 0, 2)), seen)
    known = np.ascontiguousarray(samples[:, seen])
    if not (located := _located(bench, batch, names, known, seen)):
        return None
    beats, cycles = located
    counts = np.ascontiguousarray(beats.counts[:, seen])
    varies = counts.any(axis=(0, 1))
    varying = np.flatnonzero(varies).tolist()
    tiers = [[index for index in varying if names[index] not in _INTERACTIONS], varying]
    start = alignment.smoothed(beats.cycles, cycles, SMOOTHING)
    best = settled(counts[:, :, varies], beats, start, known)
    if not (kept := _chosen(by_cycle(counts, best.cycles, len(known)), known, best.weights, tiers)):
        return None
    chosen = np.ascontiguousarray(counts[:, :, kept])
    evidence = max(best.gain, 1) / chosen.any(axis=(1, 2)).sum() / known.shape[1]
    some = max(int(_ENOUGH / evidence), _FEWEST_SHAKEN)
    best = searched(chosen[:, :some], beats, best.cycles, known[:, :some])
    if some < known.shape[1]:
        best = settled(chosen, beats, best.cycles, known)
    cycles, weights = best.cycles, best.weights
    grid = by_cycle(counts, cycles, len(known))
    kept = _chosen(grid, known, weights, tiers) or kept
    equations = Equations.of(grid[:, :, kept], known, weights)
    is_busy = np.convolve(grid.any(axis=(1, 2)), np.ones(LAGS), "valid") > 0
    return Learnt(
        replace(beats, counts=beats.counts[:, :, kept]),
        cycles,
        [names[index] for index in kept],
        equations.solve(range(len(kept))),
        equations.errors(range(len(kept))),
        weights,
        samples,
        seen,
        ~is_busy & (np.arange(len(known)) < cycles[-1] if beats.parted else True),
        [name for name, does in zip(names, np.asarray(varies), strict=True) if not does],
    )


def _centred(values: Singles, seen: NDArray[np.bool_]) -> Singles:
    """Less the mean over the seen traces, and exactly zero where all are equal."""
    values -= values[:, :1].copy()
    values -= values[:, seen].mean(axis=1, keepdims=True)
    return values


def _located(
    bench: Bench, batch: Batch, names: list[str], known: Singles, seen: NDArray[np.bool_]
) -> tuple[Beats, Cycles] | None:
    """Search a long stretch with the sum of all components, and then follow the part that shows."""
    some = np.flatnonzero(seen)[:512]
    rough = follow(
        bench, (batch[0][some], batch[1][some]), [names], range(len(known) + LATEST_START)
    )
    summed = _centred(rough.counts, np.ones(len(some), bool))[:, :, 0]
    if not summed.any():
        return None
    guess = alignment.first_guess(summed, rough.cycles, known[:, : len(some)])
    if guess is None:
        return None
    slack = 4 * alignment.REACH
    near = rough.steps[(guess > -slack) & (guess < len(known) + slack)]
    beats = follow(bench, batch, [[name] for name in names], range(near[0], near[-1] + 1))
    if not len(beats.cycles):
        return None
    _centred(beats.counts, seen)
    is_cut = beats.parted or (rough.parted and near[-1] == rough.steps[-1])
    first = np.searchsorted(rough.steps, near[0])
    return replace(beats, parted=bool(is_cut)), guess[first : first + len(beats.cycles)]


def _chosen(grid: Singles, samples: Singles, weights: Reals, tiers: list[list[int]]) -> list[int]:
    """Add and drop components one at a time, by what each explains of traces set aside."""
    aside = np.arange(samples.shape[1]) % 3 == 2
    fitting, testing = (Equations.of(grid[:, t], samples[:, t], weights) for t in (~aside, aside))

    def gain(kept: Sequence[int]) -> float:
        return testing.gain(kept, fitting.solve(kept)) if kept else 0.0

    # Chance moves the gain by about the root of a pulse's number of samples.
    noise = 6 * np.sqrt(LAGS * samples.shape[2])
    kept: list[int] = []
    for tier in tiers:
        while others := [each for each in tier if fitting.novelty(each, kept) > _LEAST_NOVELTY]:
            before, more = gain(kept), max(others, key=lambda each: gain([*kept, each]))
            if gain([*kept, more]) - before < max(noise, _LEAST_GAIN * before):
                break
            kept.append(more)
    while len(kept) > 1:
        fewer = max(([each for each in kept if each != out] for out in kept), key=gain)
        if gain(kept) - gain(fewer) >= max(noise, _LEAST_GAIN * gain(fewer)):
            break
        kept = fewer
    return sorted(kept)
