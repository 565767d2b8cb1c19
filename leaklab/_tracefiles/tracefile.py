"""What every format becomes once it is open."""

from __future__ import annotations

import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from leaklab._inputs.population import Values
from leaklab._simulation.source import Block
from leaklab._support.files import suggest
from leaklab._target.firmware import Frame
from leaklab._tracefiles.rows import Rows, joined, runs
from leaklab.errors import LeaklabError

#: Other tools' names for a block cipher's buffers.
COMMON_NAMES = {
    **dict.fromkeys(["plaintext", "plaintexts", "textin", "input", "inputs", "pt"], "plaintext"),
    **dict.fromkeys(
        ["ciphertext", "ciphertexts", "textout", "output", "outputs", "ct"], "ciphertext"
    ),
    **dict.fromkeys(["key", "keys", "keylist"], "key"),
    **dict.fromkeys(["label", "labels"], "labels"),
    **dict.fromkeys(["class", "classes"], "class"),
    **dict.fromkeys(["mask", "masks"], "masks"),
}
#: What h5py, NumPy, zipfile and trsfile raise on a damaged file.
_DAMAGE = (OSError, ValueError, LookupError, TypeError, EOFError, RuntimeError, ArithmeticError)


@dataclass
class TraceFile:
    path: Path
    format: str
    samples: Rows
    fields: dict[str, Rows]
    """Bytes that go with each trace, such as its inputs and outputs."""
    outputs: frozenset[str] = frozenset()
    parts: dict[str, range] = field(default_factory=dict)
    """The rows for `profiling` and for `attack`, if the file tells them apart."""
    provenance: dict[str, Any] = field(default_factory=dict)
    """Empty unless leaklab simulated the traces."""
    addresses: NDArray[np.uint32] | None = None
    """The instruction behind each sample of the first trace."""
    sources: dict[int, Frame] = field(default_factory=dict)
    instructions: dict[int, str] = field(default_factory=dict)
    """The text of each of `addresses`, if the firmware is at hand."""
    aligned: bool | None = None
    """Whether every trace ran the same instructions, if that is known."""
    first_sample: int = 0
    """Where in the file's traces the window starts."""
    notes: list[str] = field(default_factory=list)
    """What was assumed or left out, and what looks wrong."""
    numbers: NDArray[np.intp] | None = None
    """Each trace's row in the file, once spoiled ones are left out."""
    left_out: int = 0

    @property
    def traces(self) -> int:
        return self.samples.count

    @property
    def sizes(self) -> dict[str, int]:
        return {name: rows.width for name, rows in self.fields.items()}

    def require(self, name: str) -> Rows:
        if name not in self.fields:
            held = ", ".join(f"{known} ({size} bytes)" for known, size in self.sizes.items())
            raise LeaklabError(
                f"{self.path} has no field {name!r}, only {held or 'samples'}; --field "
                f"{name}=SOURCE says where it is{suggest(name, self.fields)}"
            )
        return self.fields[name]

    def values(self, name: str, rows: range) -> Iterator[NDArray[np.uint8]]:
        """One field alone, a run of rows at a time."""
        field = self.require(name)
        for run in runs(rows, field.width):
            with reading(self.path):
                yield field.read(run)

    def blocks(
        self, rows: range | None = None, *, dtype: DTypeLike = np.float32, padding: float = 0.0
    ) -> Iterator[Block]:
        """These consecutive rows, by default all. `padding` follows a shorter trace's end."""
        for run, raw, buffers in self.stored(rows):
            with np.errstate(over="ignore"):
                samples = raw.astype(dtype, copy=raw.dtype.kind == "f" or not raw.flags.aligned)
            if raw.dtype.kind == "f" and not np.isfinite(samples).all():
                self.refuse_infinite(samples, run.start)
                samples[np.isnan(samples)] = padding
                note = f"Missing samples, as after a short trace's end, count as {padding:g}."
                self.notes += [note] * (not np.isnan(padding) and note not in self.notes)
            yield Block(samples, buffers)

    def stored(self, rows: range | None = None) -> Iterator[tuple[slice, NDArray[Any], Values]]:
        """Each run of rows with its samples, in the file's own type, and its fields."""
        rows = range(self.traces) if rows is None else rows
        for run in runs(rows, 8 * self.samples.width + sum(self.sizes.values())):
            with reading(self.path):
                raw = self.samples.read(run)
                buffers = {name: field.read(run) for name, field in self.fields.items()}
            yield run, raw, buffers

    def row(self, trace: int) -> int:
        return int(trace if self.numbers is None else self.numbers[trace])

    def refuse_infinite(self, samples: NDArray[Any], first: int) -> None:
        if len(infinite := np.flatnonzero(np.isinf(samples).any(axis=1))):
            row = self.row(first + infinite[0])
            raise LeaklabError(f"trace {row:,} of {self.path} has an infinite sample")

    def to_json(self) -> dict[str, Any]:
        """Where a result came from."""
        unknown = ["The file does not say how its traces were made."] * (not self.provenance)
        return {
            "target": str(self.path),
            "file_format": self.format,
            "provenance": self.provenance or None,
            "notes": [*map(str, self.provenance.get("notes", [])), *unknown, *self.notes],
        }


def commonly_named(fields: dict[str, Rows]) -> dict[str, Rows]:
    renamed: dict[str, Rows] = {}
    for name, rows in fields.items():
        common = COMMON_NAMES.get(name.lower(), name)
        renamed[name if common in renamed or common in fields else common] = rows
    return renamed


def concatenated(path: Path, format: str, pieces: Sequence[TraceFile]) -> TraceFile:
    """One file from several, with the fields that all of them have."""
    if len(widths := {piece.samples.width for piece in pieces}) > 1:
        raise LeaklabError(
            f"the parts of {path} have from {min(widths):,} to {max(widths):,} samples a trace"
        )
    notes = [note for piece in pieces for note in piece.notes]
    fields = {}
    for name in dict.fromkeys(name for piece in pieces for name in piece.fields):
        if len({piece.sizes.get(name) for piece in pieces}) > 1:
            notes.append(f"The field {name!r} is left out: its size differs between the parts.")
        else:
            fields[name] = joined([piece.fields[name] for piece in pieces])
    samples = joined([piece.samples for piece in pieces])
    return TraceFile(path, format, samples, fields, notes=list(dict.fromkeys(notes)))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, AttributeError, struct.error, zipfile.BadZipFile, zlib.error) as error:
        if isinstance(error, OSError) and error.filename:
            raise LeaklabError(f"cannot read {error.filename}: {error.strerror}") from error
        raise LeaklabError(
            f"{path} is truncated, damaged or not a {path.suffix} trace file ({error})"
        ) from error
