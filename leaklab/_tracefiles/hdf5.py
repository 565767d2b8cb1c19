"""HDF5 files: our own, ASCAD's, eShard's and lascar's."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import h5py
import numpy as np

from leaklab._simulation.source import GROUND_TRUTH
from leaklab._target.firmware import Frame
from leaklab._tracefiles.arrays import samples_name
from leaklab._tracefiles.rows import Rows, fields_of
from leaklab._tracefiles.tracefile import TraceFile, commonly_named, concatenated
from leaklab.errors import LeaklabError

_FORMAT = "leaklab-traces"
_ASCAD_GROUPS = {"profiling": "Profiling_traces", "attack": "Attack_traces"}
_CHUNK_SAMPLES = 1 << 16


def read(path: Path, stack: ExitStack, detail: str) -> TraceFile:
    file = stack.enter_context(h5py.File(path, "r", locking=False))
    if str(file.attrs.get("format")) == _FORMAT:
        return _read_own(path, file)
    if groups := {part: file[name] for part, name in _ASCAD_GROUPS.items() if name in file}:
        pieces = [_read_group(path, group) for group in groups.values()]
        whole = concatenated(path, "ASCAD", pieces)
        whole.provenance = _provenance(file)
        ends = np.cumsum([0, *(piece.traces for piece in pieces)]).tolist()
        whole.parts = dict(zip(groups, map(range, ends, ends[1:]), strict=True))
        return whole
    is_nested = detail and isinstance(file.get(detail), h5py.Dataset)
    return _read_group(path, file, detail if is_nested else samples_name(path, list(file), detail))


def _rows(dataset: Any) -> Rows:
    return Rows.of(dataset.shape, dataset.dtype, dataset.__getitem__)


def _samples(path: Path, dataset: Any) -> Rows:
    if not isinstance(dataset, h5py.Dataset) or dataset.ndim != 2:
        raise LeaklabError(f"{path} holds {dataset.name[1:]}, which must be traces by samples")
    if dataset.size and not dataset.is_virtual and not dataset.id.get_storage_size():
        raise LeaklabError(f"{dataset.name} in {path} was never written")
    return _rows(dataset)


def _datasets(group: Any) -> dict[str, Rows]:
    found: dict[str, Rows] = {}
    for name, item in group.items():
        if isinstance(item, h5py.Dataset) and item.shape and item.dtype.names:
            found |= fields_of(item.__getitem__, len(item), item.dtype)
        elif isinstance(item, h5py.Dataset) and item.shape:
            found[name] = _rows(item)
    return found


def _read_group(path: Path, group: Any, name: str = "traces") -> TraceFile:
    """ASCAD and lascar have a table of metadata, and eShard a group of arrays."""
    fields = _datasets(group)
    fields.pop(name, None)
    if isinstance(group.get("metadata"), h5py.Group):
        fields |= _datasets(group["metadata"])
    format = "lascar" if name == "leakages" else "eShard" if "metadata" in group else "HDF5"
    if format == "lascar" and "values" in fields:
        fields["data"] = fields.pop("values")
    return TraceFile(path, format, _samples(path, group[name]), commonly_named(fields))


def _provenance(file: Any) -> dict[str, Any]:
    return dict(json.loads(file.attrs.get("provenance", "{}")))


def _read_own(path: Path, file: Any) -> TraceFile:
    if (version := file.attrs["format_version"]) > 1:
        raise LeaklabError(f"{path} has format version {version}; upgrade leaklab to read it")
    inputs, outputs = (
        {unquote(name): rows for name, rows in _datasets(file.get(group, {})).items()}
        for group in ("inputs", "outputs")
    )
    truth = {
        kind + unquote(name): rows
        for kind in GROUND_TRUTH
        for name, rows in _datasets(file.get(kind, {})).items()
    }
    fields = inputs | outputs | truth
    found = TraceFile(path, "leaklab", _samples(path, file["traces"]), fields, frozenset(outputs))
    found.provenance = _provenance(file)
    if "addresses" in file:
        found.aligned = bool(file.attrs["aligned"])
        found.addresses = file["addresses"][: found.samples.width].astype(np.uint32)
        found.sources = {
            int(address): Frame(function.decode(), source.decode() or None, int(line) or None)
            for address, function, source, line in file["sources"][: found.samples.width]
        }
        if not found.sources.keys() >= set(np.unique(found.addresses).tolist()):
            raise ValueError("an address has no source")
    return found


class _Forgiving(io.FileIO):
    """Keeps a failure for later, since HDF5 crashes at exit over a file that it could not close."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content).cast("B")
        size = len(rest)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


