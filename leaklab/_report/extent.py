"""How a verdict was reached, and how far it holds."""

from __future__ import annotations

from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.sources import Sources
from leaklab._gate.record import CheckedBuild
from leaklab._report.text import count, number, some, where

_MOST_NAMED = 8


def doubts(result: AssessmentRecord) -> list[str]:
    return [f"Not conclusive: {reason}." for reason in result.reasons]


def sensitivity(result: AssessmentRecord) -> str:
    gap = f"gap of {result.detectable_effect:.2g} standard deviations"
    if result.order == 1:
        return f"A first-order {gap} would have been found."
    bits = f", or {result.detectable_bits:.2g} bits of one word," * (result.target is not None)
    return f"At order {result.order} a {gap}{bits} would have been found."


def _coverage(result: AssessmentRecord, sources: Sources) -> list[str]:
    if not (coverage := result.coverage):
        return []
    names = some([f"`{name}`" for name in coverage.functions], _MOST_NAMED) or "no function"
    lines = [
        f"Coverage: {count(coverage.instructions, 'instruction')} handled the secret, in {names}."
    ]
    lines += [
        f"Never ran: {count(each.instructions, 'instruction')} of `{each.function}` that could "
        f"handle the secret, behind the branch in {where(each.behind, sources)}."
        for each in coverage.unreached[:_MOST_NAMED]
    ]
    if (more := len(coverage.unreached) - _MOST_NAMED) > 0:
        lines.append(f"Never ran: parts of {count(more, 'more function')}; --json has them all.")
    return lines


def _excuses(result: AssessmentRecord) -> list[str]:
    return [
        f"Declassified {each.what}{'' if each.used else ' (not needed in this run)'}: {each.reason}"
        for each in result.excuses
    ]


def of_assessment(result: AssessmentRecord, sources: Sources) -> list[str]:
    origin = result.origin
    values = f" for each of {result.fixed_values} input classes" if result.fixed_values > 1 else ""
    noise = f" with noise {origin['noise']:g}" if origin["noise"] else ""
    lines = doubts(result)
    if origin["power_tested"]:
        lines.append(
            f"{result.traces:,} traces{values}, {result.samples:,} samples, model {origin['model']}"
            f"{noise}, order {result.order}: largest |t| {number(result.max_t)}, threshold "
            f"{result.threshold:.2f}."
        )
        if result.verdict == "clean":
            lines.append(sensitivity(result))
    else:
        lines.append("Timing alone was checked.")
    if result.unconfirmed:
        lines.append(
            f"{count(len(result.unconfirmed), 'instruction')} passed the threshold "
            "but not the confirming test."
        )
    if result.untested:
        lines.append(
            f"{count(len(result.untested), 'instruction')} had visits too rare to test "
            f"({result.untested_share:.2%} of the samples)."
        )
    if result.controls:
        controls = (
            f"{name.replace('_', ' ')}: {verdict}" for name, verdict in result.controls.items()
        )
        lines.append(f"Controls: {', '.join(controls)}.")
    return lines + _coverage(result, sources) + _excuses(result) + result.notes


def of_build(run: CheckedBuild) -> list[str]:
    costs = []
    for name, cost in run.costs().items():
        now, before = cost["now"] or 0, cost["before"]
        change = (
            f" (was {before:,.10g}, {now / before - 1:+.1%})" if before and before != now else ""
        )
        costs.append(f"{now:,.10g} {name}{change}")
    lines = [*run.notes, f"Cost: {', '.join(costs)}; cycles are estimates."]
    return lines + of_assessment(run.assessment, run.listings.sources)
