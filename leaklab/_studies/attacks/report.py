"""The report of the `attacks` workflow."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from leaklab._report.drawing import COLOURS, SOFT, label, literal, new_figure, plain_numbers
from leaklab._report.pages import Picture, Section, Table, write_report
from leaklab.errors import LeaklabError

_PANELS_ACROSS = 3


def report(report: Path, notes: list[str], results: list[Path] | None = None) -> None:
    if not results:
        raise LeaklabError("every one of the `cases` is null, so there is nothing to run")
    runs = [json.loads(path.read_text()) for path in results]
    frame = pd.DataFrame(map(_row, runs)).astype({"traces needed": float})
    frame["cost"] = frame.cycles / frame.groupby("case").cycles.transform("first")
    frame["condition"] = frame.model + ", noise " + frame.noise.map("{:g}".format)
    cells = frame.assign(
        cell=[_cell(*row) for row in frame[["traces needed", "budget"]].to_numpy()]
    )
    wide = cells.pivot(index=["case", "variant", "cycles"], columns="condition", values="cell")
    order = pd.MultiIndex.from_frame(frame[["case", "variant", "cycles"]].drop_duplicates())
    needed = Table(
        "traces-needed",
        wide.reindex(index=order, columns=frame.condition.unique()).reset_index(),
        "Traces from which every attacked key was recovered",
    )
    explanation = (
        "Profiling uses other keys on the attacker's own device, and is not counted. An attack "
        "that failed shows the budget that it was given; that is no proof that more traces or a "
        "better attack would fail too. Cycles are estimates for the attacked operation."
    )
    details = (
        "What is left is the mean rank of the whole key for AES, and the share of right "
        "coefficients for ML-KEM. The control is the same attack with permuted labels, and should "
        "stay at chance: about 2^127, 38% for a small vector, and 0% in the NTT domain. "
        "`leaklab replay experiments/CASE/VARIANT/MODEL/noise-N` runs any row again."
    )
    columns = ["case", "variant", "condition", "recovered", "budget", "left", "control"]
    picture = Picture(
        "traces-needed", _figure(frame), "An arrow marks a budget that was too small."
    )
    write_report(
        report,
        title="What it costs to recover a key",
        lead=f"{frame['traces needed'].notna().sum()} of {len(frame)} attacks recovered every key.",
        sections=[
            Section("Traces against cost", [explanation, picture, needed]),
            Section("Every attack and its control", [details, Table("attacks", frame[columns])]),
        ],
        summary=pd.DataFrame(
            {key: run[key] for key in ("target", "variant", "window", "model", "case", "noise")}
            | {"metric": metric, "value": value}
            for run in runs
            for metric, value in (
                run["metrics"] | {"budget": run["traces"], "cycles": run["cycles"]}
            ).items()
        ),
        headline=[needed],
        notes=notes,
    )


def _row(run: dict[str, Any]) -> dict[str, Any]:
    metrics = run["metrics"]
    name, style = "coefficient_accuracy", "{:.1%} right"
    if name not in metrics:
        name, style = "key_rank_bits", "2^{:.0f}"
    return {
        **{key: run[key] for key in ("case", "variant", "model", "noise", "cycles")},
        "traces needed": metrics["traces_needed"],
        "budget": run["traces"],
        "recovered": f"{round(metrics['key_success'] * run['keys'])} of {run['keys']}",
        "left": style.format(metrics[name]),
        "control": style.format(metrics[f"control_{name}"]),
    }


def _cell(needed: float, budget: float) -> str:
    return f"failed with {budget:,.0f}" if math.isnan(needed) else f"{needed:,.0f}"


def _figure(frame: pd.DataFrame) -> Figure:
    cases = frame.groupby("case", sort=False)
    across = min(len(cases), _PANELS_ACROSS)
    down = math.ceil(len(cases) / across)
    figure, table = new_figure(down, across, height=0.4 + 2.1 * down, sharex=True)
    panels = [axes for row in table for axes in row]
    for axes, (case, rows) in zip(panels, cases, strict=False):
        _draw_case(axes, rows)
        label(axes, str(case), "traces")
    for axes in panels[len(cases) :]:
        axes.set_visible(False)
    panels[0].set_xlim(0.5, 4 * frame.budget.max())
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=4)
    return figure


def _draw_case(axes: Axes, rows: pd.DataFrame) -> None:
    variants, conditions = rows.drop_duplicates("variant"), rows.groupby("condition", sort=False)
    for number, (condition, own) in enumerate(conditions):
        places = pd.Series(range(len(own)), own.index) + 0.2 * (number - (len(conditions) - 1) / 2)
        colour, failed = COLOURS[number % len(COLOURS)], own["traces needed"].isna()
        axes.plot(own["traces needed"], places, "o", color=colour, label=literal(str(condition)))
        axes.plot(own.budget[failed], places[failed], ">", color=colour, fillstyle="none")
    names = [
        f"{variant.removeprefix('shuffled-ntt-')}\n{cost:.2f} times the cycles"
        for variant, cost in zip(variants.variant, variants.cost, strict=True)
    ]
    axes.set(xscale="log", ylim=(len(names) - 0.5, -0.5))
    axes.set_yticks(range(len(names)), names, fontsize=7.5, color=SOFT)
    axes.xaxis.set_major_locator(LogLocator(base=100))
    plain_numbers(axes, "x")
