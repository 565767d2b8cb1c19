"""The pictures of a fit."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leaklab._fitting.record import FitRecord, InTime
from leaklab._report.drawing import COLOURS, SOFT, label, new_figure, one_panel, plain_numbers

_CYCLES_SHOWN = 70


def fit_figure(fit: FitRecord, given: Axes | None = None) -> Figure:
    if fit.time and given is None:
        return capture_figure(fit.time, fit.weights, fit.explained_variance)
    figure, axes = one_panel(given, width=6)
    if fit.time:
        _draw_overlay(axes, fit.time, f"{fit.explained_variance:.1%} of the variance explained")
        return figure
    errors = [2 * error for error in fit.errors.values()]
    axes.bar(list(fit.weights), list(fit.weights.values()), 0.6, yerr=errors)
    label(axes, f"{fit.explained_variance:.1%} of the variance explained", y="weight")
    return figure


def capture_figure(time: InTime, weights: Mapping[str, float], explained: float) -> Figure:
    figure, [[overlay], [pulses], [stalls]] = new_figure(3, height=8)
    _draw_overlay(overlay, time, f"{explained:.1%} of the variance explained")
    for index, (name, weight) in enumerate(weights.items()):
        pulse = weight * np.array(time.base.pulses[name])
        cycles = np.arange(len(pulse)) / time.base.samples_per_cycle - time.base.lead
        pulses.plot(cycles, pulse, "-" if index < len(COLOURS) else "--", label=name)
    label(pulses, "The pulse of one bit", "cycles after the instruction", "signal")
    pulses.legend(frameon=False, fontsize=8.5, loc="upper left", bbox_to_anchor=(1, 1))
    _draw_stalls(stalls, time)
    return figure


def _draw_overlay(axes: Axes, time: InTime, title: str) -> None:
    """The stretch in which the model has most to say."""
    length, width = time.simulated.shape
    shown = min(_CYCLES_SHOWN, length)
    start = np.convolve(np.square(time.simulated).sum(axis=1), np.ones(shown), "valid").argmax()
    cycles, part = start + np.arange(shown * width) / width, slice(start, start + shown)
    axes.plot(cycles, time.measured[part].ravel(), color=SOFT, linewidth=0.8, label="measured")
    axes.plot(cycles, time.simulated[part].ravel(), color=COLOURS[1], label="simulated")
    label(axes, f"An unseen trace where the model varies most; {title}", "cycle", "less the mean")
    axes.legend(frameon=False, fontsize=8.5, loc="upper left", bbox_to_anchor=(1, 1))
    plain_numbers(axes, "x")


def _draw_stalls(axes: Axes, time: InTime) -> None:
    found = time.alignment
    late = found.cycles - found.estimates
    axes.step(found.cycles, late, where="post", color=SOFT, linewidth=0.6)
    axes.plot(found.cycles[found.shows], late[found.shows], ".", markersize=3)
    label(axes, "The alignment; dots are instructions that show", "cycle", "cycles late")
    plain_numbers(axes)
