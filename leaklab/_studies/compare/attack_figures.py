"""The figures of attacks across builds."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from leaklab._report.drawing import (
    HALF_WIDTH,
    INK,
    SOFT,
    label,
    legend,
    literal,
    new_figure,
    plain_numbers,
)
from leaklab._studies.attack_cost import draw_costs
from leaklab._studies.compare.figures import build_handles
from leaklab._studies.compare.tables import Results, records

_STYLES: dict[str, tuple[Any, str]] = {"template": ("-", "o"), "neural": ("--", "s")}


def traces_against_noise(results: Results, frame: pd.DataFrame) -> Figure:
    figure, [[axes]] = new_figure(width=HALF_WIDTH, height=3.7)
    noises, builds = sorted(set(frame.noise)), frame.groupby("variant", sort=False)
    for number, (variant, unsorted) in enumerate(builds):
        own, name = unsorted.sort_values("noise"), str(variant)
        # Spread sideways, since equal costs would hide each other.
        places = own.noise.map(noises.index) + 0.03 * (number - (len(builds) - 1) / 2)
        draw_costs(axes, list(places), list(own.cost), results.colour(name), name)
    axes.set_yscale("log")
    axes.set_xticks(range(len(noises)), [f"{noise:g}" for noise in noises])
    plain_numbers(axes, "y")
    label(axes, f"The {frame.attack.iloc[0]} attack", "noise", "traces for the key")
    legend(figure, build_handles(results), 3)
    return figure


def progress(results: Results, frame: pd.DataFrame, column: str, title: str) -> Figure:
    """One column of each build's curve, with its band if there are several keys."""
    figure, [[axes]] = new_figure(width=HALF_WIDTH, height=3.7)
    rows = records(frame)
    for number, row in enumerate(rows):
        curve, colour = pd.DataFrame(row["curve"]).astype(float), results.colour(row["variant"])
        # Each is drawn thinner than the one before, so that none hides another.
        width = 2.6 - 1.6 * number / max(len(rows) - 1, 1)
        axes.plot(
            curve.traces, curve[column], color=colour, lw=width, label=literal(row["variant"])
        )
        if row["keys"] > 1:
            band = curve[f"{column}_low"], curve[f"{column}_high"]
            axes.fill_between(curve.traces, *band, color=colour, alpha=0.12, linewidth=0)
    axes.set_xscale("log")
    plain_numbers(axes, "x")
    if column != "guessing_entropy":
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    label(axes, f"The {rows[0]['attack']} attack at noise {rows[0]['noise']:g}", "traces", title)
    legend(figure, build_handles(results), 3)
    return figure


def messages(results: Results) -> Figure:
    figure, [[bits, whole]] = new_figure(1, 2, height=3.4)
    noises = sorted(set(results.attacks.noise))
    groups = results.attacks.sort_values("noise").groupby(["variant", "attack"])
    for number, (_, frame) in enumerate(groups):
        colour = results.colour(frame.variant.iloc[0])
        line, marker = _STYLES[frame.attack.iloc[0]]
        # Spread sideways, since saturated attacks would hide each other.
        x = np.arange(len(noises)) + 0.025 * (number - (len(groups) - 1) / 2)
        for axes, values in ((bits, frame.bit_accuracy), (whole, frame.message_success)):
            axes.plot(x, values, color=colour, linestyle=line, marker=marker, markersize=4)
        bits.vlines(x, frame.worst_key, frame.best_key, color=colour, linewidth=0.8)
        bits.plot(x, frame.control_bit_accuracy, "x", color=SOFT, markersize=3.5)
    for axes, title, low in (
        (bits, "Message bits read right", 0.45),
        (whole, "Whole messages", -0.05),
    ):
        axes.set_xticks(range(len(noises)), [f"{noise:g}" for noise in noises])
        axes.set_xlim(-0.3, len(noises) - 0.7)
        axes.set_ylim(min(low, axes.get_ylim()[0]), 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        label(axes, title, "noise")
    kinds = [
        Line2D([], [], color=INK, linestyle=line, marker=marker, ms=4, label=name)
        for name, (line, marker) in _STYLES.items()
        if name in set(results.attacks.attack)
    ]
    control = Line2D([], [], color=SOFT, marker="x", ms=4, linestyle="", label="permuted labels")
    legend(figure, [*build_handles(results), *kinds, control])
    return figure
