"""Numbers, places and verdicts in words, for the terminal and for every other format."""

from __future__ import annotations

import math
from collections import Counter
from pathlib import Path

from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.finding import Finding, Place
from leaklab._findings.sources import Sources, short_path
from leaklab._gate import triage
from leaklab._gate.record import CheckedBuild
from leaklab._target.firmware import Frame


def number(value: float) -> str:
    return f"{abs(value):.1f}" if math.isfinite(value) else "infinite"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def some(names: list[str], most: int) -> str:
    """The first few, and how many more there are."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def file_and_line(place: Finding | Place | Frame, sources: Sources | None = None) -> str:
    file = place.file and (sources.shown if sources else short_path)(place.file)
    return ":".join(str(part) for part in (file, place.line) if part)


def where(place: Finding | Place | Frame, sources: Sources | None = None) -> str:
    source = file_and_line(place, sources)
    return f"{place.function} ({source})" if source else place.function


def _target(result: AssessmentRecord) -> str:
    name = str(result.origin["target"])
    return short_path(name) if Path(name).is_absolute() else name


def verdict_line(result: AssessmentRecord) -> str:
    excused = sum(bool(finding.declassified) for finding in result.findings)
    tally = count(len(result.findings) - excused, "finding")
    tally += f", {excused:,} declassified" * bool(excused)
    return f"{_target(result)}: {result.verdict} ({tally})"


def title(run: CheckedBuild) -> str:
    return f"{_target(run.assessment)} ({run.key.build})"


def outcome(run: CheckedBuild) -> str:
    tally = Counter(triage.tag(worst) for worst, _ in run.by_finding())
    tally.update(each.status for each in run.absent)
    counts = ", ".join(f"{amount:,} {name}" for name, amount in tally.items()) or "no findings"
    passed = "passed" if run.passed else "FAILED"
    return f"{title(run)}: {passed}, {run.assessment.verdict} ({counts})"
