"""Tests single bits, and small sets of bits, of every word and transition of a gadget.

Some bits have one joint distribution in both classes exactly if the parity of each subset of them
has. So each test is of how often one parity is odd.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._assessment import statistics
from leaklab._assessment.detection import Detector
from leaklab._assessment.distributions import fill, places, wanted_components
from leaklab._assessment.hits import Exceedances, Hit, Integers, strongest
from leaklab._assessment.plan import Plan
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import Pair, Reals
from leaklab._assessment.tuple_choice import Choice
from leaklab._assessment.tuples import partners_of
from leaklab._findings.excuses import NONE
from leaklab._inputs.population import Batch
from leaklab._simulation.bench import BATCH
from leaklab._support.files import MIB

#: At a budget of 1, for one set of classes: sets of bits times traces, and words.
_MOST_PARITIES, _MOST_WORDS = 4e11, 100_000
#: Without --probing, single bits alone are tested: of so many words at most, on so many traces.
_WORDS_UNASKED, _TRACES_UNASKED = 10_000, 2048
_TILE, _SETS_AT_ONCE = 2048, 1 << 13
Bits = NDArray[np.uint64]
Sets = NDArray[np.int64]


class Probing:
    """A set is a row of indices into the bits of `_keys`, 32 for each."""

    def __init__(
        self, campaign: SimulatedCampaign, detector: Detector, choice: Choice | None, plan: Plan
    ) -> None:
        self._campaign, self._detector, self._sets = campaign, detector, list[Sets]()
        chosen = campaign.positions.varies & ~detector.leaking
        self._traces, most_words = campaign.traces, _MOST_WORDS
        if not plan.probing:
            chosen &= ~detector.leaking.any(axis=1, keepdims=True)
            self._traces, most_words = min(campaign.traces, _TRACES_UNASKED), _WORDS_UNASKED
        is_whole = self._traces == campaign.traces
        self._counts = campaign.counts if is_whole else [self._traces // 2] * campaign.groups
        self.shortfall = max(float(chosen.sum() / (most_words * plan.budget)), 1)
        if self.shortfall > 1 or not chosen.any():
            return
        histograms = _native.Histograms(wanted_components(campaign, chosen))
        fill(campaign, histograms, range(2 * BATCH), 0, 0)
        self._keys = histograms.exceeding(-math.inf)[0]
        self._positions, self._channels = places(campaign, self._keys)
        pilot = self._bits(next(campaign.tiles(range(4 * BATCH), 2 * BATCH, [0]))[1])
        ones = np.bitwise_count(pilot).sum(axis=1)
        self._varies = ((ones > 0) & (ones < 64 * pilot.shape[1])).reshape(-1, 32)
        # The same word passes through several components, and is worth testing once.
        firsts: dict[bytes, int] = {}
        by_word = pilot.reshape(len(self._keys), 32 * pilot.shape[1])
        is_excused = detector.excused[self._positions] != NONE
        self._first = np.zeros(len(self._keys), np.int64)
        for word in np.argsort(is_excused, kind="stable").tolist():
            self._first[word] = firsts.setdefault(by_word[word].tobytes(), word)
        most = int(_MOST_PARITIES * plan.budget / sum(campaign.counts))
        alone, every = np.unique(self._first)[:, np.newaxis], np.arange(32)
        self._add(alone, every[:, np.newaxis], most)
        if not plan.probing:
            return
        self._add(alone.repeat(2, axis=1), np.column_stack(np.triu_indices(32, 1)), most)
        for tuples in choice.tuples if choice else ():
            assert choice
            # Of two words every bit meets every other, and of three those at the same place.
            pairs = np.indices((32, 32)).reshape(2, -1).T
            bits = pairs if tuples.shape[1] == 2 else every[:, np.newaxis].repeat(3, axis=1)
            self._add(self._words_in(choice.columns[tuples]), bits, most)

    def _words_in(self, tuples: Integers) -> Sets:
        """The tuples of words that lie in these tuples of columns."""
        columns = self._positions * len(self._campaign.sums.channels) + self._channels
        words = defaultdict(set)
        for column, word in zip(columns.tolist(), self._first.tolist(), strict=True):
            words[column].add(word)
        products = (
            itertools.product(*(words[column] for column in each)) for each in tuples.tolist()
        )
        found = sorted(
            {tuple(sorted(each)) for product in products for each in product if len(set(each)) > 1}
        )
        return np.array(found, np.int64).reshape(-1, tuples.shape[1])

    def _add(self, words: Sets, bits: Sets, most: int) -> None:
        needed = len(words) * len(bits) / most
        self.shortfall = max(self.shortfall, needed)
        sets = (32 * words[:: max(math.ceil(needed), 1), np.newaxis] + bits).reshape(
            -1, bits.shape[1]
        )
        self._sets.append(sets[self._varies.ravel()[sets].all(axis=1)])

    def _bits(self, batch: Batch) -> Bits:
        sums, emulator = self._campaign.positions, self._campaign.bench.emulator
        return _native.bit_rows(emulator, batch, sums.model, sums.table, self._keys).view(np.uint64)

    def _count(
        self, sets: list[Sets], numbers: range, groups: Collection[int]
    ) -> list[dict[int, Reals]]:
        """By group, in how many traces each set's parity is odd."""
        odd = [{group: np.zeros(len(each)) for group in groups} for each in sets]
        size = (
            int(np.clip(64 * MIB // (4 * BATCH * max(len(self._keys), 1)), 1, _TILE // BATCH))
            * BATCH
        )
        for group, batch in self._campaign.tiles(numbers, size, groups):
            rows = self._bits(batch)
            for own, counts in zip(sets, odd, strict=True):
                for start in range(0, len(own), _SETS_AT_ONCE):
                    part = own[start : start + _SETS_AT_ONCE]
                    parities = functools.reduce(np.bitwise_xor, (rows[bits] for bits in part.T))
                    counts[group][start : start + len(part)] += np.bitwise_count(parities).sum(
                        axis=1, dtype=np.uint16
                    )
        return odd

    def _compared(self, odd: dict[int, Reals], pair: Pair) -> tuple[Reals, Reals]:
        groups = [(self._counts[group], np.stack([odd[group]] * 2)) for group in pair]
        t, evidence = _native.test_sums(groups)
        return t.ravel(), evidence.ravel().astype(np.float64)

    def run(self) -> tuple[list[Hit], int]:
        """Also returns the number of tests."""
        campaign = self._campaign
        if not (tests := sum(map(len, self._sets)) * len(campaign.pairs)):
            return [], 0
        counted = self._count(self._sets, range(self._traces), range(campaign.groups))
        judged = (
            self._judge(sets, odd, pair, tests * self._detector.parts)
            for sets, odd in zip(self._sets, counted, strict=True)
            for pair in campaign.pairs
            if len(sets)
        )
        return list(itertools.chain.from_iterable(judged)), tests

    def _judge(self, sets: Sets, odd: dict[int, Reals], pair: Pair, tests: float) -> list[Hit]:
        campaign, grid = self._campaign, self._campaign.sums.grid
        t, evidence = self._compared(odd, pair)
        found = np.flatnonzero(np.abs(t) > statistics.threshold(tests))
        sets, t, evidence = sets[found], t[found], evidence[found]
        confirmed = evidence > statistics.evidence_needed(tests, campaign.dependent)
        positions, channels = self._positions[sets // 32], self._channels[sets // 32]
        excuses = self._detector.excused[positions].min(axis=1)
        if (doubts := ~confirmed & (excuses == NONE)).any():
            (fresh,) = self._count([sets[doubts]], campaign.fresh_numbers()[: self._traces], pair)
            count = doubts.sum() * len(campaign.pairs) * len(self._sets) * self._detector.parts
            needed = statistics.evidence_needed(count, campaign.dependent)
            confirmed[doubts] = self._compared(fresh, pair)[1] > needed
        shares = [odd[group][found] / self._counts[group] for group in pair]
        gaps = np.abs(shares[0] - shares[1])
        orders = 1 + np.count_nonzero(np.diff(sets // 32, axis=1), axis=1)
        reciprocals = np.full(len(found), sum(1 / self._counts[group] for group in pair))
        own = positions[:, -1], channels[:, -1], orders
        exceedances = Exceedances(*own, t, evidence, confirmed, gaps, gaps / np.abs(t), reciprocals)
        return [
            hit._replace(partners=partners_of(grid, positions[entry], channels[entry]))
            if hit.order > 1
            else hit
            for entry, hit in strongest(exceedances, grid, excuses, pair, "bits")
        ]
