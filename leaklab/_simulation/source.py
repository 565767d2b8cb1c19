"""What a simulation, a trace file and arrays in memory have in common."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from leaklab._inputs.population import Values

#: These begin the names of ground truth, which comes with the buffers but no attacker sees.
SHARES, PROBES = GROUND_TRUTH = "shares/", "probes/"


class Block(NamedTuple):
    samples: NDArray[Any]
    """(traces, samples), in time order."""
    buffers: Values


class TraceSource(Protocol):
    """Traces in time order, all of one width, which can be read any number of times."""

    @property
    def sizes(self) -> dict[str, int]:
        """The bytes of each buffer that comes with a trace."""

    def blocks(
        self, rows: range, *, dtype: DTypeLike = np.float32, padding: float = 0.0
    ) -> Iterator[Block]:
        """These traces, a bounded number at a time. `padding` follows a shorter trace's end."""

    def to_json(self) -> dict[str, Any]:
        """Where the traces came from."""
