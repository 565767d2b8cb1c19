"""A user's timings, in a CSV file as a spreadsheet saves it."""

from __future__ import annotations

import csv
import io
import math
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from leaklab._support.files import MIB, read_text
from leaklab._timing.bucketing.boundaries import Times
from leaklab._timing.bucketing.costs import BLINDED, CONSTANT, Timings
from leaklab.errors import LeaklabError

_TIME = ("time", "cycles", "instructions")
_COLUMNS = "modulus_bits, variant and one of time, cycles or instructions"
_LARGEST = 1e18


class _Marks:
    """`1,125` may be a fraction or thousands. Between commas, the other cells may settle it."""

    def __init__(self, delimiter: str) -> None:
        self._is_between_commas = delimiter == ","
        self._doubtful: dict[str, tuple[int, str]] = {}
        self._has_grouping = self._has_decimal_comma = False

    def note(self, text: str, line: int) -> None:
        text = re.sub(r"[\s']", "", text)
        if doubtful := re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}", text):
            self._doubtful.setdefault(doubtful[1], (line, text))
        elif re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
            self._has_grouping = True
        elif "," in text:
            self._has_decimal_comma = True

    def check(self, path: Path) -> None:
        is_english = self._is_between_commas and not self._has_decimal_comma
        for mark, (line, text) in self._doubtful.items():
            if not is_english or (mark == "," and not self._has_grouping):
                raise LeaklabError(
                    f"{path}:{line}: {text!r} may be a fraction or thousands; save it without "
                    "grouping"
                )


def read_timings(path: Path) -> Timings:
    text = read_text(path, "timing file", 64 * MIB)
    lines = io.StringIO(text, newline="").readlines() or [""]
    # A title, or a spreadsheet's `sep=` line, may stand above the heading.
    above = next((n for n, line in enumerate(lines) if "modulus_bits" in _word(line)), 0)
    lines[:above] = ["\n"] * above
    delimiter = max(",;\t", key=lines[above].count)
    reader, names = csv.reader(lines, delimiter=delimiter), list[str]()
    found: defaultdict[tuple[str, int], Counter[float]] = defaultdict(Counter)
    marks = _Marks(delimiter)
    try:
        for cells in (row for row in reader if "".join(row).strip()):
            if not names:
                names = _heading(cells)
                continue
            if "".join(cells[len(names) :]).strip():
                raise ValueError("it has more cells than the heading; is a comma in a number?")
            row = dict(zip(names, cells, strict=False))
            marks.note(row.get("time", "").strip(), reader.line_num)
            bits, time, count = (
                _number(name, row.get(name, ""), delimiter) if name in names else 1
                for name in ("modulus_bits", "time", "count")
            )
            if bits % 1 or count % 1:
                raise ValueError("`modulus_bits` and `count` must be whole numbers")
            found[_variant(row.get("variant", "")), int(bits)][time] += int(count)
    except (ValueError, csv.Error) as error:
        raise LeaklabError(f"{path}:{reader.line_num}: {error}") from error
    marks.check(path)
    if not found:
        raise LeaklabError(f"the timing file {path} holds no timings; it needs {_COLUMNS}")
    timings: defaultdict[str, dict[int, Times]] = defaultdict(dict)
    for (variant, size), counts in found.items():
        timings[variant][size] = Times.of(
            np.array(list(counts)), np.array(list(counts.values()), float)
        )
    return dict(timings)


def _word(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lower())


def _heading(cells: list[str]) -> list[str]:
    names = ["time" if name in _TIME else name for name in map(_word, cells)]
    if any(names.count(name) != 1 for name in ("modulus_bits", "variant", "time")):
        raise ValueError(f"the heading must name, once each, {_COLUMNS}")
    if names.count("count") > 1:
        raise ValueError("the heading names `count` twice")
    return names


def _variant(cell: str) -> str:
    if (variant := _word(cell).replace("_", "-")) not in (CONSTANT, BLINDED):
        raise ValueError(f"the variant must be {CONSTANT} or {BLINDED}, not {cell[:40]!r}")
    return variant


def _number(name: str, cell: str, delimiter: str) -> float:
    """Where commas part the cells, a comma in a number groups thousands. Elsewhere either mark
    may be the decimal one."""
    text = re.sub(r"(?<=\d)[\s'](?=\d{3}(?!\d))", "", cell.strip())
    for group in "," if delimiter == "," else ",.":
        decimal = re.escape(",.".replace(group, ""))
        if re.fullmatch(rf"[1-9]\d{{0,2}}({re.escape(group)}\d{{3}})+({decimal}\d+)?", text):
            text = text.replace(group, "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 < value <= _LARGEST:
        raise ValueError(f"`{name}` must be a positive number, not {cell[:40]!r}")
    return value
