"""Which code the manifest declassifies, and why."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leaklab._findings.grid import Grid
from leaklab._support.files import suggest
from leaklab._target.firmware import Firmware
from leaklab._target.target import Target
from leaklab.errors import LeaklabError

NONE = -1


@dataclass(frozen=True)
class _Excuse:
    name: str
    reason: str
    callees: bool
    span: range | None
    """For a range of labels; a function goes by name, since it may be inlined."""


class Excuses:
    def __init__(self, target: Target | None) -> None:
        """Stored traces have no target, and so no excuses."""
        self._excuses = []
        if target:
            self._firmware = target.firmware
            self._excuses = [
                _Excuse(name, entry.reason, entry.callees, _span(name, self._firmware))
                for name, entry in target.manifest.declassify.items()
            ]

    def reason(self, index: int) -> str | None:
        return None if index == NONE else self._excuses[index].reason

    def of(self, address: int, callers: Sequence[int]) -> int:
        """The index of what excuses an instruction reached through these calls."""
        for index, excuse in enumerate(self._excuses):
            places = [address, *callers] if excuse.callees else [address]
            if any(self._covers(excuse, place) for place in places):
                return index
        return NONE

    def of_grid(self, grid: Grid) -> NDArray[np.int64]:
        if not self._excuses:
            return np.full(len(grid.addresses), NONE)
        addresses = np.unique(grid.addresses)
        where = np.searchsorted(addresses, grid.addresses)
        self._firmware.locate(addresses.tolist())
        own = np.array([self.of(address, ()) for address in addresses.tolist()])[where]
        inherited = np.array([self._inherited(path) for path in grid.call_paths])[grid.call_path]
        return np.where(own == NONE, inherited, own)

    def _inherited(self, callers: Sequence[int]) -> int:
        for index, excuse in enumerate(self._excuses):
            if excuse.callees and any(self._covers(excuse, place) for place in callers):
                return index
        return NONE

    def _covers(self, excuse: _Excuse, address: int) -> bool:
        if excuse.span is not None:
            return address in excuse.span
        frames = self._firmware.locate([address])[address]
        return any(excuse.name in (f.function, f.function.partition(".")[0]) for f in frames)


def _span(name: str, firmware: Firmware) -> range | None:
    start, dots, end = name.partition("..")
    if dots:
        first = firmware.code_address(start, "declassify")
        span = range(first, firmware.code_address(end, "declassify", may_end=True))
        if not span:
            raise LeaklabError(f"`declassify` names {name!r}, which ends before it starts")
        return span
    code = (segment for segment in firmware.segments if segment.content)
    symbols = firmware.named(name)
    if any(firmware.enclosing(symbol.code_address) == symbol for symbol in symbols):
        return None
    everywhere = (a for s in code for a in range(s.address, s.address + len(s.content), 2))
    functions = {f.function for frames in firmware.locate(everywhere).values() for f in frames}
    if name not in functions:
        raise LeaklabError(
            f"`declassify` names {name!r}, which is no function of {firmware.path}; for labels or "
            f"addresses write start..end{suggest(name, functions)}"
        )
    return None
