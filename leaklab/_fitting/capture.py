"""A scope's samples, cut into clock cycles."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from leaklab._inputs.population import Values
from leaklab._support.files import MIB
from leaklab._tracefiles.tracefile import TraceFile
from leaklab.errors import LeaklabError

Singles: TypeAlias = NDArray[np.float32]
MOST_CYCLES = 16_384
#: More samples than this in a cycle are averaged.
_MOST_PHASES = 16
_FEWEST_CYCLES = 4
_MOST_BYTES = 256 * MIB
#: What a fit holds for each trace and cycle besides the samples: some copies of the counts.
_COUNT_BYTES = 64


@dataclass(frozen=True)
class Capture:
    samples: Singles
    """(traces, cycles, phases)."""
    fields: Values
    samples_per_cycle: float
    """In the file, which may have more than there are phases."""


def read_capture(source: TraceFile, samples_per_cycle: float, traces: int) -> Capture:
    """The first `traces`, or as many as memory allows. What is left out goes to the notes."""
    if not (math.isfinite(samples_per_cycle) and samples_per_cycle >= 1):
        raise LeaklabError(f"--samples-per-cycle must be at least 1, not {samples_per_cycle}")
    cycles = int(source.samples.width / samples_per_cycle)
    if cycles < _FEWEST_CYCLES:
        raise LeaklabError(
            f"at {samples_per_cycle:g} samples a cycle, the traces of {source.path} last only "
            f"{cycles} cycles; check --samples-per-cycle"
        )
    if cycles > MOST_CYCLES:
        source.notes.append(f"Only the first {MOST_CYCLES:,} of {cycles:,} cycles were aligned.")
    cycles, phases = min(cycles, MOST_CYCLES), min(int(samples_per_cycle), _MOST_PHASES)
    if phases != samples_per_cycle:
        source.notes.append(f"The samples of each cycle were averaged into {phases}.")
    if traces > (fitting := _MOST_BYTES // (cycles * (4 * phases + _COUNT_BYTES))):
        source.notes.append(f"Only the first {fitting:,} traces were aligned, to bound memory.")
        traces = fitting
    edges = np.ceil(np.arange(cycles * phases + 1) * samples_per_cycle / phases - 1e-9).astype(int)
    blocks, fields = [], []
    for samples, buffers in source.blocks(range(traces), padding=np.nan):
        sums = np.add.reduceat(samples[:, : edges[-1]], edges[:-1], axis=1)
        blocks.append((sums / np.diff(edges).astype(np.float32)).reshape(-1, cycles, phases))
        fields.append(buffers)
    joined: Singles = np.concatenate(blocks, dtype=np.float32)
    if len(missing := np.flatnonzero(np.isnan(joined).any(axis=(0, 2)))):
        if missing[0] < _FEWEST_CYCLES:
            raise LeaklabError(f"some traces of {source.path} lack their first samples")
        source.notes.append(f"Some traces end after {missing[0]:,} cycles, so all were cut there.")
        joined = joined[:, : missing[0]]
    buffers = {name: np.concatenate([each[name] for each in fields]) for name in fields[0]}
    return Capture(joined, buffers, samples_per_cycle)
