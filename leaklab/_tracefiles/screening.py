"""Finds the rows that a capture spoiled, so that no result rests on them.

One row at the end of a converter's range can hide a leak, and copies of a row can feign one.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from leaklab._support.files import MIB
from leaklab._tracefiles.repeats import are_copies, repeated_rows
from leaklab._tracefiles.rows import Array, runs
from leaklab._tracefiles.tracefile import TraceFile, reading
from leaklab.errors import LeaklabError

Marks = NDArray[np.bool_]
ZEROED = "hold only zeros"
STUCK = "are stuck at one value"
GAPPED = "lack a sample in the middle"
GLITCHED = "have samples far outside those of the others"
UNLABELLED = "have a zeroed field"
MISLABELLED = "belong to neither class, or their fields disagree on it"
REPEATED = "repeat an earlier trace"

#: Distances from a sample's median, in interquartile ranges, each of which is 1.35 deviations.
_FAR, _VERY_FAR, _FAR_THROUGHOUT, _FAR_IF_SIMULATED = 9, 40, 4, 1000
#: What more rows than this have is the signal, and no accident.
_ACCIDENTAL_SHARE = 0.1
_TYPICAL_ROWS, _TYPICAL_BYTES = 256, 16 * MIB
_LISTED = 5


@dataclass
class Faults:
    count: int
    """How many of the file's first rows were looked at."""
    rows: dict[str, Marks] = field(default_factory=dict)
    """By what is wrong with them. A row has one fault at most."""
    doubts: list[str] = field(default_factory=list)
    """What no choice of rows would mend, and may hide a leak."""
    notes: list[str] = field(default_factory=list)

    def marked(self, *faults: str) -> Marks:
        """By default, with any fault."""
        chosen = [marks for fault, marks in self.rows.items() if fault in (faults or self.rows)]
        return np.asarray(np.any([np.zeros(self.count, bool), *chosen], axis=0))

    def add(self, fault: str, marks: Marks) -> None:
        if (new := marks & ~self.marked()).any():
            self.rows[fault] = new

    def warnings(self, fate: str = "") -> list[str]:
        return [*(_warning(marks, fault, fate) for fault, marks in self.rows.items()), *self.notes]


def _warning(marks: Marks, fault: str, fate: str = "") -> str:
    rows = np.flatnonzero(marks)
    listed = ", ".join(f"row {row}" for row in rows[:_LISTED]) + ", ..." * (len(rows) > _LISTED)
    return f"Warning: {len(rows):,} of the traces {fault}{fate}: {listed}."


def _is_flat(raw: Array) -> Marks:
    def alike(rows: Array) -> Marks:
        return np.asarray(~((rows > rows[:, :1]) | (rows < rows[:, :1])).any(axis=1))

    # Nearly every row shows at its start that it is not.
    flat = alike(raw[:, :8])
    flat[flat] = alike(raw[flat])
    return flat


