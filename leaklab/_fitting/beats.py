"""What the emulator says of the captured calls: the counts and the estimated cycle of each beat."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leaklab._fitting.capture import Singles
from leaklab._inputs.population import Batch
from leaklab._models.pulses import Timeline
from leaklab._simulation.bench import BATCH, Bench
from leaklab._simulation.timelines import timelines


@dataclass(frozen=True)
class Beats:
    """An instruction is one beat, or one for each word that it moves."""

    counts: Singles
    """(beats, traces, channels)."""
    cycles: NDArray[np.intp]
    """The estimate of when each comes."""
    steps: NDArray[np.intp]
    """Its instruction, by number in the window."""
    addresses: NDArray[np.uint32]
    parted: bool
    """Whether they end because the traces take different paths from there."""


def follow(bench: Bench, batch: Batch, channels: Sequence[Sequence[str]], steps: range) -> Beats:
    """These `steps` of the window, as far as all traces run them at the same times."""
    numbers, rows = batch
    first = timelines(bench.emulator, (numbers[:1], rows[:1]), channels, steps)[1][0]
    if not len(first.addresses):
        raise bench.never_opened()
    instruction, cycles = first.beats()
    share = (1 / np.bincount(instruction)[instruction, np.newaxis]).astype(np.float32)
    counts = np.zeros((len(cycles), len(numbers), len(channels)), np.float32)
    common = len(first.addresses)
    for start in range(0, len(numbers), BATCH):
        part = slice(start, start + BATCH)
        _, traces = timelines(bench.emulator, (numbers[part], rows[part]), channels, steps)
        for row, trace in enumerate(traces, start):
            common = min(common, _in_step(first, trace))
            kept = int(np.searchsorted(instruction, common))
            counts[:kept, row] = trace.counts[instruction[:kept]] * share[:kept]
    instruction = instruction[:kept]
    return Beats(
        counts[:kept],
        cycles[:kept],
        instruction + steps.start,
        first.addresses[instruction],
        common < len(first.addresses),
    )


def _in_step(one: Timeline, other: Timeline) -> int:
    """How many instructions both begin in the same cycle."""
    length = min(len(one.addresses), len(other.addresses))
    differs = one.addresses[:length] != other.addresses[:length]
    differs[1:] |= (one.cycles[:length] != other.cycles[:length])[:-1]
    return int(differs.argmax()) if differs.any() else length
