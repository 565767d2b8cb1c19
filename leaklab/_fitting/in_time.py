"""A model's weights, pulses and noise, from a capture as a scope gives it."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from leaklab._fitting.capture import Capture, read_capture
from leaklab._fitting.inputs import batch_of, origin_of
from leaklab._fitting.learning import LATEST_START, Learnt, learn
from leaklab._fitting.pulse_regression import LEAD, Equations, by_cycle, predict, variances
from leaklab._fitting.record import Alignment, FitRecord, InTime
from leaklab._fitting.regression import CONSTANT, Reals
from leaklab._models.pulses import TimeBase
from leaklab._simulation.bench import open_bench
from leaklab._simulation.setup import Setup
from leaklab._tracefiles.tracefile import TraceFile
from leaklab.errors import LeaklabError

#: In chi-squared: what a model must explain of the unseen traces, and an instruction of the seen.
_SHOWS = 20
#: The noise of busy cycles is taken from idle samples of the same phase and one of so many levels.
_LEVELS = 4
_FEWEST_IDLE = 16


def aligned(
    setup: Setup, source: TraceFile, capture: Capture, names: list[str], draws_masks: bool = False
) -> Learnt:
    """Refuses an alignment that does not hold on the unseen traces."""
    rows = np.array([source.row(trace) for trace in range(len(capture.samples))], np.uint32)
    batch = batch_of(setup, source, rows, capture.fields, draws_masks)
    with open_bench(setup) as bench:
        bench.pilot(batch)
        learnt = learn(bench, batch, capture, names)
    if learnt:
        unseen = learnt.samples[:, ~learnt.seen]
        lowered = variances(unseen) - variances(unseen - learnt.predicted(~learnt.seen))
    if not learnt or (lowered * learnt.weights).sum() * unseen.shape[1] < _SHOWS:
        raise LeaklabError(
            f"no component of {setup.target.name} explains the traces in {source.path}; check "
            "that the firmware, the inputs and --samples-per-cycle are those of the capture, and "
            f"that it begins within the window's first {LATEST_START:,} instructions, or use "
            "more traces"
        )
    if learnt.beats.parted:
        place = setup.target.firmware.describe(int(learnt.beats.addresses[-1]))
        source.notes.append(f"The traces part in time at {place}, so what follows is not aligned.")
    return learnt


def fit_in_time(
    setup: Setup, source: TraceFile, names: list[str], traces: int, samples_per_cycle: float
) -> FitRecord:
    capture = read_capture(source, samples_per_cycle, traces)
    learnt = aligned(setup, source, capture, names)
    unseen, predicted = learnt.samples[:, ~learnt.seen], learnt.predicted(~learnt.seen)
    left = variances(unseen - predicted)
    by_phase = np.sqrt(_inside(learnt, left).mean(axis=0))
    noise = math.sqrt(np.square(by_phase).mean())
    weights, errors, pulses = {}, {}, {}
    for name, pulse, error in zip(learnt.names, learnt.pulses, learnt.errors, strict=True):
        peak = np.abs(pulse).argmax()
        weights[name], errors[name] = float(pulse.flat[peak]), float(error.flat[peak])
        pulses[name] = _rounded(pulse / weights[name])
    factors = _rounded(by_phase / noise) if noise else None
    base = TimeBase(samples_per_cycle=len(by_phase), lead=LEAD, noise=factors, pulses=pulses)
    ceiling, ceiling_error = _ceiling(learnt, capture)
    useless = "no use beside the others, on traces set aside"
    return FitRecord(
        weights=weights,
        errors=errors,
        noise=noise,
        explained_variance=float(1 - left.sum() / variances(unseen).sum()),
        left_out={
            name: CONSTANT if name in learnt.constant else useless
            for name in names
            if name not in weights
        },
        traces=int(learnt.seen.sum()),
        unseen_traces=unseen.shape[1],
        origin=origin_of(setup, source),
        ceiling=ceiling,
        ceiling_error=ceiling_error,
        permuted_variance=_permuted(learnt, setup.seed),
        time=InTime(
            base,
            alignment_of(learnt, capture, source.first_sample),
            unseen[:, 0].astype(np.float64),
            predicted[:, 0].astype(np.float64),
        ),
    )


def _rounded(values: Reals) -> tuple[float, ...]:
    return tuple((np.round(values, 3).ravel() + 0.0).tolist())


def _inside(learnt: Learnt, by_cycle: Reals) -> Reals:
    """The cycles that the window covers."""
    return by_cycle[max(learnt.cycles[0], 0) : learnt.cycles[-1] + 1]


def showing(learnt: Learnt) -> NDArray[np.bool_]:
    """Which beats have a pulse that the seen traces can tell from noise."""
    inside = np.flatnonzero((learnt.cycles >= 0) & (learnt.cycles < len(learnt.samples)))
    counts = learnt.beats.counts[inside][:, learnt.seen]
    energy = np.einsum(
        "bkj,kls,jls,bs->b",
        counts.transpose(0, 2, 1) @ counts,
        learnt.pulses,
        learnt.pulses,
        learnt.weights[learnt.cycles[inside]],
        optimize=True,
    )
    shows = np.zeros(len(learnt.cycles), bool)
    shows[inside] = energy >= min(_SHOWS, energy.max())
    return shows


def alignment_of(learnt: Learnt, capture: Capture, first_sample: int) -> Alignment:
    beats, shows = learnt.beats, showing(learnt)
    inside = np.flatnonzero((learnt.cycles >= 0) & (learnt.cycles < len(learnt.samples)))
    firsts = inside[np.unique(beats.steps[inside], return_index=True)[1]]
    cycles, shows = learnt.cycles[firsts], np.logical_or.reduceat(shows, firsts)
    anchor = firsts[shows.argmax()]
    return Alignment(
        beats.steps[firsts],
        beats.addresses[firsts],
        cycles,
        beats.cycles[firsts] - beats.cycles[anchor] + learnt.cycles[anchor],
        shows,
        first_sample + np.ceil(cycles * capture.samples_per_cycle).astype(np.intp),
    )


def _permuted(learnt: Learnt, seed: int) -> float:
    """With the same alignment and components, and the pulses fitted afresh."""
    others = np.random.default_rng(seed).permutation(len(learnt.seen))
    grid = by_cycle(learnt.beats.counts[:, others], learnt.cycles, len(learnt.samples))
    seen, unseen = learnt.seen, learnt.samples[:, ~learnt.seen]
    equations = Equations.of(grid[:, seen], learnt.samples[:, seen], learnt.weights)
    predicted = predict(grid[:, ~seen], equations.solve(range(len(learnt.names))))
    return float(1 - variances(unseen - predicted).sum() / variances(unseen).sum())


def _ceiling(learnt: Learnt, capture: Capture) -> tuple[float | None, float | None]:
    """And its standard error. Noise can grow with the current, so like samples stand for like."""
    if (idle := learnt.is_idle).sum() < _FEWEST_IDLE:
        return None, None
    total, noise = variances(learnt.samples), np.zeros(learnt.weights.shape)
    for phase, means in enumerate(capture.samples.mean(axis=0).T):
        levels = np.digitize(means, np.quantile(means, np.arange(1, _LEVELS) / _LEVELS))
        for level in np.unique(levels):
            like = idle & (levels == level)
            noise[levels == level, phase] = total[
                like if like.sum() >= _FEWEST_IDLE else idle, phase
            ].mean()
    # Noise is at most what the model leaves.
    left = variances(learnt.samples - learnt.predicted(slice(None))).sum()
    error = (total - noise)[idle].sum(axis=1).std() / math.sqrt(idle.sum()) * len(total)
    return float(1 - min(noise.sum(), left) / total.sum()), float(error / total.sum())
