"""NumPy's `.npy` and `.npz`. Only headers and raw numbers are read, so nothing is unpickled."""

from __future__ import annotations

import glob
import io
import math
import tokenize
import warnings
import zipfile
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

import numpy as np
from numpy.lib import format as npy

from leaklab._support.files import MIB
from leaklab._support.ledger import note_input
from leaklab._tracefiles.rows import Rows, fields_of, records
from leaklab._tracefiles.tracefile import COMMON_NAMES, TraceFile, commonly_named, reading
from leaklab.errors import LeaklabError

_MOST_BY_COLUMNS = 512 * MIB
_SAMPLE_NAMES = ("traces", "samples", "waves", "trace", "leakages")


class PickledError(LeaklabError):
    pass


def parse(stream: IO[bytes], size: int, name: str) -> tuple[Rows, tuple[int, ...]]:
    """An array in a file of `size` bytes, and its shape."""
    version = npy.read_magic(stream)
    header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    try:
        with warnings.catch_warnings(action="ignore"):  # Of headers that Python 2 wrote.
            shape, by_columns, dtype = header(stream)
    except (SyntaxError, tokenize.TokenError) as error:
        raise ValueError("its header cannot be read") from error
    if dtype.hasobject:
        raise PickledError(
            f"{name} holds pickled objects, which could run code; save plain numbers"
        )
    shape, offset = shape or (1,), stream.tell()
    needed = math.prod(shape) * dtype.itemsize
    if min(shape) < 0 or offset + needed > size:
        raise LeaklabError(f"{name} is truncated: it has {size - offset:,} of {needed:,} bytes")
    if by_columns:
        if needed > _MOST_BY_COLUMNS:
            raise LeaklabError(
                f"{name} is stored by columns and is over {_MOST_BY_COLUMNS // MIB} MiB; save it "
                "through numpy.ascontiguousarray"
            )
        whole = np.frombuffer(stream.read(needed), dtype).reshape(shape, order="F")
        return Rows.of(shape, dtype, whole.__getitem__), shape
    return Rows.of(shape, dtype, records(stream, offset, np.dtype((dtype, shape[1:])))), shape


def open_array(path: Path, stack: ExitStack) -> tuple[Rows, tuple[int, ...]]:
    note_input(path)
    with reading(path):
        return parse(stack.enter_context(path.open("rb")), path.stat().st_size, str(path))


def as_samples(rows: Rows, shape: tuple[int, ...], name: object) -> Rows:
    if len(shape) != 2:
        raise LeaklabError(f"{name} has the shape {shape}, but must be traces by samples")
    return rows


def as_field(rows: Rows, shape: tuple[int, ...], traces: int) -> Rows:
    """A short list that is not one value a trace, such as a key, holds for all of them."""
    if (shape[0] == 1 or (len(shape) == 1 and shape[0] <= 64)) and 0 < shape[0] != traces:
        return Rows.repeating(rows.read(slice(0, rows.count)), traces)
    return rows


def sidecar(path: Path) -> Path:
    return path.with_suffix(".buffers.npy")


def read_npy(path: Path, stack: ExitStack) -> TraceFile:
    found = TraceFile(path, "NumPy", as_samples(*open_array(path, stack), path), {})
    if sidecar(path).is_file():
        table, _ = open_array(sidecar(path), stack)
        fields = fields_of(lambda rows: table.read(rows)[:, 0], table.count, table.dtype)
        found.fields = {unquote(name): rows for name, rows in fields.items()}
        return found
    prefixes = [f"{path.stem}.", f"{path.stem}_"]
    prefixes += [path.stem[: -len(n)] for n in _SAMPLE_NAMES if path.stem.lower().endswith(n)]
    for prefix in prefixes:
        for other in sorted(path.parent.glob(f"{glob.escape(prefix)}*.npy")):
            if name := COMMON_NAMES.get(other.stem[len(prefix) :].lower()):
                try:
                    found.fields.setdefault(name, as_field(*open_array(other, stack), found.traces))
                except PickledError as error:
                    found.notes.append(f"The field {name!r} is left out: {error}.")
    return found


def read_npz(path: Path, stack: ExitStack, detail: str) -> TraceFile:
    archive = stack.enter_context(zipfile.ZipFile(path))
    arrays, notes = {}, []
    for member in (each for each in archive.infolist() if each.filename.endswith(".npy")):
        name = member.filename.removesuffix(".npy")
        stream = stack.enter_context(archive.open(member))
        try:
            arrays[name] = parse(stream, member.file_size, f"{name} in {path}")
        except PickledError as error:
            if name.lower() in _SAMPLE_NAMES:
                raise
            notes.append(f"The field {name!r} is left out: {error}.")
    return of_named(path, arrays, notes, detail)


def samples_name(path: Path, names: Collection[str], chosen: str) -> str:
    """The array that the user chose, or else the one with a usual name, or the only one."""
    usual = [name for each in _SAMPLE_NAMES for name in names if name.lower() == each]
    found = [chosen] * (chosen in names) if chosen else usual or list(names) * (len(names) == 1)
    if not found:
        held = ", ".join(list(names)[:8]) or "no array"
        raise LeaklabError(
            f"{path} has no array `{chosen or 'traces'}`; it holds {held}. FILE:NAME chooses one"
        )
    return found[0]


def of_named(
    path: Path, arrays: dict[str, tuple[Rows, tuple[int, ...]]], notes: list[str], chosen: str = ""
) -> TraceFile:
    """The samples are those named so, and every other array is a field."""
    name = samples_name(path, arrays, chosen)
    samples = as_samples(*arrays.pop(name), f"{name} in {path}")
    fields = {name: as_field(*array, samples.count) for name, array in arrays.items()}
    return TraceFile(path, "NumPy", samples, commonly_named(fields), notes=notes)


def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    stream = io.BytesIO()
    content = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(stream, content)
    return stream.getvalue()


def write_npy(path: Path, source: TraceFile) -> None:
    """The fields go into a table of records beside it."""
    names = {name: quote(name, safe=" ") for name in source.fields}
    layout = np.dtype([(names[name], np.uint8, (size,)) for name, size in source.sizes.items()])
    with path.open("wb") as file, sidecar(path).open("wb") as beside:
        file.write(_header(source.samples.dtype, (source.traces, source.samples.width)))
        beside.write(_header(layout, (source.traces,)))
        for _, samples, buffers in source.stored():
            file.write(samples.tobytes())
            beside.write(np.hstack([*buffers.values()]).tobytes() if buffers else b"")
