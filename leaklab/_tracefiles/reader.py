"""Opening a trace file of any format."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard, cast

import numpy as np
from numpy.typing import NDArray

from leaklab._simulation.setup import MOST_TRACES
from leaklab._support.files import suggest
from leaklab._support.ledger import note_input
from leaklab._tracefiles import arrays
from leaklab._tracefiles.memory import IN_MEMORY, Arrays, TracesRecord, in_memory, read_arrays
from leaklab._tracefiles.rows import Rows, as_bytes
from leaklab._tracefiles.tracefile import TraceFile, reading
from leaklab.errors import LeaklabError

MOST_SAMPLES = 1 << 26
_MOST_FIELD_BYTES = 1 << 20
_READERS = {
    ".h5": "hdf5:read",
    ".hdf5": "hdf5:read",
    ".ets": "hdf5:read",
    ".trs": "trs:read",
    ".npy": "arrays:read_npy",
    ".npz": "arrays:read_npz",
    ".cwp": "chipwhisperer:read_project",
    ".cfg": "chipwhisperer:read_segment",
}
_BLOCK_CIPHER = 16
#: The options that say how to make traces, with their defaults.
_FOR_TARGETS = {
    **dict.fromkeys(["inputs", "compiler", "opt", "core", "coefficients", "noise"]),
    **dict.fromkeys(["separate", "addresses"], False),
    "engine": "lockstep",
    "model": "transition",
    "masks": True,
    "against": "fixed",
}


#: Traces that are already made.
Stored: TypeAlias = str | os.PathLike[str] | Arrays
#: For each further field, where it is in the file, or its values.
Fields: TypeAlias = Mapping[str, str | NDArray[Any] | bytes]


def is_in_memory(source: object) -> bool:
    return isinstance(source, TracesRecord | np.ndarray | Mapping)


def is_stored(source: object) -> TypeGuard[Stored]:
    """Whether it holds traces, unlike a target, which makes them."""
    return is_in_memory(source) or is_trace_file(source)


def is_trace_file(target: object) -> bool:
    """Whether it is named like one, and so is no manifest or bundled target."""
    return isinstance(target, str | os.PathLike) and Path(target).suffix.lower() in _READERS


def refuse_emulation(options: Mapping[str, object]) -> None:
    for name, default in _FOR_TARGETS.items():
        if options.get(name) not in (None, {}, default):
            flag = {"inputs": "input"}.get(name, name.replace("_", "-"))
            raise LeaklabError(f"--{flag} is for a target; the traces of a file are already made")


@contextmanager
def open_traces(
    source: Stored,
    *,
    fields: Fields | None = None,
    window: str | None = None,
) -> Iterator[TraceFile]:
    """Open a file or arrays, whose `blocks` then stream it.

    `fields` adds fields by name, each from another `FIELD`, `FIELD:START..END`, `START..END` of the
    unnamed data, `FILE.npy` or an array. `window` is `START..END` in samples, or a function's name.
    """
    if isinstance(source, TracesRecord) and source.path:
        source = source.path
    with ExitStack() as stack:
        is_file = isinstance(source, str | os.PathLike)
        with reading(Path(str(source)) if is_file else IN_MEMORY):
            file = _read(Path(str(source)), stack) if is_file else read_arrays(cast(Arrays, source))
            _check_samples(file)
            file.fields = _as_bytes(file, file.fields)
            file.fields |= {n: _field(file, n, text, stack) for n, text in (fields or {}).items()}
        _assume_plaintext(file, bool(fields))
        if window:
            _crop(file, window)
        yield file


def _read(path: Path, stack: ExitStack) -> TraceFile:
    if not is_trace_file(path):
        raise LeaklabError(
            f"cannot tell the format of {path}; it must end in {', '.join(_READERS)}"
        )
    if not path.is_file():
        raise LeaklabError(f"there is no trace file {path}")
    note_input(path)
    module, _, name = _READERS[path.suffix.lower()].partition(":")
    read = getattr(importlib.import_module(f"leaklab._tracefiles.{module}"), name)
    return cast(TraceFile, read(path, stack))


def _check_samples(file: TraceFile) -> None:
    samples = file.samples
    if samples.dtype.kind not in "iuf":
        raise LeaklabError(f"the samples of {file.path} are {samples.dtype}, not real numbers")
    if not 0 < samples.count <= MOST_TRACES or not 0 < samples.width <= MOST_SAMPLES:
        raise LeaklabError(
            f"{file.path} has {samples.count:,} traces of {samples.width:,} samples; both must be "
            f"from 1 to {MOST_SAMPLES:,}"
        )
    if not isinstance(file.provenance.get("notes", []), list):
        raise ValueError("its provenance is not leaklab's")


def _as_bytes(file: TraceFile, fields: dict[str, Rows]) -> dict[str, Rows]:
    usable = {}
    for name, rows in fields.items():
        if rows.count != file.traces:
            reason = f"it has {rows.count:,} rows for {file.traces:,} traces"
        elif rows.width * rows.dtype.itemsize > _MOST_FIELD_BYTES:
            reason = "it has more than 1 MiB a trace"
        elif converted := as_bytes(rows):
            usable[name] = converted
            continue
        else:
            reason = "it does not hold bytes"
        file.notes.append(f"The field {name!r} is left out: {reason}.")
    return usable


def _span(text: str, size: int, what: str) -> range | None:
    number = r"\s*(0x[0-9a-f]{1,8}|[0-9]{0,12})\s*"
    if not (ends := re.fullmatch(rf"{number}\.\.{number}", text.lower())):
        return None
    start, stop = (int(end, 16 if "x" in end else 10) if end else None for end in ends.groups())
    span = range(start or 0, size if stop is None else stop)
    if not span or span.stop > size:
        raise LeaklabError(f"{text.strip()} is no part of the {size:,} {what}; the end is excluded")
    return span


def _field(file: TraceFile, name: str, text: str | NDArray[Any] | bytes, stack: ExitStack) -> Rows:
    if not isinstance(text, str) or text.lower().endswith(".npy"):
        array = arrays.open_array(Path(text), stack) if isinstance(text, str) else in_memory(text)
        if not (usable := _as_bytes(file, {name: arrays.as_field(*array, file.traces)})):
            given = text if isinstance(text, str) else "an array"
            raise LeaklabError(f"{given} cannot be used. {file.notes[-1]}")
        return usable[name]
    source, _, part = text.rpartition(":") if ".." in text else (text, "", "..")
    rows = file.require(source.strip() or "data")
    if not (span := _span(part, rows.width, f"bytes of {source or 'data'}")):
        raise LeaklabError(
            f"--field takes NAME=FIELD, NAME=FIELD:START..END or NAME=FILE.npy: {text!r}"
        )
    return rows.columns(span)


def _assume_plaintext(file: TraceFile, is_told: bool) -> None:
    if not is_told and file.sizes.keys() == {"data"} and file.sizes["data"] >= _BLOCK_CIPHER:
        file.fields["plaintext"] = file.fields["data"].columns(range(_BLOCK_CIPHER))
        file.notes.append(
            f"The first 16 of the {file.sizes['data']} unnamed bytes are taken as the plaintext; "
            "--field plaintext=START..END says otherwise."
        )


def _crop(file: TraceFile, window: str) -> None:
    span = _span(window, file.samples.width, f"samples of {file.path}")
    if span is None:
        if file.addresses is None:
            raise LeaklabError(f"{file.path} names no functions, so --window takes START..END")
        inside = [address for address, frame in file.sources.items() if frame.function == window]
        if not len(found := np.flatnonzero(np.isin(file.addresses, inside))):
            known = (frame.function for frame in file.sources.values())
            raise LeaklabError(
                f"no sample of {file.path} lies in {window!r}{suggest(window, known)}"
            )
        span = range(int(found[0]), int(found[-1]) + 1)
    file.samples, file.first_sample = file.samples.columns(span), span.start
    if file.addresses is not None:
        file.addresses = file.addresses[span.start : span.stop]
