"""The gate's result for the terminal, as JUnit XML, and as Markdown."""

from __future__ import annotations

import html
import re
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from leaklab._gate.check import GateRecord, Judged, Run
from leaklab._report import text
from leaklab._support.files import printable

#: A pull request's summary has a size limit.
_MOST_ROWS = 50


def tag(judged: Judged) -> str:
    return "declassified" if judged.finding and judged.finding.declassified else judged.status


def headline(judged: Judged) -> str:
    entry = judged.entry
    if judged.finding:
        return text.headline(judged.finding)
    return f"{entry.kind}: `{entry.instruction}` in {entry.function}"


def remarks(judged: Judged) -> list[str]:
    """What the baseline has to say about it."""
    said = [f"Grown: {way}." for way in judged.growth]
    return said + [f"Accepted because: {judged.entry.reason}"] * bool(judged.entry.reason)


def sentences(judged: Judged) -> list[str]:
    return (text.sentences(judged.finding) if judged.finding else []) + remarks(judged)


def outcome(run: Run) -> str:
    tally = Counter(map(tag, run.findings))
    counts = ", ".join(f"{count:,} {name}" for name, count in tally.items()) or "no findings"
    return (
        f"{run.title}: {'passed' if run.passed else 'FAILED'}, {run.assessment.verdict} ({counts})"
    )


def summary(run: Run) -> list[str]:
    costs = []
    for name, cost in run.costs().items():
        now, before = cost["now"] or 0, cost["before"]
        change = (
            f" (was {before:,.10g}, {now / before - 1:+.1%})" if before and before != now else ""
        )
        costs.append(f"{now:,.10g} {name}{change}")
    lines = [f"Cost: {', '.join(costs)}; cycles are estimates."]
    if run.before and run.before.name != run.key.name:
        lines.append(f"The baseline has no {run.key.name}, so its {run.before.name} was used.")
    return lines + text.summary(run.assessment)


def terminal_lines(gate: GateRecord) -> list[str]:
    lines = []
    for run in gate.runs:
        failing = [
            (f"{each.status} ", each.finding)
            for each in run.findings
            if each.fails and each.finding
        ]
        lines += text.findings_lines(failing, run.assessment.listings())
        others = [each for each in run.findings if each.status != "new"]
        for each in others[:_MOST_ROWS]:
            excuse = each.finding and each.finding.declassified
            lines += [f"{tag(each)} {headline(each)}" + f": {excuse}" * bool(excuse)]
            lines += [f"  {remark}" for remark in remarks(each)]
        lines += [outcome(run), *summary(run), ""]
    return lines


def junit(runs: Sequence[Run]) -> str:
    """A suite for each run, with a case for its being conclusive and one for each finding."""
    root = ElementTree.Element("testsuites", name="leaklab")
    for run in runs:
        title, reasons = printable(run.title), run.assessment.reasons
        suite = ElementTree.SubElement(root, "testsuite", name=title)
        cases = [("conclusive", "inconclusive" * bool(reasons), summary(run))]
        cases += [
            (headline(each), each.status * each.fails, [tag(each), *sentences(each)])
            for each in run.findings
        ]
        for name, failure, lines in cases:
            case = ElementTree.SubElement(suite, "testcase", classname=title, name=printable(name))
            details = (
                {"type": failure, "message": printable(f"{failure}: {name}")} if failure else {}
            )
            body = ElementTree.SubElement(case, "failure" if failure else "system-out", details)
            body.text = "\n".join(map(printable, lines))
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        element.set("failures", str(len(element.findall(".//failure"))))
        element.set("errors", "0")
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _plain(words: str) -> str:
    """Markdown that shows as these very words."""
    return html.escape(re.sub(r"([\\`*_{}\[\]#!|~$@:])", r"\\\1", printable(words)), quote=False)


def markdown(gate: GateRecord) -> str:
    lines = [f"## leaklab: the gate {'passes' if gate.passed else 'fails'}"]
    for run in gate.runs:
        lines += ["", f"### {_plain(outcome(run))}", ""]
        if run.findings:
            lines += ["| Status | Kind | Instruction | Where | Details |", "|---|---|---|---|---|"]
        for each in run.findings[:_MOST_ROWS]:
            entry, finding = each.entry, each.finding
            kind = entry.kind + f" ({', '.join(entry.gaps)})" * bool(entry.gaps)
            where = text.where(finding) if finding else entry.function
            cells = (
                tag(each),
                kind,
                (finding or entry).instruction,
                where,
                " ".join(sentences(each)).replace("`", ""),
            )
            lines.append(f"| {' | '.join(map(_plain, cells))} |")
        left_out = [f"{len(run.findings) - _MOST_ROWS:,} more findings are not shown."]
        notes = left_out * (len(run.findings) > _MOST_ROWS) + summary(run)
        lines += [""] * bool(run.findings) + [f"- {_plain(note)}" for note in notes]
    return "\n".join(lines) + "\n"
