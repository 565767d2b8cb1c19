"""The traces that an attack needs, over the keys that it was tried on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from leaklab._report.drawing import literal

#: With fewer keys, even the least and the most bound the median less surely than 95%.
FEWEST_FOR_INTERVAL = 6


@dataclass(frozen=True)
class Cost:
    """The median and its 95% interval, or the range of a few keys. Infinite is past the budget."""

    median: float
    low: float
    high: float
    budget: int
    keys: int

    @staticmethod
    def of(traces_by_key: Sequence[int | None], budget: int) -> Cost:
        traces = np.sort([math.inf if each is None else each for each in traces_by_key])
        low, high = 0, len(traces) - 1
        if len(traces) >= FEWEST_FOR_INTERVAL:
            # It takes half a second to import, and the default study has one key.
            from scipy.stats import quantile_test

            # The interval is a pair of order statistics, so ranks can stand in for the traces.
            low, high = map(int, quantile_test(np.arange(len(traces))).confidence_interval())
        return Cost(traces[(len(traces) - 1) // 2], traces[low], traces[high], budget, len(traces))

    @property
    def is_met(self) -> bool:
        return math.isfinite(self.median)

    def __str__(self) -> str:
        median, low, high = (
            f"{each:,.0f}" if math.isfinite(each) else f"over {self.budget:,}"
            for each in (self.median, self.low, self.high)
        )
        return median if low == high else f"{median} ({low} to {high})"


def draw_costs(
    axes: Axes, places: Sequence[float], costs: Sequence[Cost], colour: str, name: str
) -> None:
    """A line with error bars. An open triangle stands at a budget that did not suffice."""
    median, low, high, budget = np.array([[c.median, c.low, c.high, c.budget] for c in costs]).T
    is_met, x = np.isfinite(median), np.array(places)
    axes.plot(x, np.where(is_met, median, np.nan), "o-", ms=4, color=colour, label=literal(name))
    axes.vlines(x, np.minimum(low, budget), np.minimum(high, budget), color=colour, linewidth=0.8)
    axes.plot(x[~is_met], budget[~is_met], "^", color=colour, fillstyle="none", ms=6)
