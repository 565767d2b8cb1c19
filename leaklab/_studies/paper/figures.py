"""Figures at the width of a column. Each is drawn from one frame, which is saved beside it."""

from __future__ import annotations

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text

from leaklab._report.curves import draw_thresholds
from leaklab._report.drawing import colour_of, label, literal, new_figure, plain_numbers

_POINTS = 7
_VARIANTS = {"constant time": "constant-time", "with buckets": "bucketed"}
#: So that lines stay apart in grey print too.
_MARKERS = "os^Dv<>p"


def _for_print(figure: Figure) -> Figure:
    for text in figure.findobj(Text):
        text.set_fontsize(_POINTS)
    for axes in figure.axes:
        axes.tick_params(labelsize=_POINTS)
    return figure


def overview(frame: pd.DataFrame, width: float) -> Figure:
    """A hatched bar is a budget that did not suffice."""
    figure, [[cost, attack]] = new_figure(
        1, 2, width=width, height=0.5 + 0.135 * len(frame), sharey=True
    )
    rows, is_broken = range(len(frame)), frame["traces needed"].notna()
    colours = list(map(colour_of, frame.variant))
    cost.barh(rows, frame.overhead, 0.7, color=colours)
    bars = attack.barh(rows, frame["traces needed"].fillna(frame.budget), 0.7, color=colours)
    for bar, colour, broken in zip(bars, colours, is_broken, strict=True):
        if not broken:
            bar.set(facecolor="white", edgecolor=colour, hatch="//////", linewidth=0.5)
    cost.set_yticks(rows, list(map(literal, frame.scheme + ", " + frame.variant)))
    cost.set_ylim(len(frame) - 0.5, -0.5)
    attack.set(xscale="log", xlim=(0.5, 1e5), xticks=[1, 1e2, 1e4])
    for axes, name in ((cost, "cycles, times"), (attack, "attack traces")):
        axes.grid(False)
        label(axes, x=name)
    return _for_print(figure)


def t_curves(frame: pd.DataFrame, width: float) -> Figure:
    groups = frame.groupby("variant", sort=False)
    figure, panels = new_figure(len(groups), width=width, height=0.3 + 0.75 * len(groups))
    for [axes], (variant, own) in zip(panels, groups, strict=True):
        axes.plot(own["sample"], own.t, linewidth=0.4, color=colour_of(str(variant)))
        draw_thresholds(axes, own.threshold.iloc[0], (1, -1))
        axes.locator_params(axis="x", nbins=5)
        plain_numbers(axes)
        label(axes, str(variant), "sample" * (axes is panels[-1][0]), "t")
    return _for_print(figure)


def lines(frame: pd.DataFrame, width: float, **scales: Any) -> Figure:
    """One line for each column after the first. The name of the columns labels the y axis."""
    figure, [[axes]] = new_figure(width=width, height=0.62 * width)
    across, *names = map(str, frame.columns)
    drawn = [_VARIANTS.get(name, name.rpartition("/")[2]) for name in names]
    for name, variant, marker in zip(names, drawn, _MARKERS, strict=False):
        colour = colour_of(variant, drawn)
        axes.plot(
            frame[across], frame[name], marker=marker, ms=3, lw=1, c=colour, label=literal(name)
        )
    axes.set(**scales)
    if len(frame) <= len(_MARKERS):
        axes.set_xticks(frame[across])
    plain_numbers(axes)
    label(axes, "", across, str(frame.columns.name))
    axes.legend(frameon=False, fontsize=_POINTS)
    return _for_print(figure)
