"""Bare numbers, one trace after another, whose shape and type the user states."""

from __future__ import annotations

import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from leaklab._tracefiles.rows import Rows, records
from leaklab._tracefiles.tracefile import TraceFile
from leaklab.errors import LeaklabError

LAYOUT = re.compile(
    r"(?i)(?:(?P<traces>\d{1,9})x)?(?P<samples>[1-9]\d{0,8})x"
    r"(?P<type>u?int(?:8|16|32)|float(?:16|32|64))(?P<order>le|be)?"
)


def read(path: Path, stack: ExitStack, detail: str) -> TraceFile:
    if not (layout := LAYOUT.fullmatch(detail)):
        raise LeaklabError(
            f"{path} does not say its shape; add the samples of a trace and their type, as in "
            f"{path}:5000xint16. Types are int8 to uint32 and float16 to float64, with `be` after "
            "them for big-endian"
        )
    is_big, width = (layout["order"] or "").lower() == "be", int(layout["samples"])
    dtype = np.dtype(layout["type"].lower()).newbyteorder(">" if is_big else "<")
    size = path.stat().st_size
    count, rest = divmod(size, width * dtype.itemsize)
    if rest or count != int(layout["traces"] or count):
        raise LeaklabError(
            f"{path} does not fit {detail}: its {size:,} bytes are {count:,} such traces and "
            f"{rest:,} bytes more"
        )
    stream = stack.enter_context(path.open("rb"))
    samples = Rows(count, width, dtype, records(stream, 0, np.dtype((dtype, (width,)))))
    return TraceFile(path, "raw", samples, {})
