"""Traces in groups, summed: what the tests read, wherever the traces came from."""

from __future__ import annotations

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from leaklab._assessment.statistics import FEWEST_VISITS
from leaklab._assessment.sums import Column, Pair, Reals, Sums
from leaklab._simulation.bench import BATCH


def checkpoints(traces: int, every: int | None) -> list[int]:
    """The trace counts at which the peak is noted; by default whole batches, ever further apart."""
    if every:
        return [*range(every, traces, every), traces]
    doublings = (factor * BATCH << shift for shift in range(20) for factor in (8, 12))
    counts = [2 * BATCH, 4 * BATCH, *itertools.takewhile(lambda count: count < traces, doublings)]
    return [count for count in counts if count < traces] + [traces]


class Campaign(ABC):
    def __init__(self, sums: Sums, groups: int, pairs: list[Pair], order: int) -> None:
        self.sums, self.groups, self.pairs, self.order = sums, groups, pairs, order
        self.traces = 0
        self.counts = [0] * groups
        self.history: list[tuple[int, float]] = []

    @abstractmethod
    def gather(self, numbers: range, columns: Sequence[Column]) -> Iterator[tuple[int, Reals]]:
        """Each group's traces at these columns, a batch at a time."""

    @property
    def dependent(self) -> int:
        """How many traces may hang together."""
        return 1

    def reached(self, traces: int) -> None:
        self.traces = traces
        peaks = (self.sums.peak(pair, self.fewest(pair)) for pair in self.pairs)
        self.history.append((traces, max(peaks, default=0.0)))

    def fewest(self, pair: Pair) -> int:
        """A position that every trace visits is never rare, however few they are."""
        return min(FEWEST_VISITS, *(self.counts[group] for group in pair))

    def common(self, pair: Pair) -> NDArray[np.bool_]:
        return np.minimum(*map(self.sums.visits, pair)) >= self.fewest(pair)

    @functools.cached_property
    def rare(self) -> NDArray[np.bool_]:
        return np.asarray(~np.all([self.common(pair) for pair in self.pairs], axis=0))
