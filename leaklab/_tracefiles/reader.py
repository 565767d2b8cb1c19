"""Opening a trace file of any format."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard, cast

import numpy as np
from numpy.typing import NDArray

from leaklab._simulation.setup import MOST_TRACES
from leaklab._support.files import suggest
from leaklab._support.ledger import note_input
from leaklab._tracefiles.fields import added_field, span_of, usable_fields
from leaklab._tracefiles.folders import read_folder
from leaklab._tracefiles.memory import IN_MEMORY, Arrays, TracesRecord, read_arrays
from leaklab._tracefiles.names import READERS, WITH_DETAIL, is_trace_file, split_source
from leaklab._tracefiles.tracefile import TraceFile, reading
from leaklab.errors import LeaklabError

MOST_SAMPLES = 1 << 26
_BLOCK_CIPHER = 16
#: The options that say how to make traces, with their defaults.
_FOR_TARGETS = {
    **dict.fromkeys(["inputs", "compiler", "opt", "core", "coefficients", "noise", "probes"]),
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


def refuse_emulation(options: Mapping[str, object]) -> None:
    for name, default in _FOR_TARGETS.items():
        if options.get(name) not in (None, {}, default):
            flag = {"inputs": "input", "probes": "probe"}.get(name, name.replace("_", "-"))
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
    unnamed data, a file or an array. `window` is `START..END` in samples, or a function's name.
    """
    if isinstance(source, TracesRecord) and source.path:
        source = source.path
    with ExitStack() as stack:
        path, detail = split_source(source) if isinstance(source, str | os.PathLike) else (None, "")
        with reading(path or IN_MEMORY):
            file = _read(path, detail, stack) if path else read_arrays(cast(Arrays, source))
            _check_samples(file)
            file.fields = usable_fields(file, file.fields)
            file.fields |= {n: added_field(file, n, v, stack) for n, v in (fields or {}).items()}
        _assume_plaintext(file, bool(fields))
        if window:
            _crop(file, window)
        yield file


def _read(path: Path, detail: str, stack: ExitStack) -> TraceFile:
    if path.is_dir():
        return read_folder(path, detail, lambda each: _read(each, "", stack))
    if (suffix := path.suffix.lower()) not in READERS:
        raise LeaklabError(
            f"{path} is no trace file of a known kind ({', '.join(READERS)}). A target is named by "
            "its manifest, which `leaklab init` writes for an ELF"
        )
    if not path.is_file():
        raise LeaklabError(f"there is no trace file {path}")
    if detail and suffix not in WITH_DETAIL:
        raise LeaklabError(f"a {suffix} file takes nothing after its name, such as ':{detail}'")
    note_input(path)
    module, _, name = READERS[suffix].partition(":")
    read = getattr(importlib.import_module(f"leaklab._tracefiles.{module}"), name)
    with reading(path):
        return cast(TraceFile, read(path, stack, *[detail] * (suffix in WITH_DETAIL)))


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


def _assume_plaintext(file: TraceFile, is_told: bool) -> None:
    if not is_told and file.sizes.keys() == {"data"} and file.sizes["data"] >= _BLOCK_CIPHER:
        file.fields["plaintext"] = file.fields["data"].columns(range(_BLOCK_CIPHER))
        file.notes.append(
            f"The first 16 of the {file.sizes['data']} unnamed bytes are taken as the plaintext; "
            "--field plaintext=START..END says otherwise."
        )


def _crop(file: TraceFile, window: str) -> None:
    span = span_of(window, file.samples.width, f"samples of {file.path}")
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
