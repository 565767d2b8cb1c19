"""Runs the traces of a simulation into its sums."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from leaklab._assessment.campaign import Campaign
from leaklab._assessment.sums import Column, Pair, PositionSums, Reals, SimulatedTimeSums
from leaklab._inputs import carried
from leaklab._inputs.classes import Classes
from leaklab._inputs.population import Batch
from leaklab._simulation.bench import Bench
from leaklab.errors import LeaklabError


class SimulatedCampaign(Campaign):
    sums: PositionSums | SimulatedTimeSums

    def __init__(
        self, bench: Bench, classes: Classes, *, order: int, separate: bool, memory: int
    ) -> None:
        self.bench, self.classes, self.progress = bench, classes, bench.setup.progress
        self.instructions = bench.pilot(classes.batch(np.ones(1, np.uint32), 0))
        sums = (
            PositionSums(bench, order, classes.groups, separate, memory)
            if bench.setup.model.is_by_position
            else SimulatedTimeSums(bench, order, classes.groups)
        )
        self.chain = bench.setup.target.manifest.chain
        super().__init__(sums, classes.groups, classes.pairs, order)
        self.costs = np.zeros((classes.groups, 2))
        if isinstance(sums, PositionSums):
            # A strong reference would keep each round's sums until the collector ran.
            campaign = weakref.proxy(self)
            sums.refill = lambda: campaign.refill()

    def run(self, stops: Sequence[int]) -> None:
        for stop in stops:
            self.add(range(self.traces, stop), stops[-1])
            self.reached(stop)
        if not len(self.sums.grid.addresses):
            raise self.bench.never_opened()

    def add(self, numbers: range, planned: int) -> None:
        for group, batch in self.batches(numbers):
            self.costs[group] += self.sums.add(batch, group)[:, 1:].sum(axis=0)
            self.counts[group] += len(batch[0])
            self.progress(min(int(batch[0][-1]) + 1, numbers.stop), planned)
        self._steps.append(numbers)

    def refill(self) -> None:
        for step in self._steps:
            if isinstance(step, range):
                for group, batch in self.batches(step):
                    self.sums.add(batch, group)
            else:
                step()

    def batches(
        self, numbers: range, kept_bytes: int = 0, groups: Collection[int] | None = None
    ) -> Iterator[tuple[int, Batch]]:
        if isinstance(self.sums, SimulatedTimeSums):
            kept_bytes += self.bench.bytes_per_recording(self.instructions)
        # Classes alternate, so a chunk of pairs gives each group whole batches.
        pairs = range(numbers.start, numbers.stop, 2)
        chunks = self.bench.chunks(pairs, self.instructions, kept_bytes)
        spans = (np.arange(c[0], min(c[-1] + 2, numbers.stop), dtype=np.uint32) for c in chunks)
        batches = (batch for span in spans for batch in self.classes.batches(span, groups))
        return _ahead(batches) if self.bench.setup.threads > 1 else batches

    def gather(
        self, numbers: range, columns: Sequence[Column], groups: Collection[int] | None = None
    ) -> Iterator[tuple[int, Reals]]:
        """Each group's traces at these columns, a batch at a time."""
        for group, batch in self.batches(numbers, 32 * len(columns), groups):
            yield group, self.sums.gather(batch, columns, self.rare)

    def tiles(
        self, numbers: range, size: int, groups: Collection[int]
    ) -> Iterator[tuple[int, Batch]]:
        """Batches of at most `size` traces whatever the threads, for sums that round."""
        for start in numbers[:: 2 * size]:
            span = np.arange(start, min(start + 2 * size, numbers.stop), dtype=np.uint32)
            yield from self.classes.batches(span, groups)

    @property
    def positions(self) -> PositionSums:
        assert isinstance(self.sums, PositionSums)
        return self.sums

    @property
    def dependent(self) -> int:
        """How many traces may hang together, by being of one chain."""
        return carried.longest(self.chain, self.traces)

    def fresh_numbers(self) -> range:
        """As many traces again, none of which shares a chain with these."""
        start = carried.next_start(self.chain, self.traces)
        return range(start, start + self.traces)

    def mean_costs(self) -> tuple[float, float]:
        """Instructions and cycles of the whole call, in group 0."""
        instructions, cycles = self.costs[0] / self.counts[0]
        return float(instructions), float(cycles)

    def require_traces_in(self, pair: Pair) -> None:
        for group in pair:
            if self.counts[group] < 2:
                raise LeaklabError(
                    f"only {self.counts[group]} of {self.traces} traces have the label {group}, "
                    "so there is nothing to compare; check the labels"
                )


def _ahead(batches: Iterator[tuple[int, Batch]]) -> Iterator[tuple[int, Batch]]:
    """Make the next batch's inputs while this one runs."""
    with ThreadPoolExecutor(1) as maker:
        upcoming = maker.submit(next, batches, None)
        while (batch := upcoming.result()) is not None:
            upcoming = maker.submit(next, batches, None)
            yield batch
