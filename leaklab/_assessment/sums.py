"""Streaming moments of a campaign: by program position where the model allows, else by time."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._findings.grid import Grid
from leaklab._inputs.population import Batch
from leaklab._simulation.bench import Bench
from leaklab.errors import LeaklabError

Reals = NDArray[np.float64]
Counts = NDArray[np.int64]
#: t and its evidence, each by order, channel and column.
Tests = tuple[Reals, NDArray[np.float32]]
Pair = tuple[int, int]
#: The threshold, the evidence needed, and the fewest visits of a position that is not rare.
Limits = tuple[float, float, int]


class Column(NamedTuple):
    """Samples to look at again: one position's, or those of an instruction's rare positions."""

    position: int | None
    address: int
    channel: int


class PositionSums:
    alignment = "position"

    def __init__(self, bench: Bench, order: int, groups: int, separate: bool, memory: int) -> None:
        self._emulator, model = bench.emulator, bench.setup.model
        self.channels, self.model = model.channels(separate), model.native(separate)
        self.table = _native.Table(self.model, order, groups, memory)
        lightest = min(map(abs, model.weights.values()), default=1e300)
        if max(lightest, model.noise) * self.table.scale < 1:
            raise LeaklabError(
                f"the weight {lightest:g} is too small beside the model's others to be summed; "
                "test that component alone"
            )

    def add(self, batch: Batch, group: int) -> NDArray[np.uint64]:
        """Returns each trace's costs."""
        return self._emulator.accumulate(batch, self.model, self.table, group)[1]

    def peak(self, pair: Pair, fewest: int) -> float:
        return self.table.peak(pair, fewest)

    @functools.cached_property
    def blocks(self) -> tuple[NDArray[np.uint32], list[list[int]]]:
        """Rows of positions, last address, call path, witness number and witness group."""
        return self.table.blocks()

    @functools.cached_property
    def grid(self) -> Grid:
        blocks, call_paths = self.blocks
        return Grid(self.table.addresses(), np.repeat(blocks[:, 2], blocks[:, 0]), call_paths)

    def visits(self, group: int) -> Counts:
        return np.repeat(self.table.visits(group), self.blocks[0][:, 0]).astype(np.int64)

    def spread(self, group: int) -> tuple[Reals, Reals]:
        """The means and variances, by position and channel."""
        return self.table.spread(group)

    def test(self, pair: Pair) -> Tests:
        return self.table.test(pair)

    def screen(self, pair: Pair, limits: Limits, curves: Reals) -> Reals:
        return self.table.screen(pair, limits, curves)

    def widest(self, group: int) -> float:
        """The greatest variance of any sample."""
        return self.table.widest(group)

    @functools.cached_property
    def varies(self) -> NDArray[np.bool_]:
        """By position and channel: whether any two traces differ there."""
        return self.table.varies()

    def keys(self) -> NDArray[np.uint64]:
        """A name for each position, which is the same in any campaign of this target."""
        lengths = self.blocks[0][:, 0].astype(np.int64)
        offsets = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        return np.repeat(self.table.digests(), lengths) + offsets.astype(np.uint64)

    def gather(
        self,
        batch: Batch,
        columns: Sequence[Column],
        rare: NDArray[np.bool_],
        bench: Bench | None = None,
    ) -> Reals:
        """Each trace's mean in each of these distinct columns, or NaN where it has no sample."""
        by_position = np.full((len(rare), len(self.channels)), -1, np.int32)
        pools = {}
        for index, (position, address, channel) in enumerate(columns):
            if position is None:
                pools[address, channel] = index
            else:
                by_position[position, channel] = index
        chosen = (len(columns), by_position, rare)
        emulator = bench.emulator if bench else self._emulator
        return emulator.gather(batch, self.model, self.table, chosen, pools)

    def witnesses(self) -> set[tuple[int, int]]:
        """The (trace number, group) of a few traces that between them reach every block."""
        blocks = self.blocks[0]
        sites = blocks[:, 1].astype(np.uint64) << np.uint64(32) | blocks[:, 2]
        _, first = np.unique(sites, return_index=True)
        return {(int(number), int(group)) for number, group in blocks[first, 3:]}


class TimeSums:
    """A column is a time."""

    alignment = "time"

    def __init__(self, order: int, groups: int, channels: list[tuple[str, ...]]) -> None:
        self._columns, self.channels = _native.Columns(order, groups), channels
        self._addresses = np.empty(0, np.uint32)

    def peak(self, pair: Pair, fewest: int) -> float:
        return self._columns.peak(pair, fewest)

    @property
    def grid(self) -> Grid:
        return Grid(self._addresses, np.zeros_like(self._addresses), [[]])

    def visits(self, group: int) -> Counts:
        return self._columns.spread(group)[0].astype(np.int64)

    def spread(self, group: int) -> tuple[Reals, Reals]:
        _, means, variances = self._columns.spread(group)
        return means[:, np.newaxis], variances[:, np.newaxis]

    def test(self, pair: Pair) -> Tests:
        return self._columns.test(pair)

    def screen(self, pair: Pair, limits: Limits, curves: Reals) -> Reals:
        return self._columns.screen(pair, limits, curves)

    def widest(self, group: int) -> float:
        return float(self.spread(group)[1].max(initial=0))

    def keys(self) -> NDArray[np.uint64]:
        return np.arange(len(self._addresses), dtype=np.uint64)


class SimulatedTimeSums(TimeSums):
    """A column takes its address from the first trace that lasted so long."""

    def __init__(self, bench: Bench, order: int, groups: int) -> None:
        super().__init__(order, groups, bench.setup.model.channels(separate=False))
        self._bench = bench
        self.paths: set[int] = set()
        """Up to two of the ways through the code that traces took."""

    def add(self, batch: Batch, group: int) -> NDArray[np.uint64]:
        recorded = self._bench.record(batch)
        self.paths = set(sorted(self.paths.union(recorded.paths))[:2])
        for row, samples in enumerate(recorded.samples):
            if len(samples) > len(self._addresses):
                alone = self._bench.record((batch[0][row : row + 1], batch[1][row : row + 1]))
                self._addresses = np.append(
                    self._addresses, alone.addresses[len(self._addresses) :]
                )
        self._columns.add(self._rows(recorded.samples), group)
        return recorded.costs

    def _rows(self, samples: list[Reals]) -> Reals:
        rows = np.full((len(samples), max(len(self._addresses), *map(len, samples))), np.nan)
        for row, values in zip(rows, samples, strict=True):
            row[: len(values)] = values
        return rows

    def gather(self, batch: Batch, columns: Sequence[Column], rare: NDArray[np.bool_]) -> Reals:
        times = np.array([column.position for column in columns], np.int64)
        return self._rows(self._bench.record(batch).samples)[:, times]

    def witnesses(self) -> set[tuple[int, int]]:
        return set()


Sums = PositionSums | TimeSums
