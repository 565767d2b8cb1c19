"""Tells copies of a trace from traces that are equal because they have no noise."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from leaklab._tracefiles.classes import digests_of
from leaklab._tracefiles.rows import Array
from leaklab._tracefiles.tracefile import TraceFile

Marks = NDArray[np.bool_]
#: Traces that one byte decides have no more distinct rows than this.
_FEW_ROWS = 512


def repeated_rows(file: TraceFile, digests: NDArray[np.uint64]) -> Marks:
    """All but the first of each kind, within the profiling set and within the attack set."""
    marks = np.ones(len(digests), bool)
    for part in file.parts.values() or [range(len(digests))]:
        marks[part.start + np.unique(digests[part.start : part.stop], return_index=True)[1]] = False
    return marks


def _bits_of(rows: Array) -> Array:
    """For each sample, how unlikely two rows are to agree there."""
    ordered = np.sort(rows, axis=0)
    agreeing = (ordered[1:] == ordered[:-1]).any(axis=0)
    half = len(rows) // 2
    share = (rows[:half] == rows[half : 2 * half]).mean(axis=0).clip(1 / len(rows))
    return np.asarray(np.where(agreeing, -np.log2(share), 20))


def _has_steady_class(file: TraceFile, digests: NDArray[np.uint64], members: Marks) -> bool:
    """Whether these rows are just those that have some value of a field."""
    for name in file.fields:
        values = digests_of(file, name, len(digests))
        if np.array_equal(values == values[members.argmax()], members):
            return True
    return False


def are_copies(file: TraceFile, digests: NDArray[np.uint64], sound: Marks, typical: Array) -> bool:
    kinds, counts = np.unique(digests[sound], return_counts=True)
    if len(kinds) < 4:
        return False
    if counts.max() >= len(digests) / 10 and _has_steady_class(
        file, digests, digests == kinds[counts.argmax()]
    ):
        return False
    if (counts == np.median(counts)).mean() > 0.9 and len(kinds) > 16 and np.median(counts) > 1:
        return True  # Chance does not give each row equally often.
    firsts = {row.tobytes(): row for row in typical}
    if len(firsts) < 4:
        return False
    bits = _bits_of(np.array(list(firsts.values())))
    has_noise = (bits == 0).mean() < 0.1 and bits.sum() > 2 * np.log2(len(digests)) + 20
    return bool(has_noise and (len(kinds) > _FEW_ROWS or np.median(counts) == 1))
