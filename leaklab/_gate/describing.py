"""Describes findings as a baseline does: by what stays the same when other code changes."""

from __future__ import annotations

import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

from leaklab._findings.finding import CallPath, Finding, Gap
from leaklab._findings.listing import Listings
from leaklab._gate.baseline import MOST_GAPS, Entry, Route
from leaklab._target.firmware import Frame

#: Instructions whose last operand is, or may be, an address.
_HOLDS_ADDRESS = re.compile(
    r"(b(l|eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?|cbn?z|adr|movw|movt)(\.w)? "
)
_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?(?:\*/|\Z)|@ [^\n]*', re.DOTALL)
#: What a compiler adds to a function of its own accord, such as a spill, is one statement.
_NO_LINE = "(no line)"
_LONGEST_TEXT = 200
_LINES_OF_A_CALL = 12


@dataclass(frozen=True, eq=False)
class Sighting:
    """A finding on one of its paths."""

    finding: Finding
    path: CallPath

    @property
    def statement(self) -> Hashable:
        finding = self.finding
        return finding.kind, finding.function, finding.file, finding.line

    @property
    def instruction(self) -> Hashable:
        return self.finding.kind, self.finding.address

    @property
    def route(self) -> Hashable:
        """An unrolled loop makes several calls of one line. Without lines, addresses must do."""
        callers = self.path.callers
        return callers, () if all(frame.line for frame in callers) else self.path.calls


def grouped(
    sightings: Iterable[Sighting], key: Callable[[Sighting], Hashable]
) -> list[list[Sighting]]:
    groups = defaultdict(list)
    for sighting in sightings:
        groups[key(sighting)].append(sighting)
    return list(groups.values())


def ranked_gaps(
    sightings: Iterable[Sighting], counts: Callable[[Gap], bool]
) -> dict[str, list[tuple[Gap, Sighting]]]:
    """By component, each sighting's largest gap among those that count, largest first."""
    ranked = defaultdict(list)
    for sighting in sightings:
        gaps = sorted(filter(counts, sighting.path.gaps), key=lambda gap: gap.size)
        for gap in {gap.component: gap for gap in gaps}.values():
            ranked[gap.component].append((gap, sighting))
    return {name: sorted(own, key=lambda pair: -pair[0].size) for name, own in ranked.items()}


def plain(function: str) -> str:
    """Without the suffix of a compiler's clone."""
    return re.sub(r"(\.(constprop|isra|part|cold|lto_priv|llvm)(\.\d+)?)+$", "", function)


def uncommented(text: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or " ", text)


def _steady(instruction: str) -> str:
    """Without the numbers that change when code or data moves."""
    if _HOLDS_ADDRESS.match(instruction) or re.search(r"\bpc, #", instruction):
        instruction = re.sub(r"#-?\w+(?=\]?$)", "#_", instruction)
    return instruction.replace(".w ", " ")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} ... {_digest(text)}"


def _calls_in(text: str, callee: str) -> list[str]:
    """Each `callee(...)` that starts in the first line of `text`."""
    name = re.escape(re.split(r"[<(]", callee)[0].rpartition("::")[2])
    calls = []
    for start in re.finditer(rf"\b{name}\s*\(", text.partition("\n")[0]) if name else ():
        depth = 0
        for bracket in re.finditer(r"[()]", text[start.start() :]):
            if not (depth := depth + (1 if bracket[0] == "(" else -1)):
                calls.append(text[start.start() :][: bracket.end()])
                break
    return list(dict.fromkeys(calls))


class Describer:
    def __init__(self, listings: Listings) -> None:
        self._listings = listings
        self._caller = functools.cache(self._describe_caller)

    def source(self, finding: Finding) -> str:
        sources = self._listings.sources
        if not finding.line and sources.lines(finding.file):
            return _NO_LINE
        return _short(uncommented(sources.line(finding.file, finding.line)))

    def at_its_test(self, sighting: Sighting) -> Sighting:
        """A compiler may merge an inlined function's branch with its caller's return, and give
        it the caller's line. Such a conditional return is placed at its comparison instead."""
        finding = sighting.finding
        if finding.kind != "branch" or not finding.instruction.startswith(("bx", "pop")):
            return sighting
        if (address := self._listings.comparison_before(finding.address)) is None:
            return sighting
        own, *inlined_in = self._listings.firmware.locate([address])[address]
        if len(inlined_in) <= len(finding.inlined_in):
            return sighting
        callers = (*inlined_in, *sighting.path.callers[len(finding.inlined_in) :])
        moved = replace(finding, **vars(own), inlined_in=tuple(inlined_in))
        return Sighting(moved, replace(sighting.path, callers=callers))

    def _named(self, finding: Finding, **more: object) -> Entry:
        file = PureWindowsPath(finding.file or "").name
        fields = {"function": plain(finding.function), "file": file, "source": self.source(finding)}
        return Entry.model_validate({"kind": finding.kind, **fields, **more})

    def statement(self, group: Sequence[Sighting]) -> Entry:
        code = sorted({_steady(each.finding.instruction) for each in group})
        return self._named(group[0].finding, code=_digest("\n".join(code)))

    def instruction(self, finding: Finding) -> Entry:
        symbol = self._listings.firmware.enclosing(finding.address)
        return self._named(
            finding,
            instruction=_steady(finding.instruction),
            after=_steady(self._listings.before(finding.address)),
            offset=finding.address - (symbol.code_address if symbol else 0),
        )

    def callers(self, sighting: Sighting) -> list[str]:
        frames = sighting.path.callers
        callees = (sighting.finding.function, *(frame.function for frame in frames))
        return list(map(self._caller, frames, callees))

    def _describe_caller(self, frame: Frame, callee: str) -> str:
        """By the call alone, if the line spells it out, so that the rest of the line may change."""
        first = (frame.line or 0) - 1
        lines = self._listings.sources.lines(frame.file) if frame.line else []
        text = uncommented("\n".join(lines[first : first + _LINES_OF_A_CALL]))
        call = _short(", ".join(_calls_in(text, plain(callee))) or text.partition("\n")[0])
        return plain(frame.function) + f": {call}" * bool(call)

    def route(self, group: Sequence[Sighting]) -> Route:
        """Of sightings that have the same callers."""
        paths = [each.path for each in group]
        gaps = {
            component: [float(f"{gap.size:.2g}") for gap, _ in own[:MOST_GAPS]]
            for component, own in sorted(ranked_gaps(group, lambda _: True).items())
        }
        is_timing = group[0].finding.kind != "power"
        return Route(
            callers=self.callers(group[0]),
            depth=max(len(path.calls) for path in paths),
            instructions=len(group),
            visits=sum(path.visits for path in paths),
            order=min((gap.order for path in paths for gap in path.gaps), default=1),
            gaps=gaps,
            secrets=sorted({name for path in paths for name in path.secrets if is_timing}),
            forced=all(path.forced for path in paths),
        )

    def entries(self, sightings: Iterable[Sighting]) -> list[tuple[Entry, list[Sighting]]]:
        """One for each statement, or for each instruction where there is no source."""
        entries = []
        for group in grouped(
            sightings,
            lambda each: each.statement if self.source(each.finding) else each.instruction,
        ):
            first = group[0].finding
            entry = self.statement(group) if self.source(first) else self.instruction(first)
            routes = [self.route(part) for part in grouped(group, lambda each: each.route)]
            entries.append((entry.model_copy(update={"paths": routes}), group))
        return entries
