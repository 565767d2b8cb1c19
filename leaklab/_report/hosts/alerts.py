"""What a code host should put on the lines of a pull request: one alert for each line."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from leaklab._gate import triage
from leaklab._gate.describing import plain, uncommented
from leaklab._gate.record import CheckedBuild
from leaklab._gate.triage import Statement
from leaklab._report import extent, text
from leaklab._report.wording import Wording
from leaklab._target.firmware import Frame


@dataclass
class Alert:
    run: CheckedBuild
    statement: Statement | None
    """None if the run was inconclusive."""
    place: Frame
    """A line of the project if there is one, else the manifest's first."""
    builds: list[str] = field(default_factory=list)
    """Every run that has it."""
    fingerprint: str = ""
    """Stays the same while code moves."""

    @property
    def rule(self) -> str:
        return self.statement.worst.finding.kind if self.statement else "inconclusive"

    @property
    def fails(self) -> bool:
        return not self.statement or self.statement.fails

    @property
    def path(self) -> str:
        """From the repository's root, if it is there."""
        sources, file = self.run.listings.sources, str(self.place.file)
        return sources.in_project(file) or str(sources.local(file) or file)

    @property
    def headline(self) -> str:
        if not self.statement:
            return f"{text.title(self.run)} is inconclusive"
        return f"{self.statement.tag}: {Wording(self.run.listings).headline(self.statement)}"

    def sentences(self) -> list[str]:
        if not self.statement:
            return extent.doubts(self.run.assessment)
        said = Wording(self.run.listings).sentences(self.statement)
        return [*said, f"Found in {text.some(self.builds, 6)}."]


def label(statement: Statement, run: CheckedBuild) -> str:
    """A name for it that holds no address, line number or figure."""
    finding = statement.worst.finding
    source = uncommented(run.listings.text_at(statement.place)).strip()
    return f"{finding.kind} in {plain(statement.place.function)}: {source or finding.cause}"


def _manifest(run: CheckedBuild) -> Frame:
    return Frame("", str(run.assessment.simulated.path.absolute()), 1)


def _place(statement: Statement, run: CheckedBuild) -> Frame:
    frames = (statement.place, *triage.stack(statement.worst))
    here = (f for f in frames if f.line and run.listings.sources.in_project(f.file))
    return next(here, _manifest(run))


def alerts(runs: Sequence[CheckedBuild]) -> list[Alert]:
    """Worst first. Hosts open an alert for whatever they are given, so known leaks are left out."""
    ranked = [(-1, 0, Alert(run, None, _manifest(run))) for run in runs if run.assessment.reasons]
    for run in runs:
        unknown = (each for each in run.judged if each.status != "known")
        for rank, statement in enumerate(triage.statements(unknown, run.listings.sources)):
            alert = Alert(run, statement, _place(statement, run))
            ranked.append((triage.TAGS.index(statement.tag), rank, alert))
    merged: dict[Hashable, Alert] = {}
    for *_, alert in sorted(ranked, key=lambda row: row[:2]):
        line = alert.place.line if alert.place.function else _name(alert)
        builds = merged.setdefault((alert.path, line), alert).builds
        builds += {text.title(alert.run)} - set(builds)
    seen: Counter[str] = Counter()
    for alert in sorted(merged.values(), key=lambda alert: alert.place.line or 0):
        seen[name := f"{alert.path}\n{_name(alert)}"] += 1
        alert.fingerprint = hashlib.sha256(
            f"{name}\n{seen[name]}".encode(errors="replace")
        ).hexdigest()[:32]
    return list(merged.values())


def _name(alert: Alert) -> str:
    return label(alert.statement, alert.run) if alert.statement else str(alert.run.key)
