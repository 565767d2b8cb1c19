"""Names the instruction behind each sample of a measured file."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from leaklab._fitting.capture import read_capture
from leaklab._fitting.in_time import aligned, showing
from leaklab._fitting.inputs import as_recorded
from leaklab._fitting.learning import Learnt
from leaklab._fitting.pulse_regression import LAGS, LEAD
from leaklab._fitting.regression import Reals
from leaklab._models.components import IN_CAPTURES
from leaklab._simulation.setup import Setup
from leaklab._target.firmware import Frame
from leaklab._tracefiles.tracefile import TraceFile

#: How many standard errors above chance the labels' share of a pulse must be.
_SIGNIFICANT = 5
#: A pulse that follows the labels outranks one of this many times its variance that does not.
_PREFERENCE = 1e4


@dataclass(frozen=True)
class Recorded:
    """The firmware that a measured file recorded."""

    setup: Setup
    samples_per_cycle: float


def with_instructions(file: TraceFile, groups: NDArray[np.uint8], recorded: Recorded) -> TraceFile:
    """The file with an address for each sample, or 0 where the alignment does not reach.

    Pulses overlap, so a sample goes to the instruction whose pulse differs most between `groups`
    there, and else to the one whose pulse varies most.
    """
    setup = as_recorded(recorded.setup, file, None)
    capture = read_capture(file, recorded.samples_per_cycle, file.traces)
    learnt = aligned(setup, file, capture, list(IN_CAPTURES), draws_masks=True)
    by_phase = _addresses(learnt, groups[: len(capture.samples)])
    place = np.arange(file.samples.width) * by_phase.shape[1] / recorded.samples_per_cycle
    addresses = np.append(by_phase, np.uint32(0))[np.minimum(place.astype(int), by_phase.size)]
    firmware, present = setup.target.firmware, np.unique(addresses[addresses != 0]).tolist()
    sources = {address: frames[0] for address, frames in firmware.locate(present).items()}
    file.notes.append(
        f"Instructions are named by aligning the traces with {setup.target.name}; a name can be "
        "off by a neighbour that handles the same data."
    )
    return replace(
        file,
        addresses=addresses,
        sources=sources | {0: Frame("", None, None)},
        instructions={address: firmware.disassemble(address) for address in present},
        aligned=True,
    )


def _addresses(learnt: Learnt, groups: NDArray[np.uint8]) -> NDArray[np.uint32]:
    """(cycles, phases)."""
    length, _, phases = learnt.samples.shape
    total, between = _variances(learnt, groups)
    claims = total + _PREFERENCE * between
    first, last = learnt.cycles[np.flatnonzero(showing(learnt))[[0, -1]]]
    # Between the instructions that show, a cycle that no pulse reaches goes to the one running.
    running = np.searchsorted(learnt.cycles, np.arange(length), "right") - 1
    is_known = (np.arange(length) >= first) & (np.arange(length) <= last)
    addresses = np.repeat(learnt.beats.addresses[running] * is_known, phases).reshape(length, -1)
    strongest = np.zeros((length, phases))
    for beat, begins in enumerate(learnt.cycles - LEAD):
        start, stop = max(begins, 0), min(begins + LAGS, length)
        if start < stop:
            claim = claims[beat, start - begins : stop - begins]
            addresses[start:stop][claim > strongest[start:stop]] = learnt.beats.addresses[beat]
            strongest[start:stop] = np.maximum(strongest[start:stop], claim)
    return np.asarray(addresses, np.uint32)


def _variances(learnt: Learnt, groups: NDArray[np.uint8]) -> tuple[Reals, Reals]:
    """Of each beat's pulse (beats, LAGS, phases): in all, and between the groups beyond chance."""
    counts = learnt.beats.counts - learnt.beats.counts.mean(axis=1, keepdims=True)
    members = (np.unique(groups)[:, np.newaxis] == groups).astype(np.float32)
    sums = members / np.sqrt(members.sum(axis=1, keepdims=True)) @ counts
    pulses = np.where(np.abs(learnt.pulses) > _SIGNIFICANT * learnt.errors, learnt.pulses, 0)
    total, between = (
        np.einsum("bkj,kls,jls->bls", each.transpose(0, 2, 1) @ each, pulses, pulses, optimize=True)
        for each in (counts, sums)
    )
    freedom = len(members) - 1
    chance = total / len(groups) * (freedom + _SIGNIFICANT * np.sqrt(2 * freedom) + 10)
    return total, np.maximum(between - chance, 0)
