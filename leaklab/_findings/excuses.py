"""Which findings the manifest excuses, and why."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leaklab._findings.code import Code, code_named
from leaklab._findings.finding import Finding, Kind
from leaklab._findings.grid import Grid
from leaklab._target.excusing import Declassified
from leaklab._target.firmware import Frame
from leaklab._target.target import Target

NONE = -1
_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Excuse:
    """Something that a result takes on trust."""

    what: str
    reason: str
    used: bool
    """Whether it excused a finding, or came into force."""


@dataclass(frozen=True)
class _Rule:
    name: str
    entry: Declassified
    code: Code
    caller: Code | None

    def is_for(self, kind: Kind) -> bool:
        return not self.entry.kind or kind in self.entry.kind

    def at(self, address: int, frames: Sequence[Frame]) -> tuple[bool, bool]:
        """Whether an instruction lies in the excused code, and whether in the required caller."""
        own = frames if self.entry.callees else frames[:1]
        return self.code.holds(address, own), not self.caller or self.caller.holds(
            address, frames[1:]
        )

    def along(self, calls: dict[int, tuple[Frame, ...]]) -> tuple[bool, bool]:
        """The same two, for anything that these calls lead to."""
        inside = self.entry.callees and any(self.code.holds(*call) for call in calls.items())
        return inside, any(self.caller.holds(*call) for call in calls.items() if self.caller)

    def __str__(self) -> str:
        entry = self.entry
        kinds = f"{' and '.join(entry.kind)} findings in " * bool(entry.kind)
        caller = f", called from {entry.called_from}" * bool(entry.called_from)
        return kinds + self.name + " and all that it calls" * entry.callees + caller


class Excuses:
    """The excuses for code. Those for values are the timing check's."""

    def __init__(self, target: Target | None) -> None:
        self._rules: list[_Rule] = []
        if not target:
            return
        self._firmware = firmware = target.firmware
        for name, entries in target.manifest.declassify.items():
            for entry in (entry for entry in entries if not entry.public):
                caller = (
                    code_named(entry.called_from, firmware, "called_from")
                    if entry.called_from
                    else None
                )
                self._rules.append(
                    _Rule(name, entry, code_named(name, firmware, "declassify"), caller)
                )

    def reason(self, index: int) -> str | None:
        return None if index == NONE else self._rules[index].entry.reason

    def of(self, address: int, callers: Sequence[int], kind: Kind = "power") -> int:
        """The index of what excuses an instruction reached through these calls."""
        for index, rule in enumerate(self._rules):
            if rule.is_for(kind):
                here = rule.at(address, self._firmware.locate([address])[address])
                above = rule.along(self._firmware.locate(callers))
                if (here[0] or above[0]) and (here[1] or above[1]):
                    return index
        return NONE

    def of_grid(self, grid: Grid) -> NDArray[np.int16]:
        """Likewise for a power finding at each position."""
        excused = np.full(len(grid.addresses), NONE, np.int16)
        rules = [(index, rule) for index, rule in enumerate(self._rules) if rule.is_for("power")]
        if not rules or not len(excused):
            return excused
        pieces = [slice(at, at + _AT_ONCE) for at in range(0, len(excused), _AT_ONCE)]
        addresses = np.unique(np.concatenate([np.unique(grid.addresses[each]) for each in pieces]))
        frames = self._firmware.locate(addresses.tolist())
        self._firmware.locate(call for path in grid.call_paths for call in path)
        paths = [self._firmware.locate(path) for path in grid.call_paths]
        for index, rule in reversed(rules):
            here = np.array([rule.at(address, frames[address]) for address in addresses.tolist()])
            above = np.array([rule.along(calls) for calls in paths])
            for piece in pieces:
                where = np.searchsorted(addresses, grid.addresses[piece])
                excused[piece][(here[where] | above[grid.call_path[piece]]).all(axis=1)] = index
        return excused

    def listed(self, findings: Iterable[Finding]) -> list[Excuse]:
        used = {
            self.of(finding.address, calls, finding.kind)
            for finding in findings
            for calls in [path.calls for path in finding.paths if path.declassified]
            or [()] * bool(finding.declassified)
        }
        return [Excuse(str(r), r.entry.reason, i in used) for i, r in enumerate(self._rules)]
