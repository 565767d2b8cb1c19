"""From findings, one for each instruction, to the few statements that someone has to look at."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.finding import Finding
from leaklab._findings.sources import Sources
from leaklab._gate.record import Judged
from leaklab._target.firmware import Frame

#: Worst first.
TAGS = ("leak", "new", "grown", "minor", "known", "declassified")


def tag(judged: Judged) -> str:
    if judged.path.declassified:
        return "declassified"
    return "minor" if judged.is_minor else judged.status


def stack(judged: Judged) -> tuple[Frame, ...]:
    """The leaking line, then its callers."""
    finding = judged.finding
    return Frame(finding.function, finding.file, finding.line), *judged.path.callers


def _severity(judged: Judged) -> tuple[Any, ...]:
    """Least for the worst. Timing needs no probe, so it comes before power."""
    finding, path = judged.finding, judged.path
    return (
        TAGS.index(tag(judged)),
        not judged.unreviewed,
        finding.kind == "power",
        bool(finding.output),
        path.forced,
        finding.kind != "power" and not path.witness,
        path.order or 1,
        -abs(path.t or 0),
        -(path.bits or 0),
        finding.address,
    )


@dataclass(frozen=True, eq=False)
class Statement:
    """All that leaks at one line of the user's code, or in the library routines that it calls."""

    place: Frame
    judged: Sequence[Judged]
    """Worst first."""

    @property
    def worst(self) -> Judged:
        return self.judged[0]

    @property
    def tag(self) -> str:
        return tag(self.worst)

    @property
    def fails(self) -> bool:
        return self.worst.fails

    @functools.cached_property
    def findings(self) -> list[list[Judged]]:
        """The paths of each finding."""
        paths = defaultdict(list)
        for each in self.judged:
            paths[id(each.finding)].append(each)
        return list(paths.values())

    @property
    def bits(self) -> float | None:
        """The most among the findings that share its tag."""
        alike = (each.path.bits for each in self.judged if tag(each) == self.tag)
        return max((bits for bits in alike if bits is not None), default=None)

    def to_json(self, sources: Sources) -> dict[str, Any]:
        place, finding = self.place, self.worst.finding
        return {
            "status": self.tag,
            "function": place.function,
            "file": place.file and sources.shown(place.file),
            "line": place.line,
            "cause": finding.cause,
            "remedy": finding.remedy,
            "bits": self.bits,
            "addresses": list(dict.fromkeys(each.finding.address for each in self.judged)),
        }


@dataclass(frozen=True)
class Function:
    name: str
    statements: Sequence[Statement]
    """Worst first."""

    @property
    def findings(self) -> int:
        return count_findings(self.statements)


def count_findings(statements: Iterable[Statement]) -> int:
    return len({id(each.finding) for statement in statements for each in statement.judged})


def _place(judged: Judged, sources: Sources) -> Frame:
    """The user's innermost frame; for a reviewed leak on a new path, from the new call outward."""
    frames = stack(judged)[0 if judged.new_call is None else judged.new_call + 1 :]
    own = [frame for frame in frames if sources.is_own(frame.file)]
    return next((frame for frame in own if frame.line), (own or frames)[0])


def statements(judged: Iterable[Judged], sources: Sources) -> list[Statement]:
    """Worst first. Without debug data there are no lines, and a function's findings of one cause
    stand together."""
    groups: dict[Hashable, tuple[Frame, list[Judged]]] = {}
    for each in sorted(judged, key=_severity):
        place = _place(each, sources)
        key = (place.file, place.line) if place.line else (place.function, each.finding.cause)
        groups.setdefault(key, (place, []))[1].append(each)
    return [Statement(*group) for group in groups.values()]


def functions(ranked: Sequence[Statement]) -> list[Function]:
    groups = defaultdict(list)
    for statement in ranked:
        groups[statement.place.function].append(statement)
    return [Function(*group) for group in groups.items()]


def unjudged(result: AssessmentRecord) -> list[Judged]:
    """The findings of an assessment, which has no baseline."""

    def of(finding: Finding) -> list[Judged]:
        return [Judged(finding, p, "known" if p.declassified else "leak") for p in finding.paths]

    return [each for finding in result.findings for each in of(finding)]
