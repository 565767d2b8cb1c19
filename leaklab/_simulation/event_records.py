"""Turns the engine's rows into the `Events` that a Python model is given."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leaklab.events import Events, Records


def events_of(
    numbers: NDArray[np.uint32], traces: Sequence[Sequence[NDArray[np.uint32]]]
) -> Events:
    lengths = [len(steps) for steps, *_ in traces]
    steps, writes, accesses = (np.concatenate(rows) for rows in zip(*traces, strict=True))
    starts = np.cumsum([0, *lengths[:-1]]).astype(np.uint32)
    for kind, rows in ((1, writes), (2, accesses)):
        rows[:, 0] += np.repeat(starts, [len(trace[kind]) for trace in traces])

    def records(columns: Sequence[NDArray[np.uint32]], names: str) -> Records:
        layout = np.dtype([(name, np.uint32) for name in names.split(",")])
        return np.rec.fromarrays(list(columns), layout)

    return Events(
        records([np.repeat(numbers, lengths), *steps.T], "trace_number,address,encoding,executed"),
        records(list(writes.T), "step,register,old,new"),
        records(list(accesses.T), "step,store,address,width,value,before,after"),
    )
