"""Arrays that stay on disk, and are read a run of rows at a time."""

from __future__ import annotations

import bisect
import functools
import math
import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from leaklab._support.files import MIB

Array = NDArray[Any]
BLOCK_BYTES = 16 * MIB


@dataclass(frozen=True)
class Rows:
    count: int
    width: int
    dtype: np.dtype[Any]
    read: Callable[[slice], Array]
    """From a slice with both ends given to an array of shape (rows, width)."""

    @staticmethod
    def of(shape: Sequence[int], dtype: np.dtype[Any], read: Callable[[slice], Array]) -> Rows:
        """Rows of any shape are flattened."""
        width = math.prod(shape[1:])
        return Rows(shape[0], width, dtype, lambda r: read(r).reshape(r.stop - r.start, width))

    @staticmethod
    def whole(array: Array) -> Rows:
        return Rows.of(array.shape, array.dtype, array.__getitem__)

    @staticmethod
    def repeating(row: Array, count: int) -> Rows:
        every = np.broadcast_to(row.ravel(), (count, row.size))
        return Rows(count, row.size, row.dtype, every.__getitem__)

    def columns(self, span: range) -> Rows:
        chosen = slice(span.start, span.stop)
        return Rows(self.count, len(span), self.dtype, lambda rows: self.read(rows)[:, chosen])

    def only(self, kept: NDArray[np.intp]) -> Rows:
        """The rows with these ascending numbers."""

        def read(rows: slice) -> Array:
            wanted = kept[rows]
            span = range(int(wanted[0]), int(wanted[-1]) + 1)
            if len(span) == len(wanted):
                return self.read(slice(span.start, span.stop))
            pieces = []
            for run in runs(span, self.width * self.dtype.itemsize):
                start, stop = np.searchsorted(wanted, [run.start, run.stop])
                if start < stop:
                    pieces.append(self.read(run)[wanted[start:stop] - run.start])
            return np.concatenate(pieces)

        return Rows(len(kept), self.width, self.dtype, read)

    def blocks(self) -> Iterator[Array]:
        return map(self.read, runs(range(self.count), self.width * self.dtype.itemsize))


def runs(rows: range, row_bytes: int) -> Iterator[slice]:
    step = min(max(BLOCK_BYTES // max(row_bytes, 1), 1), 1 << 16)
    return (slice(start, min(start + step, rows.stop)) for start in rows[::step])


def records(stream: IO[bytes], offset: int, dtype: np.dtype[Any]) -> Callable[[slice], Array]:
    """Reads a table that starts at `offset`. Its fields share the last block that was read."""

    @functools.lru_cache(maxsize=1)
    def read(start: int, stop: int) -> Array:
        stream.seek(offset + start * dtype.itemsize)
        return np.frombuffer(stream.read((stop - start) * dtype.itemsize), dtype, stop - start)

    return lambda rows: read(rows.start, rows.stop)


def fields_of(read: Callable[[slice], Array], count: int, dtype: np.dtype[Any]) -> dict[str, Rows]:
    """Each field of a table of records."""

    def field(name: str, rows: slice) -> Array:
        # A narrow field is asked for in long runs, which whole records might not fit.
        parts = runs(range(rows.start, rows.stop), dtype.itemsize)
        return np.concatenate([read(part)[name].copy() for part in parts])

    return {
        name: Rows.of((count, *dtype[name].shape), dtype[name].base, functools.partial(field, name))
        for name in dtype.names or ()
    }


def joined(pieces: Sequence[Rows]) -> Rows:
    """One after another. They MUST be equally wide."""
    if len(pieces) == 1:
        return pieces[0]
    starts = np.cumsum([0, *(piece.count for piece in pieces)]).tolist()
    dtype = np.result_type(*{piece.dtype for piece in pieces})

    def read(rows: slice) -> Array:
        own = slice(
            bisect.bisect_right(starts, rows.start) - 1, bisect.bisect_left(starts, rows.stop)
        )
        spans = (
            (piece, slice(max(rows.start - start, 0), min(rows.stop - start, piece.count)))
            for piece, start in zip(pieces[own], starts[own], strict=False)
        )
        return np.concatenate([p.read(s) for p, s in spans if s.start < s.stop], dtype=dtype)

    return Rows(starts[-1], pieces[0].width, dtype, read)


def as_bytes(field: Rows) -> Rows | None:
    """Whole numbers that all fit a byte become one each, and other integers their own bytes."""
    byte, kind = np.dtype(np.uint8), field.dtype.kind
    if kind in "SUV" and not field.dtype.names and field.width and field.dtype.itemsize:
        return _from_text(field)
    if kind not in "biuf" or not field.width:
        return None
    if field.dtype.itemsize == 1 or all(map(_fits_bytes, field.blocks())):
        return Rows(field.count, field.width, byte, lambda rows: field.read(rows).astype(byte))
    if kind == "f":
        return None
    little = field.dtype.newbyteorder("<")
    return Rows(
        field.count,
        field.width * little.itemsize,
        byte,
        lambda rows: np.ascontiguousarray(field.read(rows), little).view(byte),
    )


def _from_text(field: Rows) -> Rows | None:
    """Python's `bytes` as NumPy saves them, or hex. Any other text is not data."""
    is_unicode = field.dtype.kind == "U"
    unit = np.dtype(f"{field.dtype.byteorder}u4" if is_unicode else np.uint8)
    width, byte = field.width * field.dtype.itemsize // unit.itemsize, np.dtype(np.uint8)
    codes = Rows(field.count, width, unit, lambda r: np.ascontiguousarray(field.read(r)).view(unit))
    digits = np.frombuffer(string.hexdigits.encode(), byte)
    may_be_hex = not width % 2 and (is_unicode or width >= 8)
    if not (may_be_hex and all(np.isin(block, digits).all() for block in codes.blocks())):
        return None if is_unicode else codes

    def read(rows: slice) -> Array:
        text = codes.read(rows).astype(byte).tobytes().decode()
        return np.frombuffer(bytes.fromhex(text), byte).reshape(-1, width // 2)

    return Rows(field.count, width // 2, byte, read)


def _fits_bytes(values: Array) -> bool:
    return bool(((values >= 0) & (values <= 255)).all() and not (values % 1).any())
