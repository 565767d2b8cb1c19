"""Alerts for hosts without SARIF: GitHub's workflow commands, and GitLab's code-quality report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from leaklab._gate.record import CheckedBuild
from leaklab._report.hosts.alerts import Alert, alerts
from leaklab._support.files import printable

#: GitHub shows this many errors of a step, and as many notices.
_SHOWN = 10
_IN_MESSAGE, _IN_PROPERTY = "%\r\n", "%\r\n:,"


def _escaped(value: str, special: str) -> str:
    return "".join(f"%{ord(each):02X}" if each in special else each for each in value)


def _command(level: str, alert: Alert) -> str:
    properties = {"file": alert.path, "line": alert.place.line, "title": printable(alert.headline)}
    listed = (f"{name}={_escaped(str(value), _IN_PROPERTY)}" for name, value in properties.items())
    message = "\n".join(map(printable, alert.sentences()))
    return f"::{level} {','.join(listed)}::{_escaped(message, _IN_MESSAGE)}\n"


def workflow_commands(runs: Sequence[CheckedBuild]) -> str:
    every, lines = alerts(runs), []
    for level, fails in (("error", True), ("notice", False)):
        own = [alert for alert in every if alert.fails == fails]
        shown = own if len(own) <= _SHOWN else own[: _SHOWN - 1]
        lines += [_command(level, alert) for alert in shown]
        if more := len(own) - len(shown):
            lines.append(f"::{level} title=leaklab::{more:,} more lines; the page has them all.\n")
    return "".join(lines)


def code_quality_report(runs: Sequence[CheckedBuild]) -> list[dict[str, Any]]:
    return [
        {
            "description": printable(" ".join([f"{alert.headline}.", *alert.sentences()])),
            "check_name": f"leaklab/{alert.rule}",
            "fingerprint": alert.fingerprint,
            "severity": "critical" if alert.fails else "info",
            "location": {"path": alert.path, "lines": {"begin": alert.place.line}},
        }
        for alert in alerts(runs)
    ]
