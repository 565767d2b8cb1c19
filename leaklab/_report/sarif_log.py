"""The gate's result as SARIF 2.1.0, which code-scanning services show on the source line."""

from __future__ import annotations

import hashlib
import importlib.metadata
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from leaklab._findings.finding import Finding, Place
from leaklab._findings.listing import short_path
from leaklab._gate.check import Judged, Run
from leaklab._report import gate_formats
from leaklab._support.files import printable

_RULES = {
    "power": "Simulated power consumption depends on a secret.",
    "branch": "A jump or a conditional memory access depends on a secret.",
    "latency": "An instruction of variable latency handles a secret.",
    "address": "A memory address depends on a secret.",
    "inconclusive": "The run could not rule a leak out.",
}
_STATES = {"new": "new", "grown": "updated", "known": "unchanged"}


def _message(*sentences: str) -> dict[str, str]:
    """Square brackets would make a link, and braces a placeholder."""
    escaped = re.sub(r"([\\\[\]])", r"\\\1", printable(" ".join(sentences)))
    return {"text": escaped.replace("{", "{{").replace("}", "}}")}


def _physical(file: str, line: int | None) -> dict[str, Any]:
    path = Path(short_path(str(Path(file).absolute())))
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix())
    return {"artifactLocation": {"uri": uri}, "region": {"startLine": line or 1}}


def _location(place: Finding | Place, run: Run) -> dict[str, Any]:
    physical = _physical(place.file or str(run.assessment.simulated.path), place.line)
    return {
        "physicalLocation": physical | {"address": {"absoluteAddress": place.address}},
        "logicalLocations": [{"name": place.function, "kind": "function"}],
    }


def _result(judged: Judged, finding: Finding, run: Run, seen: Counter[str]) -> dict[str, Any]:
    identity = run.key.model_dump_json() + judged.entry.model_dump_json(
        include={"kind", "function", "inlined_in", "instruction", "source"}
    )
    seen[identity] += 1
    fingerprint = f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}:{seen[identity]}"
    excuse = finding.declassified or judged.entry.reason or "It is in the baseline."
    return {
        "ruleId": finding.kind,
        "level": "error" if judged.fails else "note",
        "message": _message(
            f"{run.title}: {gate_formats.headline(judged)}.", *gate_formats.sentences(judged)
        ),
        "locations": [_location(finding, run)],
        "relatedLocations": [
            {"id": index, **_location(place, run), "message": _message(place.instruction)}
            for index, place in enumerate(finding.others)
        ],
        "baselineState": _STATES[judged.status],
        "partialFingerprints": {"leaklabFinding/v1": fingerprint},
        "suppressions": [] if judged.fails else [{"kind": "external", "justification": excuse}],
    }


def log(runs: Sequence[Run]) -> dict[str, Any]:
    results: list[dict[str, Any]] = []
    seen: Counter[str] = Counter()
    for run in runs:
        present = sorted(
            ((each.finding, each) for each in run.findings if each.finding),
            key=lambda p: p[0].address,
        )
        results += [_result(each, finding, run, seen) for finding, each in present]
        manifest = _physical(str(run.assessment.simulated.path), None)
        results += [
            {
                "ruleId": "inconclusive",
                "level": "error",
                "message": _message(f"{run.title}: {reason}."),
                "locations": [{"physicalLocation": manifest}],
                "baselineState": "new",
                "suppressions": [],
            }
            for reason in run.assessment.reasons
        ]
    rules = [{"id": name, "shortDescription": {"text": text}} for name, text in _RULES.items()]
    driver = {"name": "leaklab", "version": importlib.metadata.version("leaklab"), "rules": rules}
    notes = {run.title: gate_formats.summary(run) for run in runs}
    return {
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results, "properties": {"notes": notes}}],
    }
