"""One page that explains each finding of an assessment or of the gate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.listing import Line, Listings
from leaklab._gate.check import GateRecord
from leaklab._report import text
from leaklab._report.curves import assessment_figure
from leaklab._report.explorer import explorable
from leaklab._report.pages import Explorer, Picture, render

if TYPE_CHECKING:
    from leaklab._findings.finding import Finding

#: Later findings come without their listings, which keeps the page light.
_MOST_LISTINGS = 200


@dataclass(frozen=True)
class _Card:
    status: str
    headline: str
    sentences: list[str]
    finding: Finding | None


@dataclass(frozen=True)
class _Part:
    title: str
    summary: list[str]
    picture: Picture | None
    explorer: Explorer
    cards: list[tuple[_Card, list[list[Line]]]]


def _part(
    title: str, summary: list[str], result: AssessmentRecord, cards: Sequence[_Card]
) -> _Part:
    listings = result.listings()
    shown = [
        (card, _listed(card.finding, listings) if index < _MOST_LISTINGS else [])
        for index, card in enumerate(cards)
    ]
    picture = Picture("t", assessment_figure(result)) if result.origin["power_tested"] else None
    return _Part(title, summary, picture, Explorer({"t": explorable(result)}), shown)


def _listed(finding: Finding | None, listings: Listings) -> list[list[Line]]:
    both = (listings.source(finding), listings.code(finding)) if finding else ()
    return [lines for lines in both if lines]


def write_assessment(result: AssessmentRecord, path: Path) -> None:
    cards = [
        _Card("declassified" if f.declassified else "leak", text.headline(f), text.sentences(f), f)
        for f in result.findings
    ]
    part = _part(text.verdict_line(result), text.summary(result), result, cards)
    render("findings.html", path, title=f"Assessment: {result.verdict}", parts=[part])


def write_gate(gate: GateRecord, path: Path) -> None:
    from leaklab._report import gate_formats

    parts = []
    for run in gate.runs:
        cards = [
            _Card(
                gate_formats.tag(each),
                gate_formats.headline(each),
                gate_formats.sentences(each),
                each.finding,
            )
            for each in run.findings
        ]
        parts.append(
            _part(gate_formats.outcome(run), gate_formats.summary(run), run.assessment, cards)
        )
    title = f"The gate {'passes' if gate.passed else 'fails'}"
    render("findings.html", path, title=title, parts=parts)
