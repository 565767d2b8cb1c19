"""The picture of an attack's progress."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leaklab._report.drawing import label, new_figure, one_panel, plain_numbers

if TYPE_CHECKING:
    import pandas as pd


def progress_figure(curve: pd.DataFrame, title: str, given: Axes | None = None) -> Figure:
    """One panel for each column after the first; `NAME_low` and `NAME_high` give a band.

    `given` axes get the last column.
    """
    curve = curve.dropna(axis="columns", how="all").astype(float)
    across, *columns = (str(name) for name in curve if not str(name).endswith(("_low", "_high")))
    if given is None:
        figure, rows = new_figure(len(columns), width=7, height=1 + 1.9 * len(columns), sharex=True)
    else:
        figure, rows, columns = one_panel(given)[0], [[given]], columns[-1:]
    for [axes], name in zip(rows, columns, strict=True):
        axes.plot(curve[across], curve[name], marker=".")
        if f"{name}_low" in curve:
            axes.fill_between(curve[across], curve[f"{name}_low"], curve[f"{name}_high"], alpha=0.2)
        if curve[across].max() > 30 * curve[across].min() > 0:
            axes.set_xscale("log")
            plain_numbers(axes, "x")
        label(axes, x=across.replace("_", " ") * (name == columns[-1]), y=name.replace("_", " "))
    if given is None:
        figure.suptitle(textwrap.fill(title, 80), fontsize=10, parse_math=False)
    return figure
