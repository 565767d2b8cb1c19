"""The gate's result as JUnit XML."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from leaklab._gate import triage
from leaklab._gate.record import CheckedBuild
from leaklab._report import extent, text
from leaklab._report.hosts.alerts import label
from leaklab._report.wording import Wording
from leaklab._support.files import printable


def _cases(run: CheckedBuild) -> list[tuple[str, str, list[str]]]:
    """The name, kind of failure and text of each. Hosts follow a case by its name, and drop
    repeats, so look-alikes are numbered in the order of their lines."""
    words, seen, names = Wording(run.listings), Counter[str](), {}
    ranked = triage.statements(run.judged, words.sources)
    for statement in sorted(ranked, key=lambda each: (each.place.file or "", each.place.line or 0)):
        seen[name := label(statement, run)] += 1
        names[statement] = name + f" ({seen[name]})" * (seen[name] > 1)
    return [
        ("conclusive", "inconclusive" * bool(run.assessment.reasons), extent.of_build(run)),
        *(
            (
                names[each],
                each.tag * each.fails,
                [f"{each.tag}: {words.headline(each)}", *words.sentences(each)],
            )
            for each in ranked
        ),
    ]


def junit_report(runs: Sequence[CheckedBuild]) -> str:
    """A suite for each run, with a case for its being conclusive and one for each statement."""
    root = ElementTree.Element("testsuites", name="leaklab")
    for run in runs:
        title = printable(text.title(run))
        suite = ElementTree.SubElement(root, "testsuite", name=title)
        for name, failure, lines in _cases(run):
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
