"""Sums traces that are already made, whose groups are known beforehand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._assessment.campaign import Campaign
from leaklab._assessment.sums import Column, Pair, Reals, TimeSums
from leaklab._simulation.setup import Progress
from leaklab._simulation.source import TraceSource

#: The sums take these as they are.
_SUMMED_TYPES = (np.int8, np.uint8, np.int16, np.uint16, np.float32)


class StoredSums(TimeSums):
    """A sample's number stands for its address, so that each is judged on its own."""

    def __init__(self, order: int, groups: int, width: int) -> None:
        super().__init__(order, groups, [()])
        self._addresses, self.shortest = np.arange(width, dtype=np.uint32), width
        self.shortest_trace = self._added = 0
        self.lengths = _native.Columns(1, groups)

    def add_rows(self, samples: Reals, groups: NDArray[np.uint8]) -> None:
        lengths = np.full((len(samples), 1), float(samples.shape[1]))
        if samples.dtype.kind == "f" and np.isnan(samples.max()):
            lengths -= np.isnan(samples).sum(axis=1, keepdims=True)
        if lengths.min() < self.shortest:
            self.shortest, self.shortest_trace = (
                int(lengths.min()),
                self._added + int(lengths.argmin()),
            )
        self._added += len(samples)
        self._columns.add(samples, groups)
        self.lengths.add(lengths, groups)


class StoredCampaign(Campaign):
    sums: StoredSums

    def __init__(
        self,
        source: TraceSource,
        shape: tuple[int, np.dtype[Any]],
        labels: NDArray[np.uint8],
        pairs: list[Pair],
        order: int,
        progress: Progress,
    ) -> None:
        """`shape` is the width and type of the samples, and `labels` each trace's group."""
        width, own = shape[0], shape[1].newbyteorder("=")
        groups = max(int(labels.max()) + 1, 2)
        super().__init__(StoredSums(order, groups, width), groups, pairs, order)
        self._source, self._labels, self._progress = source, labels, progress
        self._dtype = own if own in _SUMMED_TYPES else np.dtype(np.float64)
        self.counts = np.bincount(labels, minlength=groups).tolist()

    def _blocks(self) -> Iterator[tuple[int, Reals]]:
        done, rows = 0, range(len(self._labels))
        for samples, _ in self._source.blocks(rows, dtype=self._dtype, padding=np.nan):
            yield done, samples
            self._progress(done := done + len(samples), len(rows))

    def run(self, stops: Sequence[int]) -> None:
        noted = set(stops)
        for first, samples in self._blocks():
            start, end = first, first + len(samples)
            for stop in [*(stop for stop in stops if first < stop < end), end]:
                self.sums.add_rows(samples[start - first : stop - first], self._labels[start:stop])
                if stop in noted:
                    self.reached(stop)
                start = stop

    def gather(self, numbers: range, columns: Sequence[Column]) -> Iterator[tuple[int, Reals]]:
        times = np.array([column.position for column in columns], np.int64)
        for first, samples in self._blocks():
            labels = self._labels[first : first + len(samples)]
            chosen = samples[:, times].astype(np.float64)
            yield from ((group, chosen[labels == group]) for group in range(self.groups))
