"""Oscilloscopes' own files, in volts. Each segment of a sequence, or FastFrame, is one trace.

The offsets are those of LeCroy's waveform template 2.3, and of Tektronix's "Reference Waveform
File Format".
"""

from __future__ import annotations

import re
import struct
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from leaklab._tracefiles.rows import Array, Rows
from leaklab._tracefiles.tracefile import TraceFile
from leaklab.errors import LeaklabError

_HEAD_BYTES = 4096
#: By version: where the vertical dimension and the first curve's offsets lie.
_TEKTRONIX = {b":WFM#001": (166, 800), b":WFM#002": (168, 802), b":WFM#003": (168, 818)}
_TEKTRONIX_TYPES = ("i2", "i4", "u4", "u8", "f4", "f8", "u1", "i1")
_VOLTS_IN_TIME = 2


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _volts(
    path: Path,
    start: int,
    frames: tuple[int, int],
    dtype: np.dtype[Any],
    scale: tuple[float, float],
) -> Rows:
    """`frames` is their number and length, and `scale` the gain and the offset.

    The file is opened for each read, since a folder may have more than a process can keep open.
    """
    (count, width), size = frames, path.stat().st_size
    if min(start, count, width) < 0 or size < start + count * width * dtype.itemsize:
        raise ValueError(f"its {size:,} bytes lack some of {count:,} times {width:,} samples")

    def read(rows: slice) -> Array:
        offset, wanted = start + rows.start * width * dtype.itemsize, rows.stop - rows.start
        codes = np.fromfile(path, dtype, wanted * width, offset=offset).reshape(wanted, width)
        return np.asarray(codes * scale[0] + scale[1], np.float32)

    return Rows(count, width, np.dtype(np.float32), read)


def read_lecroy(path: Path, stack: ExitStack) -> TraceFile:
    head = _head(path)
    start = head.index(b"WAVEDESC")
    order = "<" if head[start + 34] else ">"

    def at(offset: int, layout: str) -> Any:
        return struct.unpack_from(order + layout, head, start + offset)

    # The lengths of the descriptor, the user's text, the trigger times and the like.
    data = start + sum(at(36, "6i"))
    (is_wide,), (points,), (segments,) = at(32, "h"), at(116, "i"), at(144, "i")
    (gain, offset), segments = at(156, "2f"), max(segments, 1)
    if points % segments:
        raise ValueError(f"its {points:,} samples do not make {segments:,} segments")
    dtype = np.dtype(order + ("i2" if is_wide else "i1"))
    samples = _volts(path, data, (segments, points // segments), dtype, (gain, -offset))
    return TraceFile(path, "LeCroy", samples, {})


def read_tektronix(path: Path, stack: ExitStack) -> TraceFile:
    head = _head(path)
    if (version := head[2:10]) not in _TEKTRONIX:
        raise ValueError("it does not start as a Tektronix oscilloscope's does")
    order, (vertical, curve) = "<" if head[0] == 0x0F else ">", _TEKTRONIX[version]

    def at(offset: int, layout: str) -> Any:
        return struct.unpack_from(order + layout, head, offset)

    if at(122, "i")[0] != _VOLTS_IN_TIME or at(118, "I")[0] != 1:
        raise LeaklabError(f"{path} is no analogue waveform in time; save one channel's samples")
    dtype = np.dtype(order + _TEKTRONIX_TYPES[at(vertical + 72, "I")[0]])
    # Each frame has samples before and after the record, which only serve to draw it.
    _, first, last, length = (offset // dtype.itemsize for offset in at(curve, "4I"))
    if not first < last <= length:
        raise ValueError("its record lies outside its frame")
    frames, notes = at(72, "I")[0] + 1, []
    if frames > 1 and version != b":WFM#001" and at(154, "H")[0]:
        frames, notes = frames - 1, ["The last frame sums up the others, and is left out."]
    samples = _volts(path, at(16, "i")[0], (frames, length), dtype, at(vertical, "2d"))
    return TraceFile(path, "Tektronix", samples.columns(range(first, last)), {}, notes=notes)


def read_isf(path: Path, stack: ExitStack) -> TraceFile:
    """The answer to `WAVFrm?`: settings as text, and then one block of numbers."""
    head = _head(path).decode("latin-1")
    if not (block := re.search(r"CURVE? ?#([1-9])", head)):
        raise ValueError("it has no binary curve")

    def setting(name: str) -> str:
        if not (found := re.search(rf"\b{name}\w* ([^;]+);", head[: block.start()])):
            raise ValueError(f"it does not give {name}")
        return found[1].strip()

    start = block.end() + int(block[1])
    kind = {"RI": "i", "RP": "u", "FP": "f"}[setting("BN_F")]
    dtype = np.dtype(f"{'>' if setting('BYT_O') == 'MSB' else '<'}{kind}{int(setting('BYT_N'))}")
    gain, level, zero = (float(setting(name)) for name in ("YMU", "YOF", "YZE"))
    width = int(head[block.end() : start]) // dtype.itemsize
    samples = _volts(path, start, (1, width), dtype, (gain, zero - level * gain))
    return TraceFile(path, "Tektronix", samples, {})
