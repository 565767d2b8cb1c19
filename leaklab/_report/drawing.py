"""The look that all figures share. None needs pyplot, a display or a change to global settings."""

from __future__ import annotations

import io
import re
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, cast

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from leaklab._support.files import printable
from leaklab.errors import LeaklabError

#: Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a6a00", "#000000")
INK, SOFT, RULE = "#1c2430", "#5a6575", "#dde2e9"
#: In inches: the width of a page's text.
WIDTH = 10.6
HALF_WIDTH = 5.1

#: The second of `COLOURS` is the threshold's, so no variant has it.
_VARIANTS = {
    name: colour
    for colour, names in {
        COLOURS[0]: "plain unshared basic leaky aes128-ctr",
        COLOURS[4]: "shuffled blinded",
        COLOURS[2]: "masked original resilient constant-time 2prg",
        COLOURS[3]: "masked-shuffled plus bucketed",
        COLOURS[5]: "shuffled-start masked-bitwise",
        COLOURS[6]: "shuffled-biased masked-portable masked-1",
        "#332288": "masked-2 windowed",
        "#882255": "masked-3 shuffled-ntt-coarse-full",
        COLOURS[7]: "shuffled-ntt-coarse-in-group",
        "#aa4499": "shuffled-ntt-fine",
    }.items()
    for name in names.split()
}
#: For other names, Tol's colours follow, and a grey.
_PALETTE = (*dict.fromkeys(_VARIANTS.values()), "#44aa99", "#888888")


class _Figure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Publishers refuse Matplotlib's default Type 3 fonts."""
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)


def colour_of(variant: str, among: Iterable[str] = ()) -> str:
    """A variant's colour, which follows from its name and is the same in every figure and run.

    Two names may want one colour. Give all the names of a report as `among`, in any order, and
    each has its own: bundled variants choose first, and the others take the next that is free.
    """
    taken: dict[str, str] = {}
    for name in sorted({variant, *among}, key=lambda name: (name not in _VARIANTS, name)):
        # The first four stand for plain, shuffled and masked builds, so others take them last.
        usual, spare = _PALETTE[:4], _PALETTE[4:]
        start = zlib.crc32(name.encode(errors="replace")) % len(spare)
        wanted = [*filter(None, [_VARIANTS.get(name)]), *spare[start:], *spare[:start], *usual]
        beyond = to_hex(tuple(hsv_to_rgb((0.618 * len(taken) % 1, 0.7, 0.7))))
        taken[name] = next((colour for colour in wanted if colour not in taken.values()), beyond)
    return taken[variant]


def new_figure(
    rows: int = 1, columns: int = 1, *, height: float = 3.0, width: float = WIDTH, **grid: Any
) -> tuple[Figure, list[list[Axes]]]:
    """A figure with its axes by row and column. `grid` goes to `Figure.subplots`."""
    figure = _Figure(figsize=(width, height), layout="constrained")
    table = figure.subplots(rows, columns, squeeze=False, **grid)
    for axes in table.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(SOFT)
        axes.tick_params(which="both", color=SOFT, labelcolor=INK, labelsize=8.5)
        axes.set_prop_cycle(color=COLOURS)
        axes.grid(axis="y", color=RULE, linewidth=0.6)
        axes.set_axisbelow(True)
    return figure, [list(row) for row in table]


def one_panel(given: Axes | None, **size: float) -> tuple[Figure, Axes]:
    """The axes that a user gave with their figure, or else a new figure of that `size`."""
    if given is None:
        figure, [[axes]] = new_figure(1, 1, **size)
        return figure, axes
    if not isinstance(given, Axes):
        raise LeaklabError(f"`ax` is one Matplotlib Axes, not {type(given).__name__}")
    return cast(Figure, given.get_figure(root=True)), given


def literal(text: str) -> str:
    """A user's text as a label, in which Matplotlib would read dollar signs as mathematics."""
    return printable(text).replace("$", r"\$")


def label(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    axes.set_title(literal(title), loc="left", fontsize=10, color=INK)
    axes.set_xlabel(literal(x), fontsize=9, color=SOFT)
    axes.set_ylabel(literal(y), fontsize=9, color=SOFT)


def legend(figure: Figure, handles: Sequence[Artist], columns: int = 4) -> None:
    figure.legend(
        handles=handles,
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=9,
        # Tight, since these gaps do not shrink with the figure in print.
        columnspacing=0.8,
        handlelength=1.3,
        handletextpad=0.4,
    )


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
