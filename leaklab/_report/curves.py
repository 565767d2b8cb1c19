"""Curves along a window: t, traces and signal-to-noise ratios, labelled by function."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from leaklab._assessment.record import AssessmentRecord
from leaklab._assessment.snr import SnrRecord
from leaklab._assessment.statistics import CUSTOMARY_THRESHOLD
from leaklab._report.drawing import (
    COLOURS,
    INK,
    SOFT,
    colour_of,
    label,
    literal,
    new_figure,
    one_panel,
    plain_numbers,
)
from leaklab._report.thinning import envelope, height_of_infinity

Reals = NDArray[np.float64]
_BANDS = 120
_THRESHOLD: dict[str, Any] = {"color": COLOURS[1], "linewidth": 0.9, "linestyle": "--"}
_CUSTOMARY: dict[str, Any] = {"color": SOFT, "linewidth": 0.7, "linestyle": ":"}


def draw_curve(axes: Axes, values: ArrayLike, least: float = 0, colour: str = COLOURS[0]) -> None:
    """Infinite values are drawn as triangles, beyond `least` and every finite value."""
    curve = np.asarray(values, np.float64)
    edge = height_of_infinity(curve, least)
    positions, kept = envelope(curve)
    axes.plot(positions, kept.clip(-edge, edge), color=colour, linewidth=0.6)
    for sign, marker in ((1, "^"), (-1, "v")):
        if len(infinite := positions[kept == sign * np.inf]):
            heights = np.full(len(infinite), sign * edge)
            axes.plot(infinite, heights, marker, color=INK, markersize=3, label="infinite")
    # A margin keeps a peak in the first or last sample clear of the frame.
    axes.set_xlim(-0.006 * len(curve), 1.006 * max(len(curve) - 1, 1))
    plain_numbers(axes)


def draw_thresholds(axes: Axes, threshold: float, signs: Sequence[int] = (1,)) -> None:
    """The corrected threshold is dashed, and the customary one dotted."""
    for sign in signs:
        axes.axhline(sign * threshold, **_THRESHOLD)
        axes.axhline(sign * CUSTOMARY_THRESHOLD, **_CUSTOMARY)


def draw_t(
    axes: Axes,
    t: ArrayLike,
    threshold: float,
    functions: Sequence[str] = (),
    colour: str = COLOURS[0],
) -> None:
    """A t-curve between its corrected and its customary threshold. `functions` is by sample."""
    draw_curve(axes, t, threshold, colour)
    draw_thresholds(axes, threshold, (1, -1))
    draw_functions(axes, functions)


def draw_functions(axes: Axes, functions: Sequence[str]) -> None:
    """Shade each stretch by the function that holds most of it, and name it above the curve."""
    if not any(functions):
        return
    names, index = np.unique(np.asarray(functions), return_inverse=True)
    edges = np.linspace(0, len(index), min(_BANDS, len(index)) + 1).astype(int)
    owners = np.array([np.bincount(part).argmax() for part in np.split(index, edges[1:-1])])
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.3 * (high - low))
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    spans = zip(edges[starts], edges[[*starts[1:], -1]], owners[starts], strict=True)
    taken: list[list[tuple[float, float]]] = [[], []]
    # The longest stretches choose first, and a name that would cover another is left out.
    for turn, (start, end, owner) in sorted(enumerate(spans), key=lambda s: s[1][0] - s[1][1]):
        if turn % 2:
            axes.axvspan(start - 0.5, end - 0.5, color="#eef1f5", linewidth=0, zorder=0)
        name = str(names[owner])[:40]
        half = min((0.058 * len(name) + 0.08) / inches / 2, 0.5)
        middle = float(np.clip((start + end) / 2 / len(index), half, 1 - half))
        if (end - start) / len(index) < half / 2:
            continue
        for line, others in enumerate(taken):
            if all(abs(middle - centre) > half + reach for centre, reach in others):
                others.append((middle, half))
                place: dict[str, Any] = {"ha": "center", "va": "top", "transform": axes.transAxes}
                axes.text(middle, 0.985 - 0.095 * line, literal(name), size=7, c=SOFT, **place)
                break


def draw_history(
    axes: Axes, histories: Mapping[str, Sequence[tuple[int, float]]], threshold: float
) -> None:
    """Peak |t| against traces, one named line for each history, on logarithmic scales."""
    for name, history in histories.items():
        traces, peaks = np.array(history, np.float64).reshape(-1, 2).T
        axes.plot(traces, np.maximum(peaks, 1), ".-", linewidth=1.2, label=literal(name))
    draw_thresholds(axes, threshold)
    axes.set(xscale="log", yscale="log")
    low, high = axes.get_xlim()
    decade = 10 ** np.floor(np.log10(low))
    axes.set_xlim(decade, max(high, 11 * decade))
    axes.set_ylim(1, max(1.3 * axes.get_ylim()[1], 12))
    plain_numbers(axes)


def assessment_figure(result: AssessmentRecord, given: Axes | None = None) -> Figure:
    colour = _colour(result.origin)
    if given is None:
        figure, [[curve, growth]] = new_figure(1, 2, height=3.3, width_ratios=[3, 1])
        growth.set_prop_cycle(color=[colour])
        draw_history(growth, {"peak": result.history}, result.threshold)
        label(growth, "", "traces", "largest finite |t|")
    else:
        figure, curve = one_panel(given)
    draw_t(curve, result.t, result.threshold, result.functions(), colour)
    title = f"{_title(result.origin)}, {result.traces:,} traces: {result.verdict}"
    label(curve, title, f"sample (dashed: threshold {result.threshold:.2f}; dotted: 4.5)", "t")
    return figure


def traces_figure(
    samples: NDArray[np.floating], origin: Mapping[str, Any], given: Axes | None = None
) -> Figure:
    """One panel for each trace; `given` axes get the first."""
    if given is None:
        figure, rows = new_figure(len(samples), height=0.8 + 1.1 * len(samples), sharex=True)
    else:
        figure, rows = one_panel(given)[0], [[given]]
    for number, ([axes], trace) in enumerate(zip(rows, samples, strict=False)):
        draw_curve(axes, trace, colour=_colour(origin))
        title, x = _title(origin) * (number == 0), "sample" * (number == len(rows) - 1)
        label(axes, title, x, f"trace {origin.get('first', 0) + number}")
    return figure


def snr_figure(result: SnrRecord, given: Axes | None = None) -> Figure:
    figure, axes = one_panel(given, height=3.3)
    draw_curve(axes, result.snr, result.chance, _colour(result.origin))
    axes.axhline(result.chance, **_THRESHOLD)
    draw_functions(axes, result.functions())
    title = f"{_title(result.origin)}, {result.traces:,} traces"
    label(axes, title, "sample (dashed: chance)", "signal-to-noise ratio")
    return figure


def _colour(origin: Mapping[str, Any]) -> str:
    """That of the variant in a name such as `aes128/masked:encrypt`; blue for any other target."""
    bundled = re.fullmatch(r"[\w-]+/([\w-]+):[\w-]+", str(origin["target"]))
    return colour_of(bundled[1]) if bundled else COLOURS[0]


def _title(origin: Mapping[str, Any]) -> str:
    noise = f", noise {origin['noise']:g}" if origin.get("noise") else ""
    model = f" under {origin['model']}{noise}" if origin.get("model") else ""
    return f"{str(origin['target'])[-60:]}{model}"
