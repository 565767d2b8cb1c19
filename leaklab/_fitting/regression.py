"""Streaming least squares with a mean of its own for each sample of a trace.

Those means take up what every trace has in common, such as the cost of fetching an instruction,
so the weights rest on what differs between traces alone.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]
#: Every fifth trace is unseen. The number is odd because classes alternate.
UNSEEN = 5
#: A weight counts from so many standard errors. A spurious one would make a model's smallest
#: weight tiny, and with it every verdict under noise inconclusive.
_SIGNIFICANT = 4.0
_ROUNDING = 1e-6
CONSTANT = "the same in every trace, so these traces cannot weigh it"


class Sums:
    """Of tables (samples, components and then the measurement), taken about the table `pivot`."""

    def __init__(self, pivot: Reals) -> None:
        self._pivot = pivot
        self.products = np.zeros((pivot.shape[1], pivot.shape[1]))
        self.totals, self.counts = np.zeros_like(pivot), np.zeros(len(pivot))

    def add(self, table: Reals) -> None:
        self.lengthen(len(table))
        deviations = table - self._pivot[: len(table)]
        self.products += deviations.T @ deviations
        self.totals[: len(table)] += deviations
        self.counts[: len(table)] += 1

    def lengthen(self, samples: int) -> None:
        if (more := samples - len(self.counts)) > 0:
            self._pivot = np.pad(self._pivot, ((0, more), (0, 0)), "edge")
            self.totals = np.pad(self.totals, ((0, more), (0, 0)))
            self.counts = np.pad(self.counts, (0, more))

    def about(self, other: Sums) -> Reals:
        """The sums of products about the other's means."""
        means = other.totals / np.maximum(other.counts, 1)[:, np.newaxis]
        mixed = self.totals.T @ means
        return np.asarray(self.products - mixed - mixed.T + means.T * self.counts @ means)


class Solution(NamedTuple):
    weights: dict[str, float]
    errors: dict[str, float]
    noise: float
    explained: float
    left_out: dict[str, str]


def solve(seen: Sums, unseen: Sums, names: list[str]) -> Solution:
    """Fit on `seen`, dropping components until all are significant, and score on `unseen`."""
    seen.lengthen(len(unseen.counts))
    unseen.lengthen(len(seen.counts))
    products = seen.about(seen)
    kept, left_out = _independent(products, names)
    while kept:
        inverse = np.linalg.inv(products[np.ix_(kept, kept)])
        weights = inverse @ products[kept, -1]
        freedom = seen.counts.sum() - np.count_nonzero(seen.counts) - len(kept)
        variance = max(products[-1, -1] - weights @ products[kept, -1], 0) / max(freedom, 1)
        errors = np.sqrt(variance * inverse.diagonal())
        least = np.maximum(_SIGNIFICANT * errors, _ROUNDING * np.abs(weights).max())
        if (np.abs(weights) > least).all():
            break
        weakest = int(np.argmin(np.abs(weights) / np.maximum(least, 1e-300)))
        left_out[names[kept.pop(weakest)]] = f"its weight is smaller than {least[weakest]:.2g}"
    else:
        return Solution({}, {}, 0, 0, left_out)
    residual, tested = np.zeros(len(products)), unseen.about(seen)
    residual[kept], residual[-1] = -weights, 1
    explained = 1 - residual @ tested @ residual / tested[-1, -1] if tested[-1, -1] > 0 else 0
    is_exact = variance * freedom < _ROUNDING**2 * products[-1, -1]
    return Solution(
        {names[index]: float(weight) for index, weight in zip(kept, weights, strict=True)},
        {names[index]: float(error) for index, error in zip(kept, errors, strict=True)},
        0.0 if is_exact else math.sqrt(variance),
        min(float(explained), 1.0),
        left_out,
    )


def _independent(products: Reals, names: list[str]) -> tuple[list[int], dict[str, str]]:
    """The components that vary otherwise than those before them, and why the rest do not."""
    kept: list[int] = []
    left_out = {}
    for index, name in enumerate(names):
        own, shared = products[index, index], products[kept, index]
        if own < _ROUNDING:
            left_out[name] = CONSTANT
        elif own - shared @ np.linalg.solve(products[np.ix_(kept, kept)], shared) < 1e-9 * own:
            left_out[name] = "these traces cannot tell it from the others, which take its weight"
        else:
            kept.append(index)
    return kept, left_out
