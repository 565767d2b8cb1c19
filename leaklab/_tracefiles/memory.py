"""Traces that are already in memory, offered like those of a file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab._inputs.population import Values
from leaklab._simulation.source import PROBES, SHARES
from leaklab._target.firmware import Frame
from leaklab._tracefiles.arrays import of_named
from leaklab._tracefiles.rows import Rows
from leaklab._tracefiles.tracefile import TraceFile

#: Stands where a message would name the file.
IN_MEMORY = Path("<arrays>")


@dataclass(frozen=True)
class TracesRecord:
    samples: NDArray[np.floating] | None
    """(traces, samples), with NaN past a shorter trace's end. None if they went to a file."""
    lengths: NDArray[np.int64]
    addresses: NDArray[np.uint32]
    """The instruction behind each sample of the first trace."""
    aligned: bool
    """Whether every trace ran the same instructions, so that `addresses` holds for all."""
    inputs: Values
    """Each buffer that is not an output, unshared, before the call. Empty if in a file."""
    outputs: Values
    path: Path | None
    origin: dict[str, Any] = field(repr=False)
    sources: dict[int, Frame] = field(repr=False, default_factory=dict)
    """Where in the source each of `addresses` lies."""
    shares: Values = field(repr=False, default_factory=dict)
    """Each shared buffer as the firmware saw it: (traces, shares x bytes)."""
    probes: Values = field(repr=False, default_factory=dict)
    """Each probe's readings, one after another."""

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "path": self.path and str(self.path),
            "traces": len(self.lengths),
            "samples": int(self.lengths.max()),
            "shortest": int(self.lengths.min()),
            "aligned": self.aligned,
            **self.origin,
        }


#: Samples alone, or a mapping like an `.npz` file's: `traces`, and each field under its name.
Arrays: TypeAlias = TracesRecord | NDArray[Any] | Mapping[str, Any]


def in_memory(values: ArrayLike) -> tuple[Rows, tuple[int, ...]]:
    """The array as rows, and its shape."""
    array = np.atleast_1d(np.frombuffer(values, np.uint8) if isinstance(values, bytes) else values)
    return Rows.of(array.shape, array.dtype, array.__getitem__), array.shape


def read_arrays(given: Arrays) -> TraceFile:
    if isinstance(given, TracesRecord):
        assert given.samples is not None
        file = read_arrays({"traces": given.samples})
        buffers = given.inputs | given.outputs
        for kind, named in ((SHARES, given.shares), (PROBES, given.probes)):
            buffers |= {kind + name: rows for name, rows in named.items()}
        file.fields = {name: in_memory(rows)[0] for name, rows in buffers.items()}
        file.outputs, file.provenance = frozenset(given.outputs), given.origin
        file.addresses, file.sources, file.aligned = given.addresses, given.sources, given.aligned
        return file
    arrays = given if isinstance(given, Mapping) else {"traces": given}
    return of_named(IN_MEMORY, {name: in_memory(values) for name, values in arrays.items()}, [])
