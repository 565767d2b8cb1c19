"""What the gate concludes, for each path of a finding, each build and the whole."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.finding import CallPath, Finding, Gap, sizes, statistic
from leaklab._findings.listing import Listings
from leaklab._findings.verdict import Verdict
from leaklab._gate.baseline import Entry, Key, Reviewed

#: `leak` is for an assessment, which has no baseline.
Status = Literal["leak", "new", "grown", "known", "fixed"]
_WORST_FIRST = ("new", "grown", "known")


@dataclass(frozen=True)
class Judged:
    """A finding on one of its paths, beside the baseline."""

    finding: Finding
    path: CallPath
    status: Status
    reason: str = ""
    """The baseline's."""
    growth: tuple[str, ...] = ()
    unreviewed: tuple[Gap, ...] = ()
    """What a known leak shows under tests that its review did not have."""
    new_call: int | None = None
    """For a reviewed leak on a new path: the first of `path.callers` that was not reviewed."""
    is_minor: bool = False
    """It is new or has grown, but is within the effect that the user allows."""

    @property
    def fails(self) -> bool:
        return self.status in ("leak", "new", "grown") and not self.is_minor

    def verdict_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "fails": self.fails,
            "reason": self.reason or None,
            "growth": self.growth,
            "unreviewed": sizes(self.unreviewed),
        }


@dataclass(frozen=True)
class Absent:
    """An entry of the baseline, with those of its paths on which nothing was found."""

    entry: Entry
    status: Status
    """A run that could have missed a leak cannot call it fixed."""

    def to_json(self) -> dict[str, Any]:
        entry = self.entry
        return {
            "status": self.status,
            "fails": False,
            "kind": entry.kind,
            "address": None,
            "instruction": entry.instruction or None,
            "function": entry.function,
            "file": entry.file or None,
            "line": None,
            "source": entry.source or None,
            "components": sorted({name for route in entry.paths for name in route.gaps}),
            **statistic("t", None, "undefined: it was not found"),
            "reviewed_callers": [route.callers for route in entry.paths],
            "reason": entry.reason or None,
            "growth": [],
        }


@dataclass(frozen=True)
class CheckedBuild:
    """One target in one build."""

    key: Key
    assessment: AssessmentRecord
    listings: Listings = field(repr=False)
    judged: list[Judged] = field(repr=False)
    absent: list[Absent] = field(repr=False)
    before: Reviewed | None = field(repr=False)
    notes: list[str]
    """How the baseline was applied, where that is not as usual."""

    @property
    def title(self) -> str:
        return f"{self.assessment.origin['target']} ({self.key.build})"

    @property
    def passed(self) -> bool:
        return not self.assessment.reasons and not any(each.fails for each in self.judged)

    def by_finding(self) -> list[tuple[Judged, list[Judged]]]:
        """For each finding its worst path, and all its paths. Those that fail come first."""
        paths: dict[int, list[Judged]] = {}
        for each in self.judged:
            paths.setdefault(id(each.finding), []).append(each)

        def rank(each: Judged) -> tuple[bool, int, bool]:
            return not each.fails, _WORST_FIRST.index(each.status), bool(each.path.declassified)

        worst = [(min(own, key=rank), own) for own in paths.values()]
        return sorted(worst, key=lambda pair: rank(pair[0]))

    def costs(self) -> dict[str, dict[str, float | None]]:
        return {
            name: {
                "now": round(getattr(self.assessment, name), 1),
                "before": getattr(self.before, name, None) or None,
            }
            for name in ("instructions", "cycles")
        }

    def findings_json(self) -> list[dict[str, Any]]:
        rows = []
        for worst, own in self.by_finding():
            content = worst.finding.to_json()
            verdicts = {id(each.path): each.verdict_json() for each in own}
            for path, written in zip(worst.finding.paths, content["paths"], strict=True):
                written |= verdicts[id(path)]
            rows.append(worst.verdict_json() | content)
        where = {"target": self.assessment.origin["target"], "build": self.key.build}
        return [row | where for row in (*rows, *map(Absent.to_json, self.absent))]

    def to_json(self) -> dict[str, Any]:
        content = self.assessment.to_json()
        del content["findings"], content["format_version"]
        own = {"build": self.key.build, "passed": self.passed, "cost": self.costs()}
        return content | own | {"baseline_notes": self.notes}


@dataclass(frozen=True)
class GateRecord:
    runs: list[CheckedBuild]

    @property
    def passed(self) -> bool:
        """Whether every run was conclusive, and found no leak that is new or has grown."""
        return all(run.passed for run in self.runs)

    @property
    def verdict(self) -> Verdict:
        """`leak` also when every leak is known, and the gate passes."""
        if not any(each.fails for run in self.runs for each in run.judged) and not self.passed:
            return "inconclusive"
        return "clean" if all(run.assessment.verdict == "clean" for run in self.runs) else "leak"

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "verdict": self.verdict,
            "passed": self.passed,
            "findings": [row for run in self.runs for row in run.findings_json()],
            "runs": [run.to_json() for run in self.runs],
        }
