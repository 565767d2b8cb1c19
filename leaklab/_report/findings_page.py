"""One page on which to sort, search and understand the findings of an assessment or the gate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.listing import Listings
from leaklab._gate import triage
from leaklab._gate.record import Absent, GateRecord, Judged
from leaklab._gate.triage import Statement
from leaklab._report import explorer, extent, text, wording
from leaklab._report.curves import assessment_figure
from leaklab._report.pages import Explorer, Picture, render
from leaklab._report.wording import Wording

#: A library routine can have thousands of callers; the JSON lists them all.
_MOST_STACKS = 20
_SORTS_AS_INFINITE = 1e300


@dataclass(frozen=True)
class _Row:
    tag: str
    function: str
    place: str
    source: str
    cause: str
    remedy: str
    strength: str
    findings: int
    bits: float
    t: float


@dataclass(frozen=True)
class _Part:
    title: str
    doubts: list[str]
    rows: list[_Row]
    functions: list[triage.Function]
    details: str
    """For each row what `templates/findings.js` shows of it, packed."""
    absent: list[tuple[str, str]]
    extent: list[str]
    picture: Picture | None
    explorer: Explorer | None


def _row(statement: Statement, listings: Listings) -> _Row:
    finding = statement.worst.finding
    t = abs(statement.worst.path.t or 0)
    return _Row(
        statement.tag,
        statement.place.function,
        text.file_and_line(statement.place, listings.sources),
        listings.text_at(statement.place),
        finding.cause,
        finding.remedy,
        wording.strength(statement),
        len(statement.findings),
        statement.bits or 0,
        t if math.isfinite(t) else _SORTS_AS_INFINITE,
    )


def _peaks(result: AssessmentRecord) -> dict[int, tuple[int, int]]:
    """By address, its strongest sample and that one's t in tenths."""
    t = result.t
    leaking = np.flatnonzero(np.isin(result.addresses, [each.address for each in result.findings]))
    ranked = leaking[np.argsort(-np.abs(t[leaking]), kind="stable")]
    addresses, first = np.unique(result.addresses[ranked], return_index=True)
    samples = ranked[first]
    peaks = zip(
        samples.tolist(), explorer.tenths(t[samples], result.threshold).tolist(), strict=True
    )
    return dict(zip(addresses.tolist(), peaks, strict=True))


def _detail(
    paths: Sequence[Judged], statement: Statement, words: Wording, peak: tuple[int, int] | None
) -> dict[str, Any]:
    worst, listings = paths[0], words.listings
    finding = worst.finding
    own = [] if statement.place == triage.stack(worst)[0] else [statement.place]
    shown = [(words.where(place), listings.source(place)) for place in own]
    shown.append((words.where(finding), listings.source(finding, tuple(finding.others))))
    shown += [
        (words.where(other), listings.source(other, mark="^"))
        for other in dict.fromkeys(finding.others)
        if other.file != finding.file
    ]
    shown.append(("Assembly", listings.code(finding)))
    return {
        "address": finding.address,
        "name": f"{triage.tag(worst)}: {finding.address:#010x} {finding.instruction}",
        "sentences": [
            *words.cause(finding),
            *words.verdict(worst),
            f"{words.instruction(finding)}.",
            *words.evidence(worst),
        ],
        "listings": [each for each in shown if each[1]],
        "stacks": [
            (triage.tag(each), words.stack(each, statement.place)) for each in paths[:_MOST_STACKS]
        ],
        "paths": len(paths),
        "peak": peak and (*peak, explorer.place(finding.address, listings)),
    }


def _part(
    title: str,
    result: AssessmentRecord,
    listings: Listings,
    judged: Sequence[Judged],
    absent: Sequence[Absent],
    said: list[str],
) -> _Part:
    words, ranked = Wording(listings), triage.statements(judged, listings.sources)
    has_curve = result.origin["power_tested"]
    peaks = _peaks(result) if has_curve else {}
    details = [
        {
            "tag": statement.tag,
            "headline": words.headline(statement),
            "findings": [
                _detail(paths, statement, words, peaks.get(paths[0].finding.address))
                for paths in statement.findings
            ],
        }
        for statement in ranked
    ]
    doubts = extent.doubts(result)
    return _Part(
        title,
        doubts,
        [_row(statement, listings) for statement in ranked],
        triage.functions(ranked),
        explorer.packed(details),
        [(each.status, wording.gone(each)) for each in absent],
        [line for line in said if line not in doubts],
        Picture("t", assessment_figure(result)) if has_curve else None,
        Explorer({"t": explorer.explorable(result, listings)}) if has_curve else None,
    )


def write_assessment(result: AssessmentRecord, path: Path) -> None:
    listings = result.listings()
    said = extent.of_assessment(result, listings.sources)
    part = _part(text.verdict_line(result), result, listings, triage.unjudged(result), [], said)
    render("findings.html", path, title=f"Assessment: {result.verdict}", parts=[part])


def write_gate(gate: GateRecord, path: Path) -> None:
    parts = [
        _part(
            text.outcome(run),
            run.assessment,
            run.listings,
            run.judged,
            run.absent,
            extent.of_build(run),
        )
        for run in sorted(gate.runs, key=lambda run: run.passed)
    ]
    title = f"The gate {'passes' if gate.passed else 'fails'}"
    render("findings.html", path, title=title, parts=parts)
