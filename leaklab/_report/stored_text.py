"""The assessment of stored traces in words, and as a page."""

from __future__ import annotations

from pathlib import Path
from typing import cast

from leaklab._assessment.record import AssessmentRecord
from leaklab._assessment.stored_findings import SampleFinding
from leaklab._report import text

_LISTED = 30


def _described(finding: SampleFinding) -> str:
    size = f"|t| = {text.number(finding.t or 0)}"
    if finding.kind == "branch":
        return f"branch: the classes' traces differ in length or position, {size}"
    shown = f"`{finding.instruction}` at " if finding.instruction else ""
    place = f", {shown}{finding.address:#010x} in {text.where(finding)}" if finding.function else ""
    pair = "" if finding.partner_sample is None else f" with sample {finding.partner_sample:,}"
    extent = f"; leaks at {finding.visits:,} samples" if finding.visits > 1 else ""
    return f"power: sample {finding.sample:,}{pair}{place}: {size} at order {finding.order}{extent}"


def _summary(result: AssessmentRecord) -> list[str]:
    lines = [f"Not conclusive: {reason}." for reason in result.reasons]
    lines.append(
        f"{result.traces:,} traces, {result.samples:,} samples, order {result.order}: largest |t| "
        f"{text.number(result.max_t)}, threshold {result.threshold:.2f}."
    )
    if result.verdict == "clean":
        gap = f"{result.detectable_effect:.2g} standard deviations"
        of = (
            "a sample" if result.order == 1 else f"a sample, or of its powers up to {result.order},"
        )
        lines.append(f"A gap of {gap} in the mean of {of} would have been found.")
    return lines


def _findings(result: AssessmentRecord, most: int) -> list[str]:
    more = len(result.findings) - most
    rest = [f"... and {more:,} more; --json has them all."] * (more > 0)
    return [*map(_described, cast(list[SampleFinding], result.findings[:most])), *rest]


def assessment_lines(result: AssessmentRecord) -> list[str]:
    listed = [*_findings(result, _LISTED), ""] if result.findings else []
    return [*listed, text.verdict_line(result), *_summary(result), *result.notes]


def write_assessment(result: AssessmentRecord, path: Path) -> None:
    from leaklab._report.curves import assessment_figure
    from leaklab._report.pages import Picture, Section, render

    sections = [Section("t along the traces", [Picture("t", assessment_figure(result))])]
    sections += [Section("Findings", [_findings(result, 1000)])] * bool(result.findings)
    origin, *notes = result.notes
    content = {"lead": " ".join(_summary(result)), "sections": sections, "notes": notes}
    render("report.html", path, title=text.verdict_line(result), simulated=origin, **content)
