"""Findings for the terminal: a summary by function, the worst in full, then the rest by cause."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.listing import Line, Listings
from leaklab._gate import triage
from leaklab._gate.record import GateRecord, Judged
from leaklab._gate.triage import Statement
from leaklab._report import extent, text, wording
from leaklab._report.wording import Wording

#: The summary and the worst statement's line, cause and remedy must fit a screen of 24 lines.
_FUNCTIONS = 5
_EXPLAINED, _LISTED = 3, 30
_ELSEWHERE = "--json and --report have them all"


def assessment_lines(result: AssessmentRecord) -> list[str]:
    listings = result.listings()
    return [
        *_findings("", triage.unjudged(result), listings),
        text.verdict_line(result),
        *extent.of_assessment(result, listings.sources),
    ]


def gate_lines(gate: GateRecord) -> list[str]:
    lines = []
    for run in sorted(gate.runs, key=lambda run: run.passed):
        lines += _findings(f"{text.title(run)}: ", run.judged, run.listings)
        absent = [f"{each.status} {wording.gone(each)}" for each in run.absent]
        lines += _at_most(absent, _LISTED) + [""] * bool(absent)
        lines += [text.outcome(run), *extent.of_build(run), ""]
    return lines


def _at_most(lines: list[str], most: int) -> list[str]:
    return lines[:most] + [f"... and {len(lines) - most:,} more; {_ELSEWHERE}."] * (
        len(lines) > most
    )


def _findings(title: str, judged: Sequence[Judged], listings: Listings) -> list[str]:
    if not (ranked := triage.statements(judged, listings.sources)):
        return []
    words = Wording(listings)
    explained = [each for each in ranked[:_EXPLAINED] if each.fails]
    lines = _by_function(title, ranked)
    for statement in explained:
        lines += _in_full(statement, words)
    return lines + _by_cause(ranked[len(explained) :], words)


def _by_function(title: str, ranked: Sequence[Statement]) -> list[str]:
    functions = triage.functions(ranked)
    rows = [("function", "lines", "findings", "worst")]
    for function in functions[:_FUNCTIONS]:
        worst = function.statements[0]
        said = ", ".join(filter(None, (worst.worst.finding.cause, wording.strength(worst))))
        counts = f"{len(function.statements):,}", f"{function.findings:,}"
        rows.append((function.name, *counts, f"{worst.tag}: {said}"))
    width = max(len(row[0]) for row in rows)
    more = len(functions) - _FUNCTIONS
    return [
        f"{title}{text.count(triage.count_findings(ranked), 'finding')} on "
        f"{text.count(len(ranked), 'line')} in {text.count(len(functions), 'function')}",
        *(f"  {name:{width}}  {lines:>5}  {found:>8}  {rest}" for name, lines, found, rest in rows),
        *[f"  ... and {more:,} more"] * (more > 0),
        "",
    ]


def _listing(lines: Sequence[Line]) -> list[str]:
    shown = [f"  {line.mark:1} {line.label:>8} | {line.text}".rstrip() for line in lines]
    return ["", *shown] if shown else []


def _in_full(statement: Statement, words: Wording) -> list[str]:
    worst, listings = statement.worst, words.listings
    finding, source = worst.finding, listings.text_at(statement.place)
    first, *frames = words.stack(worst, statement.place)
    said = [
        *[f"| {source}"] * bool(source),
        *words.cause(finding),
        *words.verdict(worst),
        words.instruction(finding),
        *words.evidence(worst),
        *([f"Call stack: {first}", *(f"  {frame}" for frame in frames)] if frames else []),
        *words.rest(statement),
    ]
    return [
        f"{statement.tag}: {words.headline(statement)}",
        *(f"  {sentence}" for sentence in said),
        *_listing(listings.source(finding, tuple(finding.others))),
        *_listing(listings.code(finding)),
        "",
    ]


def _by_cause(ranked: Sequence[Statement], words: Wording) -> list[str]:
    groups = defaultdict(list)
    for statement in ranked[:_LISTED]:
        finding = statement.worst.finding
        groups[statement.tag, finding.cause, finding.remedy].append(statement)
    lines = []
    for (tag, cause, remedy), group in groups.items():
        lines.append(f"{tag}: {cause}")
        for statement in group:
            worst, figures = statement.worst, wording.strength(statement)
            lines.append(f"  {words.where(statement.place)}" + f": {figures}" * bool(figures))
            # The remedy comes last, and is the same for the whole group.
            said = words.verdict(worst)[: None if worst.path.declassified else -1]
            lines += [f"    {sentence}" for sentence in said]
        lines += [f"  Remedy: {remedy}"] * group[0].fails
    if (more := len(ranked) - _LISTED) > 0:
        lines.append(f"... and {text.count(more, 'more line')}; {_ELSEWHERE}.")
    return lines + [""] * bool(lines)
