"""The `hardening` workflow: findings and cycles before and after `harden`."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import pandas as pd

import leaklab
from leaklab._report.pages import Section, Table, write_report
from leaklab._support.files import to_json, write_text

_MANIFEST = "hardened.toml"
_MEASURES = ["findings before", "findings after", "cycles before", "cycles after", "more cycles"]
_MEASURES += ["more if wiped everywhere", "more bytes"]


def repair(
    result: Path,
    folder: Path,
    earlier: list[Path],
    name: str,
    target: str,
    build: str,
    **options: Any,
) -> None:
    done = leaklab.harden(
        earlier[0] / _MANIFEST if earlier else target, out=folder, threads=1, **options
    )
    before, after, wiped = done.cost_before, done.cost_after, done.cost_of_wiping_everywhere
    findings = [
        sum(not each.declassified for each in gate.assessments[0].findings)
        for gate in (done.before, done.after)
    ]
    measures = [*findings, before.cycles, after.cycles, after.cycles / before.cycles - 1]
    measures += [
        wiped.cycles / before.cycles - 1 if wiped else math.nan,
        after.bytes - before.bytes,
    ]
    row: dict[str, Any] = {
        "target": target,
        "variant": name,
        "build": build,
        "verdict": done.verdict,
    }
    row |= {"model": options["model"], "traces": done.after.assessments[0].traces}
    row["left"] = ", ".join(sorted({each.cause for each in done.remaining})) or None
    write_text(result, to_json(row | dict(zip(_MEASURES, measures, strict=True))))


def confirm(result: Path, folder: Path, name: str, target: str, build: str, **options: Any) -> None:
    gate = leaklab.check(folder / _MANIFEST, classes=["sparse"], threads=1, **options)
    (found,) = gate.assessments
    row: dict[str, Any] = {
        "variant": name,
        "build": build,
        "model": options["model"],
        "verdict": found.verdict,
    }
    row |= {"traces": found.traces, "findings": sum(not f.declassified for f in found.findings)}
    write_text(result, to_json(row))


def report(report: Path, results: list[Path], confirmed: list[Path], notes: list[str]) -> None:
    frame = pd.DataFrame(json.loads(path.read_text()) for path in results)
    formats = dict.fromkeys(_MEASURES[:4], ",.0f") | dict.fromkeys(_MEASURES[4:6], ".1%")
    shown = frame[["variant", "build", "model", "verdict", "traces", *_MEASURES, "left"]]
    caption = "The verdict is the whole gate's on the result. `left` names the causes that remain."
    caption += " Each model's repair starts from the one before. Cycles are estimates."
    long = pd.DataFrame(json.loads(path.read_text()) for path in confirmed)
    long_table = Table("long-tests", long, "The gate on each last repair, with one sparse secret.")
    table = Table("hardening", shown.dropna(axis="columns", how="all"), caption, formats)
    by_model = frame.groupby("model", sort=False)
    costs = [
        f"Under `{model}`, {sum(own.verdict == 'clean')} of {len(own)} results are clean. A repair "
        f"costs {own['more cycles'].median():.1%} more cycles at the median, and "
        f"{own['more cycles'].max():.1%} at most."
        for model, own in by_model
    ]
    costs.append(
        f"At {long.traces.max():,} traces, {sum(long.verdict == 'clean')} of {len(long)} are clean."
    )
    summary = frame.assign(window=None).melt(
        ["target", "variant", "window", "model", "build"], _MEASURES, "metric"
    )
    write_report(
        report,
        title="Repairing masked code",
        lead="What `leaklab harden` finds in masked C, and what its repair costs.",
        sections=[Section("Before and after", [costs, table, long_table])],
        summary=summary.assign(metric=summary.metric.str.replace(" ", "_")),
        headline=[table],
        conclusion=costs,
        notes=notes,
    )
