"""The timing check as a part of an assessment of power."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from leaklab._assessment.plan import Plan
from leaklab._findings.excuses import Excuses
from leaklab._findings.finding import Finding, call_path
from leaklab._inputs.classes import Classes
from leaklab._inputs.population import Batch
from leaklab._simulation.bench import Bench
from leaklab._target.target import Target
from leaklab._timing.examination import Examination, Scope, examine
from leaklab._timing.tracking import finding_at

#: The campaign has met the rarer paths already.
_MOST_TRACES = 256


def follow_secret(
    bench: Bench, classes: Classes, plan: Plan, excuses: Excuses, rare: list[Batch]
) -> Examination:
    if not plan.has_secret_classes or not plan.timing:
        return Examination()
    scope = Scope(plan.thorough, plan.addresses, plan.vary, min(plan.traces, _MOST_TRACES))
    return examine(bench, classes, excuses, scope, rare)


def timing_findings(
    target: Target,
    excuses: Excuses,
    followed: Examination,
    measured: Mapping[tuple[int, int], float],
) -> list[Finding]:
    """`measured` has the t of each (address, excuse) at which the classes take different ways."""
    strongest = {a: t for (a, _), t in sorted(measured.items(), key=lambda each: abs(each[1]))}
    findings = {(finding.kind, finding.address): finding for finding in followed.findings}
    # After a secret branch, or a value made public, the classes may differ at any later branch.
    is_explained = any(f.kind == "branch" and not f.declassified for f in followed.findings)
    for address, excuse in () if is_explained or followed.publishes else measured:
        known, reason = findings.get(("branch", address)), excuses.reason(excuse)
        if not known or (known.declassified and not reason):
            path = call_path(target.firmware, address, (), declassified=reason)
            paths = [path, *(known.paths if known else ())]
            findings["branch", address] = finding_at(target, "branch", address, paths)
    return [
        replace(finding, t=strongest.get(address)) if kind == "branch" else finding
        for (kind, address), finding in findings.items()
    ]
