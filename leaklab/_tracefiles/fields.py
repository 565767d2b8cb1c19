"""The fields that the user adds to traces: parts of other fields, files beside them, or arrays."""

from __future__ import annotations

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab._support.files import MIB, parse_hex, read_bytes, read_text
from leaklab._tracefiles import arrays
from leaklab._tracefiles.memory import in_memory
from leaklab._tracefiles.rows import Rows, as_bytes
from leaklab._tracefiles.tracefile import TraceFile
from leaklab.errors import LeaklabError

_MOST_FIELD_BYTES = 1 << 20
_MOST_FILE_BYTES = 1024 * MIB


def usable_fields(file: TraceFile, fields: dict[str, Rows]) -> dict[str, Rows]:
    """As bytes. The file gets a note on each that is left out."""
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
            reason = f"{_first_bad_row(rows)} does not hold bytes"
        file.notes.append(f"The field {name!r} is left out: {reason}.")
    return usable


def _first_bad_row(rows: Rows) -> str:
    done = 0
    for block in rows.blocks() if rows.dtype.kind == "f" else ():
        if len(bad := np.flatnonzero(~np.isin(block, np.arange(256)).all(axis=1))):
            return f"row {done + bad[0]:,}"
        done += len(block)
    return "it"


def span_of(text: str, size: int, what: str) -> range | None:
    number = r"\s*(0x[0-9a-f]{1,8}|[0-9]{0,12})\s*"
    if not (ends := re.fullmatch(rf"{number}\.\.{number}", text.lower())):
        return None
    start, stop = (int(end, 16 if "x" in end else 10) if end else None for end in ends.groups())
    span = range(start or 0, size if stop is None else stop)
    if not span or span.stop > size:
        raise LeaklabError(f"{text.strip()} is no part of the {size:,} {what}; the end is excluded")
    return span


def _hex_lines(path: Path) -> NDArray[np.uint8]:
    rows: list[bytes] = []
    for number, line in enumerate(
        read_text(path, "field's file", _MOST_FILE_BYTES).splitlines(), 1
    ):
        text = line.partition("#")[0].strip()
        try:
            row = parse_hex(text.zfill(2) if text else "")
        except ValueError as error:
            raise LeaklabError(f"{path}:{number}: {error}") from error
        if row and rows and len(row) != len(rows[0]):
            raise LeaklabError(
                f"{path}:{number} has {len(row)} bytes, and the first {len(rows[0])}"
            )
        rows += [row] * bool(row)
    return np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows) or 1, -1 if rows else 0)


def _bare_bytes(path: Path, traces: int) -> NDArray[np.uint8]:
    content = np.frombuffer(read_bytes(path, "field's file", _MOST_FILE_BYTES), np.uint8)
    return content.reshape(traces, -1) if len(content) and not len(content) % traces else content


def _outside(source: Any, traces: int, stack: ExitStack) -> tuple[Rows, tuple[int, ...]] | None:
    if not isinstance(source, str):
        return in_memory(source)
    suffix = (path := Path(source)).suffix.lower()
    if suffix == ".npy":
        return arrays.open_array(path, stack)
    if suffix in (".txt", ".hex"):
        return in_memory(_hex_lines(path))
    return in_memory(_bare_bytes(path, traces)) if suffix in (".bin", ".raw", ".dat") else None


def added_field(file: TraceFile, name: str, text: Any, stack: ExitStack) -> Rows:
    if array := _outside(text, file.traces, stack):
        if not (usable := usable_fields(file, {name: arrays.as_field(*array, file.traces)})):
            given = text if isinstance(text, str) else "an array"
            raise LeaklabError(f"{given} cannot be used. {file.notes[-1]}")
        return usable[name]
    source, _, part = text.rpartition(":") if ".." in text else (text, "", "..")
    rows = file.require(source.strip() or "data")
    if not (span := span_of(part, rows.width, f"bytes of {source or 'data'}")):
        raise LeaklabError(
            "--field takes NAME=FIELD, NAME=FIELD:START..END, or NAME=FILE ending in .npy, .txt "
            f"or .bin: {text!r}"
        )
    return rows.columns(span)
