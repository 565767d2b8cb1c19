"""The buckets that make the mean time least, by dynamic programming."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]


class Times(NamedTuple):
    """A distribution."""

    values: Reals
    """Distinct and ascending."""
    counts: Reals

    @staticmethod
    def of(values: NDArray[np.number], counts: NDArray[np.number] | None = None) -> Times:
        distinct, where = np.unique(values, return_inverse=True)
        return Times(distinct.astype(float), np.bincount(where, counts).astype(float))


class Buckets(NamedTuple):
    bounds: list[float]
    """Ascending. Each run waits for the first that it has not passed."""
    mean: float


def best_buckets(times: Times, most: int) -> list[Buckets]:
    """For 1 to `most` buckets. There are never more bounds than distinct times."""
    values, below = times.values, np.append(0, np.cumsum(times.counts))
    # totals[j] is the least total time of the first j values, with a bound at the last of them.
    totals = np.append(0, values * below[1:])
    cuts, found = [np.zeros(len(totals), int)], []
    for _ in range(most):
        end, bounds = len(values), list[float]()
        for cut in reversed(cuts):
            bounds, end = ([float(values[end - 1]), *bounds], cut[end]) if end else (bounds, 0)
        found.append(Buckets(bounds, float(totals[-1] / below[-1])))
        totals, cut = _one_more(values, below, totals)
        cuts.append(cut)
    return found


def _one_more(values: Reals, below: Reals, totals: Reals) -> tuple[Reals, NDArray[np.int_]]:
    """The best start of the last bucket only moves up as its end does, so halving the range of
    ends halves that of starts. Each round does all the ranges of one depth together."""
    better, cuts = np.zeros_like(totals), np.zeros(len(totals), int)
    low, high, first, last = (np.array([edge]) for edge in (1, len(values), 0, len(values) - 1))
    while len(low):
        end = (low + high) // 2
        sizes = np.minimum(last, end - 1) - first + 1
        offsets = np.cumsum(sizes) - sizes
        starts, ends = np.arange(sizes.sum()) - np.repeat(offsets - first, sizes), end.repeat(sizes)
        tried = totals[starts] + values[ends - 1] * (below[ends] - below[starts])
        better[end] = np.minimum.reduceat(tried, offsets)
        cuts[end] = np.maximum.reduceat(np.where(tried == better[ends], starts, 0), offsets)
        halves = np.hstack([[low, end - 1, first, cuts[end]], [end + 1, high, cuts[end], last]])
        low, high, first, last = halves[:, halves[0] <= halves[1]]
    return better, cuts
