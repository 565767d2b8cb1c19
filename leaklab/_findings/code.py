"""Code as a manifest names it: a function, a line or a range of labels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from leaklab._support.files import suggest
from leaklab._target.firmware import Firmware, Frame
from leaklab.errors import LeaklabError


@dataclass(frozen=True)
class Code:
    """A function goes by name, since it may be inlined."""

    function: str | None = None
    file: tuple[str, ...] = ()
    """The last parts of its path."""
    line: int | None = None
    span: range | None = None

    def holds(self, address: int, frames: Sequence[Frame]) -> bool:
        """Whether it is the instruction's address, or any of these frames of it."""
        if self.span is not None:
            return address in self.span
        return any(map(self._is, frames))

    def is_in(self, frame: Frame) -> bool:
        return not self.file or _parts(frame.file or "")[-len(self.file) :] == self.file

    def _is(self, frame: Frame) -> bool:
        if self.line:
            return frame.line == self.line and self.is_in(frame)
        names = (frame.function, frame.function.partition(".")[0])
        return self.function in names and self.is_in(frame)


def _parts(path: str) -> tuple[str, ...]:
    return PurePath(path.replace("\\", "/")).parts


def all_code(firmware: Firmware) -> dict[int, tuple[Frame, ...]]:
    """The frames of every halfword that lies in a function, or in any segment if none is known."""
    spans = [(f.code_address, f.size) for f in firmware.functions if f.size]
    if len(spans) < len(firmware.functions) or not spans:
        spans = [(segment.address, len(segment.content)) for segment in firmware.segments]
    return firmware.locate(a for start, size in spans for a in range(start, start + size, 2))


def code_named(name: str, firmware: Firmware, key: str) -> Code:
    """Resolve `function`, `file:function`, `file:line` or `start..end`."""
    place = re.fullmatch(r"\s*(.+\.\w+)\s*:\s*([^:]\S*)\s*", name)
    start, dots, end = name.partition("..")
    if dots and not place:
        span = range(
            firmware.code_address(start, key), firmware.code_address(end, key, may_end=True)
        )
        if not span:
            raise LeaklabError(f"`{key}` names {name!r}, which ends before it starts")
        return Code(span=span)
    functions = [s for s in firmware.named(name) if firmware.enclosing(s.code_address) == s]
    if functions and not place:
        # Findings carry a C++ or Rust name as its source spells it.
        return Code(functions[0].shown if functions[0].shown != functions[0].name else name)
    code = Code(name)
    if place:
        file = tuple(part for part in _parts(place[1]) if part != "..")
        code = Code(None, file, int(place[2])) if place[2].isdecimal() else Code(place[2], file)
    frames = {frame for each in all_code(firmware).values() for frame in each}
    if not any(map(code.is_in, frames)):
        files = {PurePath(frame.file).name for frame in frames if frame.file}
        hint = suggest(code.file[-1], files) if files else "; build it with -g"
        raise LeaklabError(f"`{key}` names {name!r}, but {firmware.path} has no such file{hint}")
    # A line may have code in one build and none in the next.
    if not code.line and not code.holds(0, list(frames)):
        raise LeaklabError(
            f"`{key}` names {name!r}, which is no function of {firmware.path}; for a line write "
            f"file:line, and for labels or addresses start..end"
            + suggest(name, {frame.function for frame in frames})
        )
    return code
