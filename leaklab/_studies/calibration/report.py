"""The report of the `calibration` workflow."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binomtest

from leaklab._assessment.statistics import POWER
from leaklab._findings.verdict import FALSE_ALARM
from leaklab._report.drawing import COLOURS, SOFT, label, new_figure
from leaklab._report.pages import Picture, Section, Table, write_report
from leaklab._studies.calibration import mutation_tables

_COLUMNS = {
    "even_bit": "a bit set half the time",
    "rare_bit": "a bit set one time in 16",
    "rejected_bit": "a bit in a rejection loop",
}


def report(
    report: Path, nulls: list[Path], sound: list[Path], mutants: list[Path], detection: Path
) -> None:
    trials = mutation_tables.read(mutants)
    gated = pd.DataFrame(_gated(json.loads(path.read_text())) for path in sound)
    gated_table = Table(
        "sound-gadgets", gated, "Sound gadgets: what the gate said, over many seeds"
    )
    cases = [json.loads(path.read_text()) for path in nulls]
    planted = json.loads(detection.read_text())
    alarms = pd.DataFrame(map(_alarms, cases))
    tails = pd.DataFrame(
        {"case": case["case"], "model": case["model"], **row}
        for case in cases
        for row in case["tails"]
    )
    rates = pd.DataFrame(planted["rows"]).assign(rate=lambda rows: rows.found / rows.runs)
    alarm_table = Table("false-alarms", alarms, "Random against random: how many runs did what")
    rate_table = Table("detection", rates, f"One planted leak, {planted['traces']:,} traces a run")
    sections = [
        Section(
            "False alarms",
            [
                "Both classes are random, so every leak reported is false. The assessment is "
                f"built to report one in at most {FALSE_ALARM:g} of such runs. The last two "
                "columns show what the t alone would have said.",
                alarm_table,
                "The gate tests more: distributions, tuples, bits, rare code and rare ways. "
                "These gadgets are sound by construction, so again every leak reported is false.",
                *[gated_table] * bool(sound),
            ],
        ),
        *([mutation_tables.section(trials)] if mutants else []),
        Section(
            "Detection",
            [
                f"Each run states that it finds a gap of {planted['stated']:.3g} standard "
                f"deviations with probability {POWER:g}. Gaussian noise sets the real gap.",
                Picture("detection", _detection_figure(rates, planted["stated"])),
                rate_table,
            ],
        ),
    ]
    figures = [alarms.melt(["case", "model"], var_name="metric").rename(columns={"case": "target"})]
    figures.append(
        rates.assign(target="planted", model="value", metric="detection rate", value=rates.rate)
    )
    if sound:
        melted = gated.melt(["case", "model"], var_name="metric")
        figures.append(melted.rename(columns={"case": "target"}))
    figures += [mutation_tables.summary(trials)] if mutants else []
    if len(tails):
        tails["share"] = tails["count"] / tails["columns"]
        explanation = (
            "A valid p-value falls below a level in at most that share of the columns, so its "
            "curve stays under the diagonal. A finding needs the confirming test. Levels that no "
            "column reached are not drawn."
        )
        blocks = Picture("tails", _tails_figure(tails)), Table("tails", tails)
        sections.insert(1, Section("Tails of the p-values", [explanation, *blocks]))
        figures.append(tails.assign(target=tails.case, metric="tail share", value=tails.share))
    conditions = ["effect", "column", "order", "test", "level"]
    summary = pd.concat(figures).reindex(
        columns=["target", "variant", "window", "model", "metric", "value", *conditions]
    )
    runs = pd.concat([alarms, gated])
    write_report(
        report,
        title="How often the assessment is wrong",
        lead=f"{runs['false alarms'].sum()} false alarms in {runs.runs.sum()} runs."
        + (f" {mutation_tables.headline(trials)}" if mutants else ""),
        sections=sections,
        summary=summary,
        headline=[
            alarm_table,
            *[gated_table] * bool(sound),
            *([mutation_tables.by(trials, "kind")] if mutants else []),
            rate_table,
        ],
    )


def _alarms(case: dict[str, Any]) -> dict[str, Any]:
    runs = pd.DataFrame(case["runs"])
    return {
        **{key: case[key] for key in ("case", "model", "order", "traces")},
        "samples": int(runs.samples.min()),
        "runs": len(runs),
        "false alarms": int((runs.verdict == "leak").sum()),
        "inconclusive": int((runs.verdict == "inconclusive").sum()),
        "t over 4.5": int(runs.over_customary.sum()),
        "t over threshold": int(runs.over_threshold.sum()),
    }


def _gated(case: dict[str, Any]) -> dict[str, Any]:
    runs = pd.DataFrame(case["runs"])
    return {
        **{key: case[key] for key in ("case", "model")},
        "traces": int(runs.traces.min()),
        "tests": int(runs.tests.min()),
        "runs": len(runs),
        "false alarms": int((runs.verdict == "leak").sum()),
        "inconclusive": int((runs.verdict == "inconclusive").sum()),
    }


def _tails_figure(tails: pd.DataFrame) -> Figure:
    figure, [panels] = new_figure(1, tails.column.nunique(), height=3.6, sharey=True)
    limits = [tails.level.min(), tails.level.max()]
    for axes, (column, rows) in zip(panels, tails.groupby("column", sort=False), strict=True):
        axes.plot(limits, limits, ":", color=SOFT)
        for (test, order), curve in rows[rows["count"] > 0].groupby(["test", "order"]):
            style, name = (".--", "Welch's t") if test == "welch" else ("o-", "confirming")
            colour = COLOURS[int(str(order)) - 1]
            axes.plot(
                curve.level, curve.share, style, c=colour, ms=4, label=f"{name}, order {order}"
            )
        axes.set(xscale="log", yscale="log")
        share = "share of columns at or below it" * (axes is panels[0])
        label(axes, _COLUMNS.get(str(column), str(column)), "p-value", share)
    panels[0].legend(fontsize=7.5, frameon=False)
    return figure


def _detection_figure(rates: pd.DataFrame, stated: float) -> Figure:
    figure, [[axes]] = new_figure(width=6)
    bands = [binomtest(*pair).proportion_ci() for pair in zip(rates.found, rates.runs, strict=True)]
    low, high = zip(*bands, strict=True)
    axes.fill_between(rates.effect, low, high, alpha=0.2, linewidth=0)
    axes.plot(rates.effect, rates.rate, ".-", color=COLOURS[0], label="measured, with 95% band")
    axes.plot([stated], [POWER], "x", color=COLOURS[1], label="stated")
    axes.legend(fontsize=8, frameon=False)
    label(axes, "", "gap in standard deviations", "share of runs that found it")
    return figure
