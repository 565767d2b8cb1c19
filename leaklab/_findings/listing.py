"""Source and disassembly around a finding."""

from __future__ import annotations

import bisect
import functools
import importlib.resources
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from leaklab._findings.finding import Finding
from leaklab._support.files import read_text
from leaklab._target.firmware import Firmware
from leaklab.errors import LeaklabError

_SOURCE_SUFFIXES = {".c", ".h", ".s", ".inc", ".asm", ".cc", ".cpp", ".hpp", ".rs", ".zig"}
_CONTEXT = 2
#: No function is so long that decoding it from its start for each finding would be felt.
_FARTHEST_START = 1 << 14


class Line(NamedTuple):
    label: str
    text: str
    mark: str
    """`>` for the finding, `^` for an instruction that it meets, else empty."""


def short_path(file: str) -> str:
    """Relative to the working folder if it lies below it."""
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else file


class Listings:
    """Paths come from the ELF, which is untrusted. So only source files are read, and only below
    the working folder, the manifest's folder and the bundled targets."""

    def __init__(self, firmware: Firmware, manifest: Path) -> None:
        self._walked: dict[int, list[int]] = {}
        self._firmware = firmware
        bundled = Path(str(importlib.resources.files("leaklab._targets")))
        self._roots = [root.resolve() for root in (Path.cwd(), manifest.parent, bundled)]
        self._lines = functools.cache(self._read)

    def _read(self, file: str) -> Sequence[str]:
        path = Path(os.path.realpath(file))
        is_allowed = any(path.is_relative_to(root) for root in self._roots)
        try:
            if not (is_allowed and path.suffix.lower() in _SOURCE_SUFFIXES and path.is_file()):
                return []
            return read_text(path, "source file").replace("\r\n", "\n").split("\n")
        except (LeaklabError, OSError):
            return []

    def source(self, finding: Finding) -> list[Line]:
        if not finding.file or not finding.line:
            return []
        lines = self._lines(finding.file)
        shown = range(max(finding.line - _CONTEXT, 1), min(finding.line + _CONTEXT, len(lines)) + 1)
        return [
            Line(str(n), lines[n - 1].expandtabs(4)[:200], ">" * (n == finding.line)) for n in shown
        ]

    def line(self, finding: Finding) -> str:
        """The text of the finding's source line, if it can be had."""
        return self.text_at(finding.file, finding.line)

    def text_at(self, file: str | None, line: int | None) -> str:
        lines = self._lines(file) if file and line else []
        return " ".join(lines[line - 1].split())[:200] if line and line <= len(lines) else ""

    def before(self, address: int) -> str:
        """The instruction before this one in its function, if any."""
        return next(map(self._firmware.disassemble, self._preceding(address)[-1:]), "")

    def code(self, finding: Finding) -> list[Line]:
        met = {place.address for place in finding.others}
        before = self._preceding(finding.address)
        after = finding.address + self._size(finding.address)
        shown = sorted(
            {*before, *met, finding.address, *([after] if self._firmware.read(after, 2) else [])}
        )
        marks = dict.fromkeys(met, "^") | {finding.address: ">"}
        return [Line(f"{a:08x}", self._firmware.disassemble(a), marks.get(a, "")) for a in shown]

    def _size(self, address: int) -> int:
        return 4 if int.from_bytes(self._firmware.read(address, 2), "little") >= 0xE800 else 2

    def _preceding(self, address: int) -> list[int]:
        """The last few before it. Thumb cannot be read backwards, so this walks from the start."""
        function = self._firmware.enclosing(address)
        if not function or address - function.code_address >= _FARTHEST_START:
            return []
        walked = self._walked.setdefault(function.code_address, [function.code_address])
        while walked[-1] < address:
            walked.append(walked[-1] + self._size(walked[-1]))
        place = bisect.bisect_left(walked, address)
        return walked[max(place - _CONTEXT, 0) : place] if walked[place] == address else []
