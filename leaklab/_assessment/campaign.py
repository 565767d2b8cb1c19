"""Traces in groups, summed: what the tests read, wherever the traces came from."""

from __future__ import annotations

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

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


def _raise_peak(
    sums: Sums, history: list[tuple[int, float]], index: int, fewest: dict[Pair, int]
) -> None:
    traces, peak = history[index]
    history[index] = traces, max([peak, *(sums.peak(*each) for each in fewest.items())])


class Campaign(ABC):
    def __init__(self, sums: Sums, groups: int, pairs: list[Pair], order: int) -> None:
        self.sums, self.groups, self.pairs, self.order = sums, groups, pairs, order
        self.traces = 0
        self.counts = [0] * groups
        self.history: list[tuple[int, float]] = []
        self._steps: list[Callable[[], None] | range] = []
        """A range stands for adding those traces."""

    @abstractmethod
    def gather(self, numbers: range, columns: Sequence[Column]) -> Iterator[tuple[int, Reals]]:
        """Each group's traces at these columns, a batch at a time."""

    @property
    def dependent(self) -> int:
        """How many traces may hang together."""
        return 1

    def reached(self, traces: int) -> None:
        self.traces = traces
        self.history.append((traces, 0.0))
        fewest = {pair: self.fewest(pair) for pair in self.pairs}
        self.do(
            functools.partial(_raise_peak, self.sums, self.history, len(self.history) - 1, fewest)
        )

    def do(self, step: Callable[[], None]) -> None:
        """A step on the sums. If they come in segments, it is done again for each."""
        step()
        self._steps.append(step)

    def fewest(self, pair: Pair) -> int:
        """A position that every trace visits is never rare, however few they are."""
        return min(FEWEST_VISITS, *(self.counts[group] for group in pair))

    def common(self, pair: Pair) -> NDArray[np.bool_]:
        visits = np.minimum(*map(self.sums.block_visits, pair))
        return self.sums.by_position(visits >= self.fewest(pair))

    @functools.cached_property
    def rare(self) -> NDArray[np.bool_]:
        return np.asarray(~np.all([self.common(pair) for pair in self.pairs], axis=0))