class _Typical:
    """Each sample's middle and spread, from rows all through the file."""

    def __init__(self, file: TraceFile, count: int) -> None:
        each = max(min(_TYPICAL_ROWS, _TYPICAL_BYTES // (8 * file.samples.width)) // 4, 2)
        starts = range(0, count, max(-(-count // 4), each))
        with reading(file.path):
            rows = np.vstack([file.samples.read(slice(s, min(s + each, count))) for s in starts])
        self.rows = rows if (flat := _is_flat(rows)).all() else rows[~flat]
        ordered = np.sort(self.rows, axis=0)  # Which puts a missing sample last.
        last = np.maximum((ordered == ordered).sum(axis=0) - 1, 0)
        low, self.middle, high = (
            np.take_along_axis(ordered, np.rint(last * share).astype(int)[None], 0)[0].astype(float)
            for share in (0.25, 0.5, 0.75)
        )
        spread = high - low
        varying = spread[spread > 0]
        usual = (np.max if file.provenance else np.median)(varying) if len(varying) else 1
        self.spread = np.fmax(spread, usual)
        self._fences = [
            _as(self.middle + side * _FAR * self.spread, rows.dtype) for side in (-1, 1)
        ]
        self._some = slice(None, None, max(file.samples.width // 32, 1))

    def distances(self, raw: Array) -> Array:
        """Of each row's farthest sample; zero if that is not far."""
        low, high = self._fences
        distances = np.zeros(len(raw), np.float32)
        # The ends of each column are quick to find, and seldom show anything.
        if len(out := np.flatnonzero((np.fmin.reduce(raw) < low) | (np.fmax.reduce(raw) > high))):
            far = ((raw[:, out] < low[out]) | (raw[:, out] > high[out])).any(axis=1)
            distances[far] = np.fmax.reduce(np.abs(raw[far] - self.middle) / self.spread, axis=1)
        # Saturation over much of a trace need not reach far.
        some = np.abs(raw[:, self._some] - self.middle[self._some]) / self.spread[self._some]
        is_off = (some > _FAR_THROUGHOUT).sum(axis=1) >= max(some.shape[1] / 4, 4)
        return np.where(is_off, np.maximum(distances, _FAR + 1), distances)


def _as(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """Comparing in the file's own type is several times faster."""
    if dtype.kind in "iu":
        values = np.clip(values, np.iinfo(dtype.str).min, np.iinfo(dtype.str).max * (1 - 2e-16))
        values = np.rint(values)
    return values.astype(dtype.newbyteorder("="))


def _has_gap(raw: Array) -> Marks:
    if raw.dtype.kind != "f" or not np.isnan(raw.max()):
        return np.zeros(len(raw), bool)
    missing = np.isnan(raw)
    return np.asarray((missing[:, :-1] > missing[:, 1:]).any(axis=1))


def _zeroed_fields(file: TraceFile, count: int) -> Marks:
    """Rows whose input is all zeros, in a field where chance would not give that."""
    marks = np.zeros(count, bool)
    for name, size in file.sizes.items():
        if size >= 4 and name not in file.outputs and name != "desync":
            live = np.concatenate(
                [np.count_nonzero(r, axis=1) for r in file.values(name, range(count))]
            )
            is_rare = (live == 0).sum() <= max(count // 100, 1)
            if is_rare and count * (1 - live.mean() / size) ** size < 1e-3:
                marks |= live == 0
    return marks


def _glitched(faults: Faults, distances: Array, least: float, spares_signal: bool) -> Marks:
    distances = np.where(faults.marked(), 0, distances)
    if (far := distances > least).mean() > _ACCIDENTAL_SHARE and far.sum() > 1:
        if (distances > max(least, _VERY_FAR)).mean() > _ACCIDENTAL_SHARE:
            faults.doubts.append(
                f"{far.mean():.0%} of the traces {GLITCHED}, which may hide a leak"
            )
            faults.notes.append(_warning(far, GLITCHED, ", too many to leave out"))
        return np.asarray(distances > 10 * np.quantile(distances, 0.95, method="lower").clip(least))
    # An attack may live on just such rows, as where a rare value leaks strongly.
    recurs = spares_signal and far.sum() > max(3, faults.count // 1000)
    return np.asarray(distances > max(least, _VERY_FAR)) if recurs else far


def _note_clipping(faults: Faults, file: TraceFile, typical: _Typical) -> None:
    if (dtype := file.samples.dtype).kind in "iu":
        ends = [np.iinfo(dtype).max, *[np.iinfo(dtype).min] * (dtype.kind == "i")]
        if len(clipped := np.flatnonzero(np.isin(typical.rows, ends).mean(axis=0) >= 0.25)):
            said = (
                f"{len(clipped):,} of the samples are saturated in a quarter of the traces or "
                f"more; the first is sample {clipped[0] + file.first_sample:,}"
            )
            faults.doubts.append(f"{said}. Lower the gain, or choose a --window")
            faults.notes.append(f"Warning: {said}.")


def find_faults(file: TraceFile, count: int, *, spares_signal: bool = True) -> Faults:
    """In the first `count` rows. Without `spares_signal`, the caller MUST see to it that the
    glitched rows are no leak themselves."""
    flat, zeroed, gapped = np.zeros((3, count), bool)
    digests, distances = np.zeros(count, np.uint64), np.zeros(count, np.float32)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        typical = _Typical(file, count)
        for run in runs(range(count), 8 * file.samples.width):
            with reading(file.path):
                raw = np.ascontiguousarray(file.samples.read(run))
            flat[run], gapped[run], distances[run] = (
                _is_flat(raw),
                _has_gap(raw),
                typical.distances(raw),
            )
            zeroed[run] = flat[run] & (raw[:, 0] == 0)
            digests[run] = np.fromiter(map(xxh3_64_intdigest, raw), np.uint64, len(raw))
            for row in np.flatnonzero(np.isinf(distances[run])):
                file.refuse_infinite(raw[row : row + 1], run.start + int(row))
    faults = Faults(count)
    # A simulation without noise repeats itself, and may be zero throughout.
    may_be_noisy = not file.provenance or bool(file.provenance.get("noise"))
    faults.add(GAPPED, gapped & (gapped.mean() < 0.5))
    # Among a few samples, or coarse ones, some rows are flat by chance.
    agreement = (typical.rows[:, 1:] == typical.rows[:, :1]).mean(axis=0)
    if may_be_noisy and flat.mean() < 0.9 and count * agreement.clip(1 / 16).prod() < 1e-2:
        faults.add(ZEROED, zeroed)
        faults.add(STUCK, flat)
    least = _FAR_IF_SIMULATED if file.provenance else _FAR
    faults.add(GLITCHED, _glitched(faults, distances, least, spares_signal))
    faults.add(UNLABELLED, _zeroed_fields(file, count))
    if may_be_noisy and (repeats := repeated_rows(file, digests) & ~faults.marked()).any():
        if file.provenance or are_copies(file, digests, ~faults.marked(), typical.rows):
            faults.add(REPEATED, repeats)
        else:
            faults.notes.append(_warning(repeats, REPEATED, ", as traces without noise may"))
            many = "most traces repeat others, so there may be fewer than it seems"
            faults.doubts += [many] * bool(repeats.mean() > 0.5)
    _note_clipping(faults, file, typical)
    return faults


def without(file: TraceFile, faults: Faults) -> TraceFile:
    """The rows that were looked at and are sound, with a note on the others."""
    kept, notes = np.flatnonzero(~faults.marked()), faults.warnings(", and are left out")
    if not len(kept):
        raise LeaklabError(f"no trace of {file.path} is usable. {' '.join(notes)}")
    ends = {name: np.searchsorted(kept, [p.start, p.stop]) for name, p in file.parts.items()}
    return replace(
        file,
        samples=file.samples.only(kept),
        fields={name: rows.only(kept) for name, rows in file.fields.items()},
        parts={name: range(*pair.tolist()) for name, pair in ends.items()},
        notes=[*file.notes, *notes],
        numbers=kept,
        left_out=faults.count - len(kept),
    )


def screened(file: TraceFile, count: int | None = None) -> TraceFile:
    return without(file, find_faults(file, min(count or file.traces, file.traces)))
