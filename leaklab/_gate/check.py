"""The gate: assess each target and build, and compare with the baseline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from leaklab._assessment.plan import Plan
from leaklab._assessment.record import AssessmentRecord
from leaklab._assessment.simulated import assess
from leaklab._findings.finding import Finding, statistic
from leaklab._findings.verdict import Verdict
from leaklab._gate import baseline as baselines
from leaklab._gate import matching
from leaklab._gate.baseline import Baseline, Entry, Key, Reviewed
from leaklab._simulation.setup import Setup
from leaklab._target.target import Target

Status = Literal["new", "grown", "known", "fixed"]


@dataclass(frozen=True)
class Judged:
    """A finding beside the baseline. A fixed one has only what the baseline says of it."""

    status: Status
    entry: Entry
    finding: Finding | None = None
    growth: tuple[str, ...] = ()
    place: int | None = None
    """Where the baseline has it."""

    @property
    def fails(self) -> bool:
        return self.status in ("new", "grown")

    def to_json(self) -> dict[str, Any]:
        entry = self.entry
        gone = {
            "kind": entry.kind,
            "address": None,
            "instruction": entry.instruction,
            "function": entry.function,
            "file": entry.file or None,
            "line": None,
            "components": list(entry.gaps),
            **statistic("t", None, "undefined: it was not found"),
        }
        own = self.finding.to_json() if self.finding else gone
        return {"status": self.status, **own, "reason": entry.reason or None, "growth": self.growth}


@dataclass(frozen=True)
class Run:
    """One target in one build."""

    key: Key
    assessment: AssessmentRecord
    findings: list[Judged]
    before: Reviewed | None

    @property
    def title(self) -> str:
        return f"{self.assessment.origin['target']} ({self.key.build})"

    @property
    def passed(self) -> bool:
        return not self.assessment.reasons and not any(each.fails for each in self.findings)

    def costs(self) -> dict[str, dict[str, float | None]]:
        return {
            name: {
                "now": round(getattr(self.assessment, name), 1),
                "before": getattr(self.before, name, None) or None,
            }
            for name in ("instructions", "cycles")
        }


@dataclass(frozen=True)
class GateRecord:
    runs: list[Run]

    @property
    def passed(self) -> bool:
        """Whether every run was conclusive, and found no leak that is new or has grown."""
        return all(run.passed for run in self.runs)

    @property
    def verdict(self) -> Verdict:
        """`leak` also when every leak is known, and the gate passes."""
        if not any(each.fails for run in self.runs for each in run.findings) and not self.passed:
            return "inconclusive"
        return "clean" if all(run.assessment.verdict == "clean" for run in self.runs) else "leak"

    def to_json(self) -> dict[str, Any]:
        def about(run: Run) -> dict[str, Any]:
            content = run.assessment.to_json()
            del content["findings"], content["format_version"]
            return {**content, "build": run.key.build, "passed": run.passed, "cost": run.costs()}

        findings = [
            {**each.to_json(), "target": run.assessment.origin["target"], "build": run.key.build}
            for run in self.runs
            for each in run.findings
        ]
        head = {"format_version": 1, "verdict": self.verdict, "passed": self.passed}
        return {**head, "findings": findings, "runs": list(map(about, self.runs))}


def judge(
    setups: Sequence[Setup], plan: Plan, path: Path | None, update: bool, window: str | None
) -> GateRecord:
    """`window` is one that the user gave, and `path` the baseline."""
    reviewed = baselines.read(path) if path and path.exists() else Baseline(format_version=1)
    keyed = {_key(setup, plan, path, window): setup for setup in setups}
    runs = [
        _run(key, assess(setup, plan), reviewed.find(key, _call(setup.target), keyed.keys()))
        for key, setup in keyed.items()
    ]
    if path and update:
        baselines.write(path, [_section(run) for run in runs])
    return GateRecord(runs)


def _key(setup: Setup, plan: Plan, baseline: Path | None, window: str | None) -> Key:
    target, model = setup.target, setup.model
    name = target.reference.spelled(baseline.resolve().parent if baseline else Path.cwd())
    test = (
        [Path(model.name).name, Path(model.coefficients or "").name] if plan.power else ["timing"]
    )
    test += [
        f"order {plan.order}" * (plan.order > 1),
        "bivariate" * plan.bivariate,
        "addresses" * plan.addresses,
        "masks off" * (not setup.masks),
        f"vary {plan.vary}" * bool(plan.vary),
        f"window {window}" * bool(window),
    ]
    build = " ".join(filter(None, (target.core, target.compiler, target.opt)))
    return Key(name=name, build=build, test=", ".join(filter(None, test)))


def _call(target: Target) -> str:
    return str(target.manifest.call)


def _run(key: Key, assessment: AssessmentRecord, before: Reviewed | None) -> Run:
    old = before.findings if before else []
    firmware, listings = assessment.simulated.firmware, assessment.listings()
    findings = sorted(assessment.findings, key=lambda finding: (finding.address, finding.kind))
    described = [(f, matching.describe(f, firmware, listings)) for f in findings]
    judged = [
        Judged("known", entry, finding) for finding, entry in described if finding.declassified
    ]
    open_ones = [(finding, entry) for finding, entry in described if not finding.declassified]
    places = matching.match([entry for _, entry in open_ones], old)
    for (finding, entry), place in zip(open_ones, places, strict=True):
        if place is None:
            judged.append(Judged("new", entry, finding))
            continue
        growth = tuple(matching.growth(entry, finding.t, old[place]))
        entry = entry.model_copy(update={"reason": old[place].reason})
        judged.append(Judged("grown" if growth else "known", entry, finding, growth, place))
    # A run that could have missed a leak cannot call it fixed.
    unseen: Status = "known" if assessment.reasons else "fixed"
    judged += [
        Judged(unseen, old[place], place=place)
        for place in sorted(set(range(len(old))) - set(places))
    ]
    return Run(key, assessment, sorted(judged, key=lambda each: not each.fails), before)


def _section(run: Run) -> tuple[Reviewed, list[int | None]]:
    kept = [
        each
        for each in run.findings
        if each.status != "fixed" and not (each.finding and each.finding.declassified)
    ]
    costs = {name: cost["now"] for name, cost in run.costs().items()}
    content = {**run.key.model_dump(), "call": _call(run.assessment.simulated), **costs}
    section = Reviewed.model_validate({**content, "finding": [each.entry for each in kept]})
    return section, [each.place for each in kept]
