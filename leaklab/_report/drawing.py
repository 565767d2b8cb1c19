"""The look that all figures share. None needs pyplot, a display or a change to global settings."""

from __future__ import annotations

import io
import re
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from leaklab._support.files import printable

#: Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a6a00", "#000000")
INK, SOFT, RULE = "#1c2430", "#5a6575", "#dde2e9"
#: In inches: the width of a page's text.
WIDTH = 10.6


def new_figure(
    rows: int = 1, columns: int = 1, *, height: float = 3.0, width: float = WIDTH, **grid: Any
) -> tuple[Figure, list[list[Axes]]]:
    """A figure with its axes by row and column. `grid` goes to `Figure.subplots`."""
    figure = Figure(figsize=(width, height), layout="constrained")
    table = figure.subplots(rows, columns, squeeze=False, **grid)
    for axes in table.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(SOFT)
        axes.tick_params(which="both", color=SOFT, labelcolor=INK, labelsize=8.5)
        axes.set_prop_cycle(color=COLOURS)
        axes.grid(axis="y", color=RULE, linewidth=0.6)
        axes.set_axisbelow(True)
    return figure, [list(row) for row in table]


def literal(text: str) -> str:
    """A user's text as a label, in which Matplotlib would read dollar signs as mathematics."""
    return printable(text).replace("$", r"\$")


def label(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    axes.set_title(literal(title), loc="left", fontsize=10, color=INK)
    axes.set_xlabel(literal(x), fontsize=9, color=SOFT)
    axes.set_ylabel(literal(y), fontsize=9, color=SOFT)


def plain_numbers(axes: Axes, which: str = "xy") -> None:
    """Ticks such as 10,000, also on a logarithmic scale. Call it after setting the scale."""
    for axis in (getattr(axes, f"{name}axis") for name in which):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_formatter(NullFormatter())


def to_svg(figure: Figure) -> str:
    """The same bytes for the same figure, with its letters drawn so that it needs no font."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": "leaklab", "svg.fonttype": "path"}):
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    # A hundredth of a point is finer than any screen, and halves the size of a curve.
    return re.sub(
        r' d="[^"]*"',
        lambda path: " " + " ".join(re.sub(r"(\.\d\d)\d+", r"\1", path[0]).split()),
        text.getvalue(),
    )
