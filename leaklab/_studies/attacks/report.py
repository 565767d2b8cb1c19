"""The report of the `attacks` workflow."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from leaklab._report.drawing import colour_of, label, legend, new_figure, plain_numbers
from leaklab._report.pages import Picture, Section, Table, write_report
from leaklab._studies.attack_cost import FEWEST_FOR_INTERVAL, Cost, draw_costs
from leaklab.errors import LeaklabError

_PANELS_ACROSS = 3


def report(report: Path, notes: list[str], results: list[Path] | None = None) -> None:
    if not results:
        raise LeaklabError("every one of the `cases` is null, so there is nothing to run")
    runs = [json.loads(path.read_text()) for path in results]
    frame = pd.DataFrame(map(_row, runs))
    cells = frame.assign(cell=frame.cost.map(str), condition=frame.noise.map("noise {:g}".format))
    index = ["case", "variant", "model", "keys", "cycles"]
    wide = cells.pivot(index=index, columns="condition", values="cell")
    order = pd.MultiIndex.from_frame(frame[index].drop_duplicates())
    conditions = cells.sort_values("noise").condition.unique()
    needed = Table(
        "traces-needed",
        wide.reindex(index=order, columns=conditions).reset_index(),
        "Traces that gave the key: the median over the keys, with its 95% interval, or with fewer "
        f"than {FEWEST_FOR_INTERVAL} keys their range. A dash was not run.",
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
    columns = ["case", "variant", "model", "noise", "recovered", "left", "control"]
    columns += ["reads", "SNR", "bits of a shuffled index"]
    caption = "Medians and their intervals. A triangle marks a budget that did not suffice."
    picture = Picture("traces-needed", _figure(frame), caption)
    write_report(
        report,
        title="What it costs to recover a key",
        lead=f"{sum(cost.is_met for cost in frame.cost)} of {len(frame)} attacks recovered "
        "at least half of their keys.",
        sections=[
            Section("Traces against noise", [explanation, picture, needed]),
            Section("Every attack and its control", [details, Table("attacks", frame[columns])]),
        ],
        summary=pd.DataFrame(
            {key: run[key] for key in ("target", "variant", "window", "model", "case", "noise")}
            | {"attack": run["attack"]}
            | {"metric": metric, "value": value}
            for run, cost in zip(runs, frame.cost, strict=True)
            for metric, value in (
                run["metrics"]
                | {"median_traces": cost.median if cost.is_met else None}
                | {"budget": run["traces"], "cycles": run["cycles"]}
            ).items()
        ),
        headline=[needed],
        notes=notes,
    )


def _row(run: dict[str, Any]) -> dict[str, Any]:
    metrics, signal = run["metrics"], run.get("signal") or {}
    name, style = "coefficient_accuracy", "{:.1%} right"
    if name not in metrics:
        name, style = "key_rank_bits", "2^{:.0f}"
    return {
        **{key: run[key] for key in ("case", "variant", "model", "noise", "cycles", "keys")},
        "cost": Cost.of(run["traces_by_key"], run["traces"]),
        "reads": signal.get("function"),
        "SNR": signal.get("snr"),
        "bits of a shuffled index": run.get("index_bits"),
        "recovered": f"{round(metrics['key_success'] * run['keys'])} of {run['keys']}",
        "left": style.format(metrics[name]),
        "control": style.format(metrics[f"control_{name}"]),
    }


def _figure(frame: pd.DataFrame) -> Figure:
    cases, noises = frame.groupby(["case", "model"], sort=False), sorted(set(frame.noise))
    across = min(len(cases), _PANELS_ACROSS)
    down = math.ceil(len(cases) / across)
    figure, table = new_figure(down, across, height=0.9 + 2.1 * down, sharey=True)
    panels, handles = [axes for row in table for axes in row], dict[object, Any]()
    for number, (axes, ((case, model), rows)) in enumerate(zip(panels, cases, strict=False)):
        builds = rows.sort_values("noise", kind="stable").groupby("variant", sort=False)
        for place, (variant, own) in enumerate(builds):
            # Spread sideways, since equal costs would hide each other.
            x = own.noise.map(noises.index) + 0.07 * (place - (len(builds) - 1) / 2)
            colour = colour_of(str(variant), frame.variant)
            draw_costs(axes, list(x), list(own.cost), colour, str(variant))
        axes.set(yscale="log", xlim=(-0.4, len(noises) - 0.6))
        axes.set_xticks(range(len(noises)), [f"{noise:g}" for noise in noises])
        plain_numbers(axes, "y")
        title = f"{case}, {model}" if model != frame.model[0] else str(case)
        label(axes, title, "noise", "traces" * (number % across == 0))
        handles |= {line.get_label(): line for line in axes.get_legend_handles_labels()[0]}
    for axes in panels[len(cases) :]:
        axes.set_visible(False)
    legend(figure, list(handles.values()))
    return figure
