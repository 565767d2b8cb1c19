"""Notices that a run reaches much less of the secret's code than the reviewed one did."""

from __future__ import annotations

from dataclasses import replace

from leaklab._assessment.record import AssessmentRecord
from leaklab._gate.baseline import Covered, Reviewed
from leaklab._gate.describing import plain

#: Mending a line may take so many instructions away, however few there were.
_SLACK = 3
_MOST_NAMED = 4


def covered(result: AssessmentRecord) -> Covered:
    if not (coverage := result.coverage):
        return Covered()
    return Covered(instructions=coverage.instructions, functions=list(coverage.functions))


def doubted(result: AssessmentRecord, before: Reviewed) -> AssessmentRecord:
    """The result, inconclusive if its coverage has collapsed."""
    if not (reason := _collapse(result, before)):
        return result
    reasons = [*result.reasons, f"{reason}; check the inputs, or run --update if that is intended"]
    return replace(result, reasons=reasons, verdict="leak" if result.leaks else "inconclusive")


def _collapse(result: AssessmentRecord, before: Reviewed) -> str | None:
    if not (now := result.coverage):
        return None
    lost, then = set(before.covered.functions) - set(now.functions), before.covered.instructions
    if shut_out := lost & {plain(each.function) for each in now.unreached}:
        return f"{_named(shut_out)} handled the secret in the baseline, and no input gets there now"
    # A loop that is no longer unrolled has fewer instructions, but runs as many.
    is_less_work = lost or result.instructions < before.instructions / 2
    if is_less_work and now.instructions < min(then / 2, then - _SLACK):
        gone = f", and none in {_named(lost)}" * bool(lost)
        return (
            f"coverage has collapsed: {then:,} instructions handled the secret in the baseline, "
            f"but only {now.instructions:,} do now{gone}"
        )
    return None


def _named(functions: set[str]) -> str:
    names, more = sorted(functions), len(functions) - _MOST_NAMED
    return ", ".join(f"`{name}`" for name in names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
