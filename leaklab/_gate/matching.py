"""Recognises a reviewed finding after the code around it has moved."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from pathlib import PurePath

from leaklab._findings.finding import Finding
from leaklab._findings.listing import Listings
from leaklab._gate.baseline import Entry
from leaklab._target.firmware import Firmware

#: A leak has grown when a gap is this many times the reviewed one, beyond its own error.
_GAP_GROWTH = 1.25
_VISITS_GROWTH = 1.5
#: Instructions whose last operand is, or may be, an address.
_HOLDS_ADDRESS = re.compile(
    r"(b(l|eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?|cbn?z|adr|movw|movt)(\.w)? "
)


def _steady(instruction: str) -> str:
    """Without the numbers that change when code or data moves."""
    if _HOLDS_ADDRESS.match(instruction) or re.search(r"\bpc, #", instruction):
        instruction = re.sub(r"#-?\w+(?=\]?$)", "#_", instruction)
    return instruction.replace(".w ", " ")


def _plain(function: str) -> str:
    """Without the suffix of a compiler's clone."""
    return re.sub(r"(\.(constprop|isra|part|cold|lto_priv|llvm)(\.\d+)?)+$", "", function)


def describe(finding: Finding, firmware: Firmware, listings: Listings) -> Entry:
    symbol = firmware.enclosing(finding.address)
    gaps = zip(finding.components, finding.gaps, strict=True)
    return Entry(
        kind=finding.kind,
        function=_plain(finding.function),
        inlined_in=[_plain(frame.function) for frame in finding.inlined_in],
        file=PurePath(finding.file or "").name,
        source=listings.line(finding),
        instruction=_steady(finding.instruction),
        after=_steady(listings.before(finding.address)),
        offset=finding.address - (symbol.code_address if symbol else 0),
        order=finding.order or 0,
        gaps={component: float(f"{gap:.3g}") for component, gap in gaps},
        visits=finding.visits,
    )


def _mnemonic(entry: Entry) -> str:
    return entry.instruction.partition(" ")[0].removesuffix("s")


#: From the surest sign of being the same finding to the weakest. None means no opinion.
_LIKENESS: list[Callable[[Entry], Hashable]] = [
    lambda e: (e.instruction, e.source, e.after, e.offset),
    lambda e: (e.instruction, e.source, e.after),
    lambda e: (e.instruction, e.source),
    # The compiler chose other registers.
    lambda e: (_mnemonic(e), e.source) if e.source else None,
    # The line was reworded, or its source cannot be read here.
    lambda e: (e.instruction, e.after),
    lambda e: (e.instruction, e.offset),
]


def match(found: Sequence[Entry], reviewed: Sequence[Entry]) -> list[int | None]:
    """For each finding its place in `reviewed`, if it has one. No place is given twice."""
    places: list[int | None] = [None] * len(found)
    for likeness in _LIKENESS:
        taken, free = set(places), defaultdict(list)
        for place, entry in enumerate(reviewed):
            if place not in taken and likeness(entry) is not None:
                free[entry.kind, entry.function, *entry.inlined_in, likeness(entry)].append(place)
        for index, entry in enumerate(found):
            candidates = free[entry.kind, entry.function, *entry.inlined_in, likeness(entry)]
            if places[index] is None and candidates:
                places[index] = candidates.pop(0)
    return places


def growth(now: Entry, t: float | None, before: Entry) -> list[str]:
    """The ways in which a finding is worse than it was."""
    slack = 3 / abs(t) if t else 0
    ways = [f"it now leaks in {name} too" for name in now.gaps if name not in before.gaps]
    ways += [
        f"the gap in {name} went from {before.gaps[name]:g} to {gap:g}"
        for name, gap in now.gaps.items()
        if name in before.gaps
        and now.order == 1
        and gap - slack * max(now.gaps.values()) > _GAP_GROWTH * before.gaps[name]
    ]
    if now.order < before.order:
        ways.append(f"it now leaks at order {now.order}")
    if now.visits > _VISITS_GROWTH * before.visits:
        ways.append(f"it leaks on {now.visits:,} visits instead of {before.visits:,}")
    return ways
