"""Classes that a user's function of the buffers makes."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from leaklab._inputs.population import FRESH, Batch, Numbers
from leaklab._simulation.bench import Bench, population_of
from leaklab._support.plugins import Function
from leaklab.errors import LeaklabError


class Labelled:
    """Every input is fresh, and a user's function of the buffers gives each trace's group."""

    def __init__(self, bench: Bench, labels: Function, groups: int) -> None:
        self.population, self.groups, self.pairs = population_of(bench.setup), groups, [(1, 0)]
        self.names = {(1, 0): "labels"}
        self._bench, self._labels = bench, labels

    def batches(
        self, numbers: Numbers, groups: Collection[int] | None = None
    ) -> Iterator[tuple[int, Batch]]:
        batch = self.population.batch(numbers, FRESH)
        seen = self._bench.buffers_of(
            self.population, batch, self._bench.emulator.execute(batch)[0]
        )
        labels = np.asarray(self._labels(seen))
        is_whole = labels.dtype.kind in "biu" and labels.shape == numbers.shape
        if not is_whole or labels.min() < 0 or labels.max() >= self.groups:
            raise LeaklabError(
                f"the labels must be one whole number from 0 to {self.groups - 1} for each trace"
            )
        for group in (g for g in np.unique(labels).tolist() if groups is None or g in groups):
            yield group, (numbers[labels == group], batch[1][labels == group])

    def batch(self, numbers: Numbers, group: int) -> Batch:
        return self.population.batch(numbers, FRESH)
