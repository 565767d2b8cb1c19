"""Counts the ways that traces take out of decisions, and selects those that take a rare one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from leaklab._inputs.classes import FixedVersusRandom
from leaklab._inputs.population import RANDOM_CLASS, Batch, Mode, Numbers, Population
from leaklab._simulation.bench import BATCH, Bench

#: A way that at least this share of a class's traces take is tested by that class.
COMMON = 1 / 8
#: Selected traces are numbered from here, beyond all others.
_FIRST = 1 << 31
_BYTES_PER_TRACE = 4096


@dataclass
class Census:
    """A way is a digest of a call path, a jump or conditional instruction, and its outcome."""

    traces: int = 0
    counts: Counter[int] = field(default_factory=Counter)
    examples: dict[int, tuple[int, Batch]] = field(default_factory=dict)
    """For each way: the address of its decision, and one trace that took it."""

    @staticmethod
    def of(bench: Bench, batches: Iterable[Batch]) -> Census:
        census = Census()
        for numbers, rows in batches:
            ways, addresses, taken = bench.emulator.ways((numbers, rows))
            census.traces += len(numbers)
            census.counts.update(dict(zip(ways.tolist(), taken.sum(axis=1).tolist(), strict=True)))
            firsts = taken.argmax(axis=1).tolist()
            for way, address, at in zip(ways.tolist(), addresses.tolist(), firsts, strict=True):
                census.examples.setdefault(way, (address, (numbers[at:][:1], rows[at:][:1])))
        return census

    @staticmethod
    def among(
        bench: Bench, population: Population, mode: Mode, count: int, instructions: int
    ) -> Census:
        chunks = bench.chunks(range(1, 2 * count, 2), instructions, _BYTES_PER_TRACE)
        return Census.of(bench, (population.batch(numbers, mode) for numbers in chunks))

    @property
    def common(self) -> set[int]:
        return {way for way, count in self.counts.items() if count >= COMMON * self.traces}


class Selected(FixedVersusRandom):
    """The same classes, of those traces alone whose randomness sends them one way.

    The masks are never set, only chosen from, so they are what they would be on that way.
    """

    def __init__(
        self, classes: FixedVersusRandom, bench: Bench, way: int, instructions: int
    ) -> None:
        super().__init__(classes.population, classes.classes)
        self._bench, self._way, self._instructions = bench, way, instructions
        self._found = np.empty(0, np.uint32)
        self.tried = 0

    def find(self, count: int, most: int) -> int:
        """Tries further traces until `count` took the way or `most` ran. Returns how many did."""
        while len(self._found) < count and self.tried < most:
            missing = (count - len(self._found)) * self.tried // max(len(self._found), 1)
            more = min(max(min(missing, 4 * self.tried), 8 * BATCH), most - self.tried)
            further = range(_FIRST + self.tried, _FIRST + self.tried + more)
            for numbers in self._bench.chunks(further, self._instructions):
                taken = self._takes(self.population.batch(numbers, RANDOM_CLASS))
                self._found = np.append(self._found, taken)
            self.tried += more
        return len(self._found)

    def is_independent_of_secret(self) -> bool:
        """If not, selecting would itself make the classes differ."""
        numbers = self._found[:BATCH]
        return all(
            len(self._takes(self.population.batch(numbers, mode))) == len(numbers)
            for mode in self.modes
        )

    def batch(self, numbers: Numbers, group: int) -> Batch:
        """Trace n is the n-th that took the way. Numbers beyond all campaigns are as they are."""
        if numbers[0] < _FIRST // 2:
            self.find(int(numbers.max()) + 1, _FIRST)
            numbers = self._found[numbers]
        return super().batch(numbers, group)

    def _takes(self, batch: Batch) -> Numbers:
        return batch[0][self._bench.emulator.ways(batch, self._way)[2].any(axis=0)]
