"""Recognises a reviewed finding after the code around it has moved."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from leaklab._gate.baseline import Entry, Route
from leaklab._gate.describing import Describer, Sighting, grouped, plain, uncommented


@dataclass(frozen=True, eq=False)
class Accepted:
    """An entry of the baseline on one of its paths."""

    entry: Entry
    route: Route


@dataclass(frozen=True, eq=False)
class Found:
    """Sightings that one path of one entry would stand for."""

    sightings: list[Sighting]
    entry: Entry
    callers: list[str]


@functools.lru_cache(1 << 14)
def _bare(text: str) -> str:
    return "".join(uncommented(text).split())


def _mnemonic(entry: Entry) -> str:
    return entry.instruction.partition(" ")[0].removesuffix("s")


Likeness = Callable[[Entry], Hashable]
#: From the surest sign of being the same finding to the weakest. None means no opinion.
_OF_INSTRUCTIONS: list[Likeness] = [
    lambda e: (e.instruction, _bare(e.source), e.after, e.offset),
    lambda e: (e.instruction, _bare(e.source), e.after),
    lambda e: (e.instruction, _bare(e.source)),
    # The compiler chose other registers.
    lambda e: (_mnemonic(e), _bare(e.source)) if e.source else None,
    # The line was reworded, or its source cannot be read here.
    lambda e: (e.instruction, e.after),
    lambda e: (e.instruction, e.offset),
]
_OF_STATEMENTS: list[Likeness] = [
    lambda e: (_bare(e.source), e.code),
    lambda e: _bare(e.source) or None,
    lambda e: e.code or None,
]


def match(
    sightings: Sequence[Sighting], accepted: Sequence[Accepted], describer: Describer
) -> list[tuple[Found, Accepted]]:
    """No sighting, and no path of an entry, is in two pairs."""
    pairs: list[tuple[Found, Accepted]] = []
    for is_any, is_instruction in ((False, True), (False, False), (True, True), (True, False)):
        form = is_any, is_instruction
        offered = [
            a for a in accepted if (a.route.callers == "any", bool(a.entry.instruction)) == form
        ]
        if offered:
            taken = {each for found, _ in pairs for each in found.sightings}
            rest = [each for each in sightings if each not in taken]
            found = _found(rest, describer, is_any=is_any, is_instruction=is_instruction)
            pairs += _pair(found, offered, _OF_INSTRUCTIONS if is_instruction else _OF_STATEMENTS)
    return pairs


def _found(
    sightings: Sequence[Sighting], describer: Describer, *, is_any: bool, is_instruction: bool
) -> list[Found]:
    found = []
    for group in grouped(sightings, lambda s: s.instruction if is_instruction else s.statement):
        first = group[0].finding
        entry = describer.instruction(first) if is_instruction else describer.statement(group)
        if is_any:
            inlined_in = [plain(frame.function) for frame in first.inlined_in if is_instruction]
            found.append(Found(group, entry, inlined_in))
        else:
            parts = grouped(group, lambda each: each.route)
            found += [Found(part, entry, describer.callers(part[0])) for part in parts]
    return found


def _callers(accepted: Accepted) -> list[str]:
    callers = accepted.route.callers
    return accepted.entry.inlined_in if isinstance(callers, str) else callers


def _function(caller: str) -> str:
    return caller.partition(": ")[0]


def _agree(ours: list[str], theirs: list[str]) -> bool:
    """Where one side cannot read a caller's source, its name must do."""
    return all(
        _bare(a) == _bare(b) or a == _function(a) or b == _function(b)
        for a, b in zip(ours, theirs, strict=True)
    )


def _pair(
    found: Sequence[Found], offered: Sequence[Accepted], ladder: Sequence[Likeness]
) -> list[tuple[Found, Accepted]]:
    chosen: dict[Found, Accepted] = {}
    for part, likeness in ((part, each) for part in (_bare, _function) for each in ladder):
        taken, free = set(chosen.values()), defaultdict(list)
        for each in (each for each in offered if each not in taken):
            if (sign := likeness(each.entry)) is not None:
                entry = each.entry
                free[entry.kind, entry.function, sign, *map(part, _callers(each))].append(each)
        for one in (one for one in found if one not in chosen):
            entry = one.entry
            alike = free.get((entry.kind, entry.function, likeness(entry), *map(part, one.callers)))
            for each in alike or ():
                if alike and _agree(one.callers, _callers(each)):
                    chosen[one] = each
                    alike.remove(each)
                    break
    return list(chosen.items())


class Departures:
    """Tells, for a reviewed leak on a new path, which call is the new one."""

    def __init__(self, accepted: Sequence[Accepted], describer: Describer) -> None:
        self._describer = describer
        self._starts = {
            (*self._what(each.entry), *map(_bare, each.route.callers[:length]))
            for each in accepted
            if not isinstance(each.route.callers, str)
            for length in range(len(each.route.callers) + 1)
        }

    @staticmethod
    def _what(entry: Entry) -> tuple[str, ...]:
        return entry.kind, entry.function, _bare(entry.source) or entry.instruction

    def of(self, sighting: Sighting) -> int | None:
        """An index into its callers, or None if the leak itself is new."""
        if not self._starts:
            return None
        start = self._what(self._describer.instruction(sighting.finding))
        if start not in self._starts:
            return None
        for index, caller in enumerate(self._describer.callers(sighting)):
            if (start := (*start, _bare(caller))) not in self._starts:
                return index
        return None
