"""The `convert` verb: any trace file to `.h5`, `.trs`, `.npy` or ASCAD's layout."""

from __future__ import annotations

import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from leaklab._api.tracing import Traces
from leaklab._support.arguments import public_verb
from leaklab._support.ledger import reserve
from leaklab._support.plugins import Function, load_function
from leaklab._tracefiles.classes import labels_of
from leaklab._tracefiles.reader import Fields, Stored, open_traces
from leaklab._tracefiles.rows import Array, Rows
from leaklab._tracefiles.screening import find_faults
from leaklab._tracefiles.tracefile import TraceFile, concatenated
from leaklab._tracefiles.writer import check_format, write_traces
from leaklab.errors import LeaklabError
from leaklab.schemes._registry import every_scheme

PathLike = str | os.PathLike[str]
#: ASCAD keeps 10,000 of its 60,000 traces for the attack.
_ATTACK_SHARE = 6


@public_verb
def convert(
    source: Stored,
    out: PathLike,
    *,
    fields: Fields | None = None,
    window: str | None = None,
    ascad: bool = False,
    attack_set: Stored | None = None,
    labels: str | Function | None = None,
) -> Traces:
    """Copy a trace file into the format that `out` ends in, or with `ascad` into that layout.

    ASCAD's attack set is the file `attack_set`, or else the last sixth of `source`. `labels`, a
    function of the fields, adds a field of that name.
    """
    path = check_format(Path(out))
    reserve({"out": out})
    if ascad and path.suffix.lower() != ".h5":
        raise LeaklabError(f"ASCAD's layout is HDF5, so {path} must end in .h5")
    if attack_set is not None and not ascad:
        raise LeaklabError("--attack-set is for ASCAD's layout; add --ascad")
    given = [each for each in (source, attack_set) if each is not None]
    with ExitStack() as stack:
        files = [stack.enter_context(open_traces(n, fields=fields, window=window)) for n in given]
        file = _in_two_parts(*files) if ascad else files[0]
        if ascad and not labels and file.sizes.get("labels") != 1:
            labels = next(s.database_labels for s in every_scheme() if s.database_labels)
        if labels:
            file.fields["labels"] = _labels(file, load_function(labels, "labels"))
        file.notes += find_faults(file, file.traces).warnings()
        lengths = _measuring(file)
        write_traces(path, file, ascad=ascad)
        origin = file.to_json()
        if ascad and _varies(file, "key", file.parts.get("attack")):
            origin["notes"].append("Warning: ASCAD's tools expect one key in the attack set.")
    addresses = np.empty(0, np.uint32) if file.addresses is None else file.addresses
    return Traces(None, lengths, addresses, bool(file.aligned), {}, {}, path, origin)


def _in_two_parts(first: TraceFile, attacked: TraceFile | None = None) -> TraceFile:
    if attacked:
        whole = concatenated(first.path, first.format, [first, attacked])
        whole.provenance = first.provenance or attacked.provenance
        split = first.traces
    elif first.parts:
        return first
    else:
        whole, split = first, first.traces - max(first.traces // _ATTACK_SHARE, 1)
    if not split:
        raise LeaklabError(f"{first.path} has one trace, and ASCAD's layout needs two sets")
    whole.parts = {"profiling": range(split), "attack": range(split, whole.traces)}
    return whole


def _labels(file: TraceFile, function: Function) -> Rows:
    fields = dict(file.fields)

    def read(rows: slice) -> Array:
        buffers = {name: field.read(rows) for name, field in fields.items()}
        return labels_of(function, buffers, rows.stop - rows.start, 256)

    return Rows.of((file.traces,), np.dtype(np.uint8), read)


def _measuring(file: TraceFile) -> Array:
    """Each trace's length, which is filled in as the file is read."""
    samples, lengths = file.samples, np.zeros(file.traces, np.int64)

    def read(rows: slice) -> Array:
        values = samples.read(rows)
        lengths[rows] = samples.width - np.isnan(values).sum(axis=1)
        return values

    file.samples = Rows(samples.count, samples.width, samples.dtype, read)
    return lengths


def _varies(file: TraceFile, name: str, rows: range | None) -> bool:
    if name not in file.fields or not rows:
        return False
    ends = [file.fields[name].read(slice(row, row + 1)) for row in (rows[0], rows[-1])]
    return bool((ends[0] != ends[1]).any())
