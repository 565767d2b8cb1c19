"""The picture of an attack's progress."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

if TYPE_CHECKING:
    import pandas as pd


def progress_figure(curve: pd.DataFrame, title: str) -> Figure:
    """One panel for each column after the first; `NAME_low` and `NAME_high` give a band."""
    curve = curve.dropna(axis="columns", how="all").astype(float)
    across, *columns = (str(name) for name in curve if not str(name).endswith(("_low", "_high")))
    figure = Figure(figsize=(7, 1 + 1.9 * len(columns)), layout="constrained")
    panels = figure.subplots(len(columns), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(panels, columns, strict=True):
        axes.plot(curve[across], curve[name], marker=".")
        if f"{name}_low" in curve:
            axes.fill_between(curve[across], curve[f"{name}_low"], curve[f"{name}_high"], alpha=0.2)
        axes.set_ylabel(name.replace("_", " "))
        axes.grid(alpha=0.3)
    panels[-1].set_xlabel(across.replace("_", " "))
    if curve[across].max() > 30 * curve[across].min() > 0:
        panels[-1].set_xscale("log")
    figure.suptitle(textwrap.fill(title, 80), fontsize=10, parse_math=False)
    return figure
