"""Source and disassembly around a finding."""

from __future__ import annotations

import bisect
import functools
import re
from typing import NamedTuple

from leaklab._findings.finding import Finding, Place
from leaklab._findings.sources import Sources
from leaklab._target.firmware import Firmware, Frame

_CONTEXT = 2
_IT_REACH = 6
#: No function is so long that decoding it from its start for each finding would be felt.
_FARTHEST_START = 1 << 14
#: Only generated code has longer lines.
_LONGEST_LINE = 2000


class Line(NamedTuple):
    label: str
    text: str
    mark: str
    """`>` for the finding, `^` for an instruction that it meets, else empty."""


class Listings:
    def __init__(self, firmware: Firmware, sources: Sources) -> None:
        self.firmware, self.sources = firmware, sources
        self.instruction = functools.cache(firmware.disassemble)
        self._walked: dict[int, list[int]] = {}

    def __reduce__(self) -> tuple[type[Listings], tuple[Firmware, Sources]]:
        """A result may cross to another process, which a cache cannot."""
        return Listings, (self.firmware, self.sources)

    def source(
        self, place: Finding | Place | Frame, met: tuple[Place, ...] = (), mark: str = ">"
    ) -> list[Line]:
        """The lines around `place`, and those of what it meets in the same file."""
        lines = self.sources.lines(place.file)
        if not place.line or place.line > len(lines):
            return []
        others = [each.line for each in met if each.file == place.file and each.line]
        marks = dict.fromkeys(others, "^") | {place.line: mark}
        shown = {*range(place.line - _CONTEXT, place.line + _CONTEXT + 1), *others}
        return [
            Line(str(n), lines[n - 1].expandtabs(4)[:_LONGEST_LINE], marks.get(n, ""))
            for n in sorted(shown)
            if 1 <= n <= len(lines)
        ]

    def text_at(self, place: Finding | Place | Frame) -> str:
        """The source line without its indent, if it can be had."""
        return " ".join(self.sources.line(place.file, place.line).split())[:_LONGEST_LINE]

    def before(self, address: int) -> str:
        """The instruction before this one in its function, if any."""
        return next(map(self.instruction, self._preceding(address)[-1:]), "")

    def comparison_before(self, address: int) -> int | None:
        """For an instruction in an IT block: the one shortly before that set its flags."""
        is_conditional = False
        for earlier in reversed(self._preceding(address, _IT_REACH)):
            mnemonic = self.instruction(earlier).partition(" ")[0].removesuffix(".w")
            if is_conditional and mnemonic in ("cmp", "cmn", "tst", "teq"):
                return earlier
            is_conditional = is_conditional or bool(re.fullmatch("it[te]*", mnemonic))
        return None

    def code(self, finding: Finding) -> list[Line]:
        met = {place.address for place in finding.others}
        before = self._preceding(finding.address)
        after = finding.address + self._size(finding.address)
        shown = sorted(
            {*before, *met, finding.address, *([after] if self.firmware.read(after, 2) else [])}
        )
        marks = dict.fromkeys(met, "^") | {finding.address: ">"}
        return [Line(f"{a:08x}", self.instruction(a), marks.get(a, "")) for a in shown]

    def _size(self, address: int) -> int:
        return 4 if int.from_bytes(self.firmware.read(address, 2), "little") >= 0xE800 else 2

    def _preceding(self, address: int, count: int = _CONTEXT) -> list[int]:
        """The last few before it. Thumb cannot be read backwards, so this walks from the start."""
        function = self.firmware.enclosing(address)
        if not function or address - function.code_address >= _FARTHEST_START:
            return []
        walked = self._walked.setdefault(function.code_address, [function.code_address])
        while walked[-1] < address:
            walked.append(walked[-1] + self._size(walked[-1]))
        place = bisect.bisect_left(walked, address)
        return walked[max(place - count, 0) : place] if walked[place] == address else []
