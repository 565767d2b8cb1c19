"""Streaming moments of a campaign: by program position where the model allows, else by time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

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
#: Keeps the greatest |t| in the curves, and gives a row for each test that passes the limits.
Screen = Callable[[Pair, Limits, Reals], Reals]
_Kind = TypeVar("_Kind", bound=np.generic)

_PAGES_AT_ONCE = 64


class Names(NamedTuple):
    """Of the positions, which are the same in any campaign of this target."""

    digests: NDArray[np.uint64]
    lengths: NDArray[np.uint32]
    """Like `digests`, by block."""

    def by_position(self) -> NDArray[np.uint64]:
        starts = np.cumsum(self.lengths, dtype=np.uint64) - self.lengths
        every = np.arange(self.lengths.sum(), dtype=np.uint64)
        return np.asarray(np.repeat(self.digests - starts, self.lengths) + every)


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
        self._order = order
        self.refill: Callable[[], None] = lambda: None
        """Adds all the traces again."""
        self._segments: list[tuple[int, int]] = []
        self._summaries: dict[tuple[int, int], list[float]] = {}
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

    def block_visits(self, group: int) -> Counts:
        return self.table.visits(group).astype(np.int64)

    def by_position(self, by_block: NDArray[_Kind]) -> NDArray[_Kind]:
        return np.repeat(by_block, self.blocks[0][:, 0])

    def visits(self, group: int) -> Counts:
        return self.by_position(self.block_visits(group))

    def segments(self) -> Iterator[tuple[int, int]]:
        """Yields while the table holds each one's pages. All but one cost a run of every trace."""
        self._segments = self._segments or self.table.segments()
        for number, segment in enumerate(self._segments[:]):
            if number:
                self.table.hold(*segment)
                self._segments.insert(0, self._segments.pop(number))
                self.refill()
            if segment not in self._summaries:
                self._summaries[segment] = self.table.summarise(self._varies)
            yield segment

    def parts(self) -> Iterator[Iterator[Screen]]:
        """For each segment, a way to screen it in pieces that bound the memory."""
        for start, end in self.segments():
            firsts = range(start, end, _PAGES_AT_ONCE)
            pages = ((first, min(first + _PAGES_AT_ONCE, end)) for first in firsts)
            yield (functools.partial(self.table.screen, pages=each) for each in pages)

    def spread(self, group: int) -> tuple[Reals, Reals]:
        """The means and variances, by position and channel."""
        both = np.zeros((2, *self._varies.shape))
        for _ in self.segments():
            self.table.spread(group, both)
        return both[0], both[1]

    def test(self, pair: Pair) -> Tests:
        shape = (self._order, *self._varies.shape[::-1])
        tests = np.zeros(shape), np.zeros(shape, np.float32)
        for _ in self.segments():
            self.table.test(pair, *tests)
        return tests

    @functools.cached_property
    def _varies(self) -> NDArray[np.bool_]:
        return np.zeros((len(self.grid.addresses), len(self.channels)), bool)

    def _summarise(self) -> None:
        if len(self._summaries) < max(len(self._segments), 1):
            list(self.segments())

    def widest(self, group: int) -> float:
        """The greatest variance of any sample."""
        self._summarise()
        return max(each[group] for each in self._summaries.values())

    @property
    def varies(self) -> NDArray[np.bool_]:
        """By position and channel: whether any two traces differ there."""
        self._summarise()
        return self._varies

    def names(self) -> Names:
        return Names(self.table.digests(), self.blocks[0][:, 0].copy())

    def gather(self, batch: Batch, columns: Sequence[Column], rare: NDArray[np.bool_]) -> Reals:
        """Each trace's mean in each of these distinct columns, or NaN where it has no sample."""
        return self.gather_on(self._emulator, batch, columns, rare)[1]

    def gather_on(
        self,
        emulator: _native.Emulator,
        batch: Batch,
        columns: Sequence[Column],
        rare: NDArray[np.bool_],
    ) -> tuple[NDArray[np.uint8], Reals]:
        """First gives the buffers after each call."""
        by_position = np.full((len(rare), len(self.channels)), -1, np.int32)
        pools = {}
        for index, (position, address, channel) in enumerate(columns):
            if position is None:
                pools[address, channel] = index
            else:
                by_position[position, channel] = index
        chosen = (len(columns), by_position, rare)
        (after, _), means = emulator.gather(batch, self.model, self.table, chosen, pools)
        return after, means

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

    def parts(self) -> Iterator[Iterator[Screen]]:
        yield iter([self._columns.screen])

    block_visits = visits

    def by_position(self, by_block: NDArray[_Kind]) -> NDArray[_Kind]:
        """Each column is a block."""
        return by_block

    def widest(self, group: int) -> float:
        return float(self.spread(group)[1].max(initial=0))

    def names(self) -> Names:
        return Names(np.zeros(1, np.uint64), np.array([len(self._addresses)], np.uint32))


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
