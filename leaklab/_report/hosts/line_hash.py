"""The hash by which GitHub follows an alert's line from commit to commit.

Its upload action computes the same for results without one, and warns of any other value.
"""

from __future__ import annotations

import functools
import re
import struct
from collections import Counter

_WINDOW, _BASE = 100, 37


class LineHashes:
    """Of the first 100 UTF-16 units from each line's start, blanks left out, with the number of
    lines so far that start alike."""

    def __init__(self, content: str) -> None:
        bare = re.sub("[ \t]", "", re.sub("\r\n?", "\n", content)) + "\uffff"
        starts = [0, *(found.end() for found in re.finditer("\n", bare))]
        seen: Counter[str] = Counter()
        self._lines = []
        for start in starts:
            seen[window := bare[start : start + _WINDOW]] += 1
            self._lines.append((window, seen[window]))

    def of(self, line: int) -> str | None:
        if line > len(self._lines):
            return None
        window, copies = self._lines[line - 1]
        units = struct.unpack_from(f"<{_WINDOW}H", window.ljust(_WINDOW, "\0").encode("utf-16-le"))
        value = functools.reduce(lambda total, unit: (total * _BASE + unit) % 2**64, units, 0)
        return f"{value:x}:{copies}"
