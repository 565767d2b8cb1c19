"""Findings and verdicts in words, for the terminal and for every other format."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.finding import Finding, Place
from leaklab._findings.listing import Listings, short_path
from leaklab._models.components import ACCELERATOR

if TYPE_CHECKING:
    from leaklab._target.firmware import Frame

#: The terminal explains this many findings, and lists a few more in a line each.
_EXPLAINED, _LISTED = 5, 30
_TIMING = {
    "branch": "The secret decides whether this jump or memory access happens, or where it goes.",
    "latency": "This instruction's time depends on its operands, which depend on the secret.",
    "address": "The address of this access depends on the secret.",
}


def number(value: float) -> str:
    return f"{abs(value):.1f}" if math.isfinite(value) else "infinite"


def where(place: Finding | Place | Frame) -> str:
    source = ":".join(
        str(part) for part in (place.file and short_path(place.file), place.line) if part
    )
    return f"{place.function} ({source})" if source else place.function


def headline(finding: Finding) -> str:
    what = (
        f"{finding.kind} ({', '.join(finding.components)})" if finding.components else finding.kind
    )
    return f"{what}: `{finding.instruction}` at {finding.address:#010x} in {where(finding)}"


def sentences(finding: Finding) -> list[str]:
    """What a finding means and what to do, a sentence each."""

    def other(place: Place) -> str:
        return f"`{place.instruction}` at {place.address:#010x} in {where(place)}"

    said = [f"Inlined in {where(frame)}." for frame in finding.inlined_in]
    if finding.kind != "power":
        said.append(_TIMING[finding.kind])
    else:
        repeats = f"; leaks on {finding.visits:,} of its visits" if finding.visits > 1 else ""
        apart = max(finding.gaps, default=0)
        gap = f", means {apart:.2g} apart" if finding.order == 1 and apart else ""
        effect = finding.effect or 0
        size = (
            f"effect {effect:.2g} standard deviations" if math.isfinite(effect) else "two constants"
        )
        said.append(
            f"|t| = {number(finding.t or 0)} at order {finding.order}: {size}{gap}{repeats}."
        )
    for transition in finding.transitions:
        if transition.meet_in == ACCELERATOR:
            said.append(f"While it runs, {ACCELERATOR} change.")
            continue
        if not transition.earlier:
            old = "the one there on entry"
        elif transition.earlier.address == finding.address:
            old = "another from this same instruction"
        else:
            old = f"the one left by {other(transition.earlier)}"
        said.append(f"In {transition.meet_in} its value follows {old}.")
    if finding.partner:
        said.append(f"It leaks together with {other(finding.partner)}.")
    if finding.declassified:
        return [*said, f"Declassified: {finding.declassified}"]
    return [*said, f"Remedy: {finding.remedy}"]


def findings_lines(findings: Sequence[tuple[str, Finding]], listings: Listings) -> list[str]:
    """Each finding comes with a word to put before it, which may be empty."""
    lines = []
    for tag, finding in findings[:_EXPLAINED]:
        lines += [tag + headline(finding), *(f"  {sentence}" for sentence in sentences(finding))]
        for listing in filter(None, (listings.source(finding), listings.code(finding))):
            lines += [
                "",
                *(f"  {line.mark:1} {line.label:>8} | {line.text}".rstrip() for line in listing),
            ]
        lines.append("")
    for tag, finding in findings[_EXPLAINED:_LISTED]:
        excuse = f"; declassified: {finding.declassified}" if finding.declassified else ""
        lines.append(tag + headline(finding) + excuse)
    if len(findings) > _LISTED:
        lines.append(
            f"... and {len(findings) - _LISTED:,} more; --json and --report have them all."
        )
    return lines + [""] * (len(findings) > _EXPLAINED)


def summary(result: AssessmentRecord) -> list[str]:
    """How the verdict was reached, and how far it holds."""
    origin = result.origin
    values = f" for each of {result.fixed_values} fixed values" if result.fixed_values > 1 else ""
    noise = f" with noise {origin['noise']:g}" if origin["noise"] else ""
    lines = [f"Not conclusive: {reason}." for reason in result.reasons]
    if origin["power_tested"]:
        lines.append(
            f"{result.traces:,} traces{values}, {result.samples:,} samples, model {origin['model']}"
            f"{noise}, order {result.order}: largest |t| {number(result.max_t)}, threshold "
            f"{result.threshold:.2f}."
        )
        if result.verdict == "clean":
            effect = result.detectable_effect
            lines.append(
                f"A first-order gap of {effect:.2g} standard deviations would have been found."
            )
    else:
        lines.append(f"Timing alone was checked, over {result.samples:,} program positions.")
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
    lines += [f"Declassified {name}: {reason}" for name, reason in origin["declassify"].items()]
    return lines + result.notes


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def verdict_line(result: AssessmentRecord) -> str:
    excused = sum(bool(finding.declassified) for finding in result.findings)
    tally = count(len(result.findings) - excused, "finding") + f", {excused:,} declassified" * bool(
        excused
    )
    return f"{result.origin['target']}: {result.verdict} ({tally})"


def assessment_lines(result: AssessmentRecord) -> list[str]:
    findings = [("", finding) for finding in result.findings]
    return [*findings_lines(findings, result.listings()), verdict_line(result), *summary(result)]
