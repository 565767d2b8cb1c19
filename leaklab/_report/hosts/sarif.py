"""The gate's result as SARIF 2.1.0, within what GitHub's code scanning reads."""

from __future__ import annotations

import functools
import importlib.metadata
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from leaklab._findings.finding import Place
from leaklab._findings.sources import Sources
from leaklab._gate import triage
from leaklab._gate.record import CheckedBuild
from leaklab._gate.triage import Statement
from leaklab._report import extent, text
from leaklab._report.hosts.alerts import Alert, alerts
from leaklab._report.hosts.line_hash import LineHashes
from leaklab._report.wording import Wording
from leaklab._support.files import printable
from leaklab._target.firmware import Frame

#: GitHub shows no more results than this.
_MOST_RESULTS = 5000
_MOST_FLOWS, _MOST_FRAMES = 4, 100
_ACCEPT = "To accept it, add it to the baseline with `leaklab check --update` and say why."
#: A short description, a full one, and help.
_RULES = {
    "power": (
        "Simulated power consumption depends on a secret.",
        "Under the leakage model, the samples of this line differ between a fixed and a random "
        "secret. This is a simulation, not a measurement of silicon.",
        f"Keep the value masked, and keep its shares from following each other. {_ACCEPT}",
    ),
    "branch": (
        "A jump or a conditional memory access depends on a secret.",
        "A secret decides which instructions run here, so the time of the call can reveal it.",
        f"Compute both outcomes and select with a mask. {_ACCEPT}",
    ),
    "latency": (
        "An instruction of variable latency handles a secret.",
        "The number of cycles that this instruction takes on this core depends on a secret.",
        f"Use instructions whose time does not depend on their operands. {_ACCEPT}",
    ),
    "address": (
        "A memory address depends on a secret.",
        "A secret chooses the address of this access, which a cache turns into time.",
        f"Read the whole table and select with a mask, or compute the entry. {_ACCEPT}",
    ),
    "inconclusive": (
        "The run could not rule a leak out.",
        "The run tested too little for the absence of findings to mean anything.",
        "The message says what was missing. Mend the manifest, or run more traces.",
    ),
}
_STATES = {"new": "new", "grown": "updated"}


def _escaped(words: str) -> str:
    """Square brackets would make a link, and braces a placeholder."""
    return re.sub(r"([\\\[\]])", r"\\\1", printable(words)).replace("{", "{{").replace("}", "}}")


def _location(place: Frame | Place, sources: Sources, message: str = "") -> dict[str, Any]:
    file, line = str(place.file), place.line or 1
    inside = sources.in_project(file)
    outside = sources.local(file) or Path("/", sources.shown(file))
    source = sources.line(file, line).rstrip()
    region = {
        "startLine": line,
        "startColumn": len(source) - len(source.lstrip()) + 1,
        "endLine": line,
        "endColumn": max(len(source), 1) + 1,
    }
    uri = quote(os.fsencode(inside)) if inside else outside.as_uri()
    location: dict[str, Any] = {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}
    }
    if place.function:
        location["logicalLocations"] = [{"name": place.function, "kind": "function"}]
    return location | ({"message": {"text": _escaped(message)}} if message else {})


def _related(alert: Alert, statement: Statement) -> list[tuple[Frame | Place, str]]:
    finding = statement.worst.finding
    places: list[tuple[Frame | Place, str]] = [(each, each.instruction) for each in finding.others]
    if (own := triage.stack(statement.worst)[0]) != alert.place:
        places.insert(0, (own, finding.instruction))
    return [(place, words) for place, words in dict.fromkeys(places) if place.file]


def _flows(statement: Statement, sources: Sources) -> list[dict[str, Any]]:
    """Each call stack, from the entry to the leak."""
    stacks = list(dict.fromkeys(map(triage.stack, statement.judged)))[:_MOST_FLOWS]
    steps = (
        [
            {"location": _location(frame, sources, frame.function)}
            for frame in reversed(frames[:_MOST_FRAMES])
            if frame.file
        ]
        for frames in stacks
    )
    return [{"threadFlows": [{"locations": each}]} for each in steps if len(each) > 1]


def _result(alert: Alert, hashes: Callable[[Path], LineHashes]) -> dict[str, Any]:
    sources, place, statement = alert.run.listings.sources, alert.place, alert.statement
    message = _escaped(" ".join([f"{alert.headline}.", *alert.sentences()]))
    # Alerts that share the manifest's first line would be taken for one, under its hash.
    file = sources.local(str(place.file)) if sources.lines(place.file) else None
    line_hash = file and hashes(file).of(place.line or 1)
    result = {
        "ruleId": alert.rule,
        "ruleIndex": list(_RULES).index(alert.rule),
        "level": "error" if alert.fails else "note",
        "locations": [_location(place, sources)],
        "partialFingerprints": {
            "primaryLocationLineHash": line_hash or f"{alert.fingerprint[:16]}:1",
            "leaklabStatement/v1": alert.fingerprint,
        },
        "baselineState": _STATES[statement.worst.status] if statement else "new",
    }
    if statement:
        related = list(enumerate(_related(alert, statement), 1))
        # GitHub shows a related location only where the message links to it.
        links = [f"[{_escaped(words)}]({index})" for index, (_, words) in related]
        message += f" See {', '.join(links)}." * bool(links)
        result["relatedLocations"] = [
            {"id": index, **_location(other, sources, words)} for index, (other, words) in related
        ]
        result["codeFlows"] = _flows(statement, sources)
        result["properties"] = statement.to_json(sources)
    return result | {"message": {"text": message}}


def _accepted(run: CheckedBuild) -> list[dict[str, Any]]:
    words = Wording(run.listings)
    known = triage.statements((e for e in run.judged if e.status == "known"), words.sources)
    return [
        each.to_json(words.sources)
        | {"target": text.title(run), "reason": each.worst.path.declassified or each.worst.reason}
        for each in known
    ]


def sarif_log(runs: Sequence[CheckedBuild]) -> dict[str, Any]:
    """GitHub ignores `suppressions`, so known leaks are among the properties, not the results."""
    every = alerts(runs)
    hashes = functools.cache(lambda path: LineHashes(path.read_bytes().decode()))
    rules = [
        {
            "id": name,
            "name": name,
            "shortDescription": {"text": short},
            "fullDescription": {"text": full},
            "help": {"text": advice},
            "defaultConfiguration": {"level": "error"},
            "properties": {"tags": ["security", "side-channel"]},
        }
        for name, (short, full, advice) in _RULES.items()
    ]
    driver = {"name": "leaklab", "version": importlib.metadata.version("leaklab"), "rules": rules}
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "results": [_result(alert, hashes) for alert in every[:_MOST_RESULTS]],
        "properties": {
            "notes": {text.title(run): extent.of_build(run) for run in runs},
            "accepted": [each for run in runs for each in _accepted(run)],
            "resultsLeftOut": max(len(every) - _MOST_RESULTS, 0),
        },
    }
    return {
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }
