"""CSV: a row for each trace or, as an oscilloscope exports it, a column of time and then traces."""

from __future__ import annotations

import csv
import itertools
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from leaklab._support.files import MIB, parse_hex
from leaklab._tracefiles.rows import Array, Rows, records
from leaklab._tracefiles.tracefile import COMMON_NAMES, TraceFile, commonly_named
from leaklab.errors import LeaklabError

Cells = list[str]
_MOST_ABOVE_TABLE = 64
_MOST_BY_COLUMNS = 512 * MIB
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?")
_MAY_BE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_TIME = re.compile(r"(time|seconds?|x-axis|t)\b.*")
_COUNTER = re.compile(r"|#|index|id|n|no\.?|number|row|trace|trace[ _](id|no\.?|number)")
_CLASSES = {"fixed": 1, "random": 0, "true": 1, "false": 0}
_FLOAT = np.dtype(np.float64)


class _Numbers:
    """Either mark may be the decimal one, so long as a file keeps to it and groups no digits."""

    def __init__(self) -> None:
        self._marks: set[str] = set()
        self._is_decimal = self._has_whole = False
        self._doubtful = ""

    def parse(self, cells: Cells) -> Array:
        text = "".join(cells)
        self._marks |= {mark for mark in ".," if mark in text}
        if len(self._marks) > 1:
            raise ValueError("numbers have both points and commas; save them without grouping")
        for cell in () if self._is_decimal else filter(None, cells):
            if "." not in cell and "," not in cell:
                self._has_whole = True
            elif _MAY_BE_GROUPED.fullmatch(cell):
                self._doubtful = cell
            else:
                self._is_decimal = True
        return np.array([self._number(cell) for cell in cells])

    def _number(self, cell: str) -> float:
        try:
            return float(cell.replace(",", ".") or "nan")
        except ValueError:
            raise ValueError(f"{cell[:40]!r} is not a number") from None

    def check(self, path: Path) -> None:
        if self._doubtful and self._has_whole and not self._is_decimal:
            raise LeaklabError(
                f"in {path}, {self._doubtful!r} may be a fraction or thousands; save the numbers "
                "without grouping"
            )


