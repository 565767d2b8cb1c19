"""The `trace` verb."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np

from leaklab._simulation.bench import secret_buffers
from leaklab._simulation.setup import Options, Setup, check_trace_count
from leaklab._simulation.source import GROUND_TRUTH, SHARES
from leaklab._simulation.streaming import stream
from leaklab._support.arguments import public_verb
from leaklab._support.files import MIB
from leaklab._support.ledger import Ledger, one_run
from leaklab._target.target import TargetLike
from leaklab._tracefiles.memory import TracesRecord
from leaklab._tracefiles.reader import open_traces
from leaklab._tracefiles.writer import check_format, open_spool
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_IN_MEMORY = 4096 * MIB


@dataclass(frozen=True)
class Traces(TracesRecord):
    def to_frame(self) -> pd.DataFrame:
        """One row for each trace, with its length and its buffers in hex."""
        import pandas as pd

        buffers = self.inputs | self.outputs
        columns = {name: [row.tobytes().hex() for row in rows] for name, rows in buffers.items()}
        return pd.DataFrame({"length": self.lengths, **columns})

    def plot(self, ax: Axes | None = None) -> Figure:
        """The first few traces, or the first alone on `ax`."""
        from leaklab._report.curves import traces_figure

        if self.samples is None:
            raise LeaklabError(
                f"these traces are in {self.path}; record without `out` to plot them"
            )
        return traces_figure(self.samples[:4], self.origin, ax)


def _first_of(path: Path) -> int | None:
    """The number of a file's first trace, if it says. Looking does not make it an input."""
    with one_run(Ledger()), suppress(LeaklabError), open_traces(path) as file:
        return file.provenance.get("first")
    return None


@public_verb
def trace(
    target: TargetLike,
    *,
    traces: int,
    out: str | os.PathLike[str] | None = None,
    first: int = 0,
    fixed_versus_random: bool = False,
    probes: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> Traces:
    """Record traces numbered from `first`, into memory or into a `.h5`, `.trs` or `.npy` file.

    Inputs not given are random. Trace n depends only on the seed and n. With
    `fixed_versus_random` the inputs are those of an assessment, so that `tvla` can test the file.
    `probes` names values to keep with each trace, as in `{"index": "r3@aes.c:42"}`.
    """
    check_trace_count(traces)
    if not 0 <= first <= (1 << 32) - traces:
        raise LeaklabError("trace numbers must be from 0 to 2^32 - 1")
    path = None if out is None else check_format(Path(out))
    if path and first and path.is_file() and _first_of(path) != first:
        raise LeaklabError(
            f"{path} holds other traces, which those from number {first:,} would replace; write "
            "each part of a set to its own file"
        )
    setup = replace(Setup.of(target, options), probes=probes or {})
    buffers = setup.target.manifest.buffers
    outputs = frozenset(name for name, buffer in buffers.items() if buffer.role == "output")
    # Other tools' scripts count on the layout of a .trs or .npy file.
    left_out = (SHARES,) if path and path.suffix.lower() != ".h5" else ()
    # Counts of bits are exact in single precision, but other noise-free samples are not.
    is_exact = setup.model.noise or (setup.model.is_by_position and not setup.model.elmo)
    with open_spool(path, np.float32 if is_exact else np.float64) as spool:
        for chunk in stream(setup, range(first, first + traces), fixed_versus_random):
            kept = {n: rows for n, rows in chunk.buffers.items() if not n.startswith(left_out)}
            inputs = {n: rows for n, rows in kept.items() if n in buffers and n not in outputs}
            spool.add(chunk.recorded, inputs | kept)
            spool.check_room(traces, _MOST_IN_MEMORY)
        origin = {**setup.to_json(), "first": first, "fixed_versus_random": fixed_versus_random}
        origin["sharing"] = {name: buffer.shares for name, buffer in buffers.items()}
        origin["secrets"] = secret_buffers(setup)
        if min(spool.lengths) != max(spool.lengths):
            origin["notes"].append(
                f"Traces have from {min(spool.lengths):,} to {max(spool.lengths):,} samples; "
                "shorter ones end in NaN."
            )
        shape = np.array(spool.lengths), spool.addresses, spool.aligned
        located = setup.target.firmware.locate(np.unique(spool.addresses).tolist())
        sources = {address: frames[0] for address, frames in located.items()}
        if path:
            spool.write(path, outputs, origin, sources)
            return Traces(None, *shape, {}, {}, path, origin)
        samples, fields = spool.in_memory()
    results = {name: fields.pop(name) for name in buffers if name in outputs}
    shares, probed = (
        {name.removeprefix(kind): fields.pop(name) for name in [*fields] if name.startswith(kind)}
        for kind in GROUND_TRUTH
    )
    return Traces(samples, *shape, fields, results, None, origin, sources, shares, probed)
