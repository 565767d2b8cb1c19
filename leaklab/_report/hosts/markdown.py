"""The gate's result as Markdown, for a job's summary or a comment."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence

from leaklab._gate import triage
from leaklab._gate.record import CheckedBuild, GateRecord
from leaklab._gate.triage import Statement
from leaklab._report import extent, text, wording
from leaklab._report.wording import Wording
from leaklab._support.files import printable

#: A summary has a size limit, and a reader's patience a lower one.
_FUNCTIONS, _EXPLAINED, _ROWS = 10, 3, 50


def _plain(words: str) -> str:
    """Markdown that shows as these very words."""
    return html.escape(re.sub(r"([\\`*_{}\[\]#!|~$@:])", r"\\\1", printable(words)), quote=False)


def _points(lines: Sequence[str]) -> list[str]:
    return [*(f"- {_plain(line.replace('`', ''))}" for line in lines), ""]


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]], most: int) -> list[str]:
    head, *body = (f"| {' | '.join(map(_plain, row))} |" for row in (heading, *rows[:most]))
    more = [f"{len(rows) - most:,} more are not shown.", ""] * (len(rows) > most)
    return [head, "|---" * len(heading) + "|", *body, "", *more] if rows else []


def _row(statement: Statement, words: Wording) -> list[str]:
    worst = statement.worst
    remark = worst.path.declassified or "; ".join(worst.growth) or worst.reason
    where, source = words.where(statement.place), words.listings.text_at(statement.place)
    return [statement.tag, where, source, worst.finding.cause, wording.strength(statement), remark]


def _build(run: CheckedBuild) -> list[str]:
    words = Wording(run.listings)
    ranked = triage.statements(run.judged, words.sources)
    functions = [
        [each.name, f"{len(each.statements):,}", f"{each.findings:,}", each.statements[0].tag]
        for each in triage.functions(ranked)
    ]
    lines = [f"### {_plain(text.outcome(run))}", ""]
    lines += _table(["Function", "Lines", "Findings", "Worst"], functions, _FUNCTIONS)
    for statement in (each for each in ranked[:_EXPLAINED] if each.fails):
        lines += [f"#### {_plain(f'{statement.tag}: {words.headline(statement)}')}", ""]
        lines += _points(words.sentences(statement))
    rows = [_row(statement, words) for statement in ranked]
    rows += [
        [
            each.status,
            each.entry.function,
            each.entry.source,
            each.entry.kind,
            "",
            each.entry.reason,
        ]
        for each in run.absent
    ]
    lines += _table(["Status", "Where", "Source", "Cause", "Effect", "Remark"], rows, _ROWS)
    return lines + _points(extent.of_build(run))


def markdown_summary(gate: GateRecord) -> str:
    lines = [f"## leaklab: the gate {'passes' if gate.passed else 'fails'}", ""]
    for run in sorted(gate.runs, key=lambda run: run.passed):
        lines += _build(run)
    return "\n".join(lines)