def _lines(path: Path, stack: ExitStack) -> Iterator[tuple[int, Cells]]:
    """Each row that holds anything, with its line's number."""
    file = stack.enter_context(path.open(encoding="utf-8-sig", errors="replace", newline=""))
    head = list(itertools.islice(file, _MOST_ABOVE_TABLE))
    last = next((line for line in reversed(head) if re.search(r"\d[^\r\n]*\d", line)), "")
    delimiter = next((mark for mark in ";\t," if mark in last), " ")
    reader = csv.reader(itertools.chain(head, file), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _width(cells: Cells) -> int:
    return max(place for place, cell in enumerate(cells, 1) if cell)


def _is_heading(cells: Cells) -> bool:
    """Of a row with numbers in it, which may name the samples."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    counting = [[str(n) for n in range(first, first + len(numbers))] for first in (0, 1)]
    return numbers in counting or any(cell.lower() in COMMON_NAMES for cell in cells)


def _table(path: Path, stack: ExitStack) -> tuple[Cells, Iterator[tuple[int, Cells]]]:
    """The heading, which is empty if there is none, and the rows. A title may stand above."""
    lines, above = _lines(path, stack), Cells()
    for line, cells in itertools.islice(lines, _MOST_ABOVE_TABLE):
        if sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= 2:
            is_headed = bool(above) and _width(above) >= _width(cells)
            if is_headed or not _is_heading(cells):
                heading = above[: _width(above)] if is_headed else []
                return heading, itertools.chain([(line, cells)], lines)
        above = cells
    raise LeaklabError(f"{path} has no rows of numbers; it must be UTF-8, with a trace in each row")


def _stem(name: str) -> str:
    return "0" if _NUMBER.fullmatch(name) else re.sub(r"[\s_\[(]*\d+[\])]?$", "", name)


def _number_in(name: str) -> float:
    number = name if _NUMBER.fullmatch(name) else ["0", *re.findall(r"\d+", name)][-1]
    return float(number.replace(",", "."))


def _columns(heading: Cells) -> tuple[list[int], dict[str, list[int]]]:
    """Those of the samples, and of each field. `s0`, `s1` and so on belong together."""
    groups: dict[str, list[int]] = defaultdict(list)
    for place, name in enumerate(heading):
        if not _COUNTER.fullmatch(name.lower()):
            groups[_stem(name).lower()].append(place)
    if twice := next((n for n, count in Counter(heading).items() if n and count > 1), None):
        raise ValueError(f"the heading names {twice!r} twice")
    others = sorted((n for n in groups if n not in COMMON_NAMES), key=lambda n: -len(groups[n]))
    if not others:
        raise ValueError("the heading names no samples")
    sampled = others[:1] if len(groups[others[0]]) > 1 else others
    # A spreadsheet may have sorted the columns as text, with `s10` before `s2`.
    for places in groups.values():
        places.sort(key=lambda place: _number_in(heading[place]))
    return [place for name in sampled for place in groups.pop(name)], groups


def _field_bytes(name: str, cells: Cells) -> bytes:
    """A column for each byte is decimal, as a class or a label is. One for all of them is hex."""
    if len(cells) == 1 and COMMON_NAMES.get(name) not in ("class", "labels"):
        return parse_hex(cells[0])
    words = (re.sub(r"[.,]0+$", "", cell.lower()) for cell in cells)
    return bytes(_CLASSES[w] if w in _CLASSES else int(w, 16 if "x" in w else 10) for w in words)


def read(path: Path, stack: ExitStack) -> TraceFile:
    with ExitStack() as of_text:
        return _read(path, *_table(path, of_text), stack)


def _read(
    path: Path, heading: Cells, rows: Iterator[tuple[int, Cells]], stack: ExitStack
) -> TraceFile:
    is_by_columns = bool(heading and _TIME.fullmatch(heading[0].lower())) and not any(
        _stem(name).lower() in COMMON_NAMES for name in heading
    )
    spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    numbers = _Numbers()
    values: dict[str, list[bytes]] = defaultdict(list)
    notes, count, line = [], 0, 1
    try:
        for line, cells in rows:
            if not count:
                width = len(heading) or _width(cells)
                sampled, fields = list(range(is_by_columns, width)), dict[str, list[int]]()
                if heading and not is_by_columns:
                    sampled, fields = _columns(heading)
            if not _width(cells) <= width <= len(cells):
                raise ValueError(f"it has {_width(cells):,} cells, and the table {width:,}")
            spool.write(numbers.parse([cells[place] for place in sampled]).tobytes())
            for name, places in list(fields.items()):
                try:
                    values[name].append(_field_bytes(name, [cells[place] for place in places]))
                    if len(values[name][-1]) != len(values[name][0]):
                        raise ValueError(f"it is not {len(values[name][0])} bytes, like the first")
                except ValueError as error:
                    if name in COMMON_NAMES:
                        raise ValueError(f"{name}: {error}") from error
                    del fields[name]
                    notes.append(f"The column {name!r} is left out: line {line:,} is not bytes.")
            count += 1
    except (ValueError, csv.Error) as error:
        raise LeaklabError(f"{path}:{line}: {error}") from error
    numbers.check(path)
    samples = Rows(
        count, len(sampled), _FLOAT, records(spool, 0, np.dtype((_FLOAT, (len(sampled),))))
    )
    if is_by_columns:
        if spool.tell() > _MOST_BY_COLUMNS:
            raise LeaklabError(f"{path} has too many samples to turn; save a row for each trace")
        samples = Rows.whole(samples.read(slice(0, count)).T.copy())
        spool.close()
        notes.append(f"Each column after {heading[0]!r} is taken as a trace.")
    tables = {n: np.frombuffer(b"".join(values[n]), np.uint8).reshape(count, -1) for n in fields}
    found = commonly_named({name: Rows.whole(table) for name, table in tables.items()})
    return TraceFile(path, "CSV", samples, found, notes=notes)
