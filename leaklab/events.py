"""What a Python leakage model is given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Records: TypeAlias = "np.recarray[tuple[int, ...], np.dtype[np.record]]"


@dataclass(frozen=True)
class Events:
    """The instructions that a batch of traces ran inside the window, trace after trace.

    Each field is a record array of uint32 columns. `step` is an index into `steps`.
    """

    steps: Records
    """`trace_number`, `address`, `encoding`, `executed` (0 where the condition failed)."""
    writes: Records
    """`step`, `register` (0 to 14, and 16 to 47 for s0 to s31), `old`, `new`."""
    accesses: Records
    """`step`, `store`, `address`, `width`, `value`, and the aligned word `before` and `after`."""

    def per_step(self, rows: Records, values: NDArray[np.number]) -> NDArray[np.float64]:
        """Sum `values`, one for each of `rows` (writes or accesses), into one sample per step."""
        return np.bincount(rows["step"], values, len(self.steps)).astype(np.float64)