@contextmanager
def _created(path: Path) -> Iterator[Any]:
    with _Forgiving(path, "w+") as stream:
        try:
            with h5py.File(stream, "w") as file:
                yield file
        finally:
            if stream.failure:
                raise stream.failure


def _create_traces(group: Any, count: int, samples: Rows) -> Any:
    width = min(samples.width, _CHUNK_SAMPLES)
    chunks = (min(count, max(_CHUNK_SAMPLES // width, 1)), width)
    return group.create_dataset("traces", (count, samples.width), samples.dtype, chunks=chunks)


def write(path: Path, source: TraceFile) -> None:
    with _created(path) as file:
        file.attrs.update(format=_FORMAT, format_version=1)
        file.attrs["provenance"] = json.dumps(source.provenance)
        traces = _create_traces(file, source.traces, source.samples)
        lengths = file.create_dataset("lengths", (source.traces,), np.int64)
        if source.addresses is not None:
            file.attrs["aligned"], file["addresses"] = source.aligned, source.addresses
            text = h5py.string_dtype()
            columns = [("address", "<u4"), ("function", text), ("file", text), ("line", "<u4")]
            places = sorted(source.sources.items())
            rows = [(address, f.function, f.file or "", f.line or 0) for address, f in places]
            file["sources"] = np.array(rows, columns)
        buffers = {}
        for name, size in source.sizes.items():
            group = "outputs/" if name in source.outputs else "inputs/"
            truth = next((kind for kind in GROUND_TRUTH if name.startswith(kind)), "")
            # A slash in a user's name would make a group of it.
            safe = (
                name.removeprefix(truth).replace("%", "%25").replace("/", "%2F").replace(".", "%2E")
            )
            buffers[name] = file.create_dataset(
                (truth or group) + safe, (source.traces, size), np.uint8
            )
        for run, samples, values in source.stored():
            traces[run] = samples
            lengths[run] = source.samples.width - np.isnan(samples).sum(axis=1)
            for name, dataset in buffers.items():
                dataset[run] = values[name]


def write_ascad(path: Path, source: TraceFile) -> None:
    """`source` MUST have both parts, and a field `labels` of one byte."""
    names = [name for name in source.fields if name not in ("labels", "desync")]
    layout = np.dtype(
        [*((n, np.uint8, (source.sizes[n],)) for n in names), ("desync", "<u4", (1,))]
    )
    with _created(path) as file:
        file.attrs["provenance"] = json.dumps(source.provenance)
        for part, rows in source.parts.items():
            group = file.create_group(_ASCAD_GROUPS[part])
            traces = _create_traces(group, len(rows), source.samples)
            labels = group.create_dataset("labels", (len(rows),), np.int64)
            metadata = group.create_dataset("metadata", (len(rows),), layout)
            for run, samples, values in source.stored(rows):
                own = slice(run.start - rows.start, run.stop - rows.start)
                table = np.zeros(len(samples), layout)
                for name in names:
                    table[name] = values[name]
                if "desync" in values:
                    shift = values["desync"][:, :4]
                    table["desync"][:, 0] = shift @ 256 ** np.arange(shift.shape[1])
                traces[own], labels[own], metadata[own] = samples, values["labels"][:, 0], table
