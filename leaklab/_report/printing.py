"""Figures and tables for print: PDF with embedded fonts, and LaTeX."""

from __future__ import annotations

import io

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.text import Text

from leaklab._report.drawing import HALF_WIDTH

#: In inches: one column of a two-column paper, and both.
_COLUMN, _BOTH_COLUMNS = 3.33, 7.0
_SMALLEST_POINTS = 5.5
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        # After a row's end, LaTeX would take these for options.
        "[": "{[}",
        "*": "{*}",
        "≥": r"$\geq$",
        "\n": " ",
        "\r": " ",
    }
)


def fit_to_print(figure: Figure) -> None:
    """Shrink a figure made for a screen to one column, or to both if it is a wide one."""
    width = figure.get_figwidth()
    scale = min((_COLUMN if width <= HALF_WIDTH else _BOTH_COLUMNS) / width, 1)
    figure.set_size_inches(width * scale, figure.get_figheight() * scale)
    for text in set(figure.findobj(Text)):
        text.set_fontsize(max(float(text.get_fontsize()) * scale**0.75, _SMALLEST_POINTS))
    for axes in figure.axes:
        for line in axes.lines:
            line.set(lw=line.get_linewidth() * scale, ms=line.get_markersize() * scale)


def plotted_data(figure: Figure) -> pd.DataFrame:
    """The points of every line and the ends of every bar, for drawing the figure another way."""
    parts = []
    for panel, axes in enumerate(figure.axes, 1):
        lines = (line for line in axes.lines if line.get_transform() == axes.transData)
        drawn = [(line.get_label(), np.asarray(line.get_xydata())) for line in lines]
        drawn += [
            (bars.get_label(), np.array([bar.get_bbox().p1 for bar in bars]))
            for bars in axes.containers
            if isinstance(bars, BarContainer)
        ]
        for number, (name, points) in enumerate(drawn, 1):
            series = f"series {number}" if str(name).startswith("_") else name
            named = {"panel": axes.get_title("left") or panel, "series": series}
            x, y = points.reshape(-1, 2).T
            parts.append(pd.DataFrame(named | {"x": x, "y": y}))
    return pd.concat(parts) if parts else pd.DataFrame(columns=["panel", "series", "x", "y"])


def to_pdf(figure: Figure) -> bytes:
    """The same bytes for the same figure. Publishers refuse Matplotlib's default Type 3 fonts."""
    content = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(content, format="pdf", metadata={"CreationDate": None})
    return content.getvalue()


def to_latex(cells: list[list[str]], numeric: list[bool]) -> str:
    """A `tabular` for the package booktabs. The first row of `cells` is the heading."""
    heading, *rows = (" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in cells)
    columns = "".join("r" if is_numeric else "l" for is_numeric in numeric)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", heading, r"\midrule", *rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
