"""Writing trace files, so that a failure leaves what was there before."""

from __future__ import annotations

import importlib
import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from leaklab._inputs.population import Values
from leaklab._simulation.bench import TraceBatch
from leaklab._support.files import MIB, replacing
from leaklab._support.scratch import sweep
from leaklab._target.firmware import Frame
from leaklab._tracefiles.rows import Rows, records
from leaklab._tracefiles.tracefile import TraceFile
from leaklab.errors import LeaklabError

_WRITERS = {".h5": "hdf5:write", ".trs": "trs:write", ".npy": "arrays:write_npy"}


def check_format(path: Path) -> Path:
    if path.suffix.lower() not in _WRITERS:
        raise LeaklabError(f"cannot tell the format of {path}; end it in .h5, .trs or .npy")
    return path


def write_traces(path: Path, source: TraceFile, *, ascad: bool = False) -> None:
    module, _, name = ("hdf5:write_ascad" if ascad else _WRITERS[path.suffix.lower()]).partition(
        ":"
    )
    write = getattr(importlib.import_module(f"leaklab._tracefiles.{module}"), name)
    row_bytes = source.samples.width * source.samples.dtype.itemsize + sum(source.sizes.values())
    with replacing(path) as scratch:
        if (needed := source.traces * row_bytes) > shutil.disk_usage(scratch.parent).free:
            raise LeaklabError(f"too little disk for {path}: it takes {needed // MIB:,} MiB")
        write(scratch, source)
        for beside in set(scratch.parent.iterdir()) - {scratch}:
            with replacing(path.with_name(beside.name)) as other:
                shutil.move(beside, other)


class Spool:
    """Holds simulated traces until the last is made, since only then is their width known."""

    def __init__(self, path: Path | None, dtype: type[np.floating], *streams: IO[bytes]) -> None:
        self._path, self._dtype = path, np.dtype(dtype)
        self._samples, self._buffers = streams
        self._sizes: dict[str, int] = {}
        self.lengths: list[int] = []
        self.addresses = np.empty(0, np.uint32)
        self.aligned, self._first_path = True, 0

    def add(self, recorded: TraceBatch, buffers: Values) -> None:
        if not self.lengths:
            self.addresses, self._first_path = recorded.addresses, recorded.paths[0]
            self._sizes = {name: rows.shape[1] for name, rows in buffers.items()}
        self.aligned &= set(recorded.paths) == {self._first_path}
        self.lengths += map(len, recorded.samples)
        self._samples.writelines(row.astype(self._dtype).tobytes() for row in recorded.samples)
        self._buffers.write(np.hstack([*buffers.values()]).tobytes() if buffers else b"")

    def check_room(self, traces: int, most_in_memory: int) -> None:
        """Refuse early if `traces` like those so far would not fit."""
        spooled = self._samples.tell() + self._buffers.tell()
        needed = spooled * traces // len(self.lengths)
        if not self._path and needed > most_in_memory:
            raise LeaklabError(
                f"the traces would take {needed // MIB:,} MiB of memory; give `out`, or a window"
            )
        if self._path and 2 * needed - spooled > shutil.disk_usage(self._path.parent).free:
            raise LeaklabError(
                f"too little disk for {self._path}: it takes {needed // MIB:,} MiB, and twice "
                "that while it is written; ask for fewer traces or a window"
            )

    def _contents(self) -> tuple[Rows, dict[str, Rows]]:
        count, width, size = len(self.lengths), max(self.lengths), self._dtype.itemsize
        starts = np.cumsum([0, *self.lengths])

        def padded(rows: slice) -> NDArray[Any]:
            samples = np.full((rows.stop - rows.start, width), np.nan, self._dtype)
            self._samples.seek(int(starts[rows.start]) * size)
            for row, length in zip(samples, self.lengths[rows], strict=True):
                row[:length] = np.frombuffer(self._samples.read(length * size), self._dtype)
            return samples

        ends = np.cumsum([0, *self._sizes.values()]).tolist()
        row = np.dtype((np.uint8, (ends[-1],)))
        data = Rows(count, ends[-1], row.base, records(self._buffers, 0, row))
        fields = dict(zip(self._sizes, map(data.columns, map(range, ends, ends[1:])), strict=True))
        return Rows(count, width, self._dtype, padded), fields

    def in_memory(self) -> tuple[NDArray[np.floating], Values]:
        (samples, fields), every = self._contents(), slice(0, len(self.lengths))
        return samples.read(every), {name: rows.read(every).copy() for name, rows in fields.items()}

    def write(
        self, path: Path, outputs: frozenset[str], origin: dict[str, Any], sources: dict[int, Frame]
    ) -> None:
        source = TraceFile(path, "leaklab", *self._contents(), outputs, provenance=origin)
        source.addresses, source.aligned = self.addresses, self.aligned
        source.sources = sources
        write_traces(path, source)


@contextmanager
def open_spool(path: Path | None, dtype: type[np.floating]) -> Iterator[Spool]:
    """On disk beside `path`, or in memory if there is none."""
    if path is None:
        yield Spool(None, dtype, io.BytesIO(), io.BytesIO())
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        sweep(path.parent)
        with (
            tempfile.TemporaryFile(dir=path.parent) as samples,
            tempfile.TemporaryFile(dir=path.parent) as buffers,
        ):
            yield Spool(path, dtype, samples, buffers)
    except OSError as error:
        raise LeaklabError(f"cannot write {path}: {error.strerror or error}") from error
