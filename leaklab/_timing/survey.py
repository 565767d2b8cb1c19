"""Runs many calls untracked, to find the few that between them reach all that any reaches."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._inputs.classes import Classes
from leaklab._inputs.population import Batch
from leaklab._simulation.bench import Bench
from leaklab._support.files import MIB
from leaklab._timing.distances import distance_between, distance_needed
from leaklab._timing.secrets import input_size, random_sources
from leaklab._timing.tracking import joined

_MOST_ROWS, _MOST_BYTES = 2048, 16 * MIB
#: In instructions of a single trace, for every 256 traces that are asked for. Lanes that part ways
#: cost as much as so many separate calls.
_WORK, _TRACES = 120_000_000, 256
#: What an instruction costs in a batch, however few lanes run it.
_PARTED = 4
_FIRST_STEP = 16


def own_groups(classes: Classes) -> list[int]:
    """Those with the manifest's own public inputs. The others' may well be invalid."""
    return sorted({group for pair in classes.pairs if pair[1] == 0 for group in pair})


class Survey:
    def __init__(self, bench: Bench, classes: Classes, traces: int) -> None:
        self._bench, self._classes, self._reached = bench, classes, _native.Reached()
        self._costs = [[np.empty((0, 3), np.uint64)] for _ in range(classes.groups)]
        self.own: list[Batch] = []
        self.foreign: list[Batch] = []
        """The chosen calls, by whether they are of `own_groups`."""
        # After one call alone most jumps are known, and batches need not keep them.
        first = classes.batch(np.ones(1, np.uint32), 0)
        (_, costs), _, length = bench.emulator.survey(first, self._reached)
        self.instructions = int(costs[0, 1])
        allowed = _WORK * max(traces / _TRACES, 1)
        self.traces, work = self._run_main_pair(traces, length, allowed)
        """Of the first comparison; fewer than were asked for if the calls are long and diverge."""
        own, main = own_groups(classes), classes.pairs[0]
        further = [group for group in range(classes.groups) if group not in main]
        share = self.traces * allowed / 4 / work / max(len(further), 1)
        numbers = range(min(max(int(share) & ~1, 2), traces))
        if rest := [group for group in further if group in own]:
            self._run(rest, numbers, self.own)
        for group in (group for group in further if group not in own):
            try:
                self._run([group], numbers, self.foreign)
            except _native.Fault as fault:
                if fault.kind == "interrupted":
                    raise
        self.costs: list[NDArray[np.uint64]] = [np.concatenate(each) for each in self._costs]
        """By group: each call's return value, instructions and cycles."""

    def _run_main_pair(self, traces: int, length: int, allowed: float) -> tuple[int, int]:
        """In ever larger steps, while the next cannot overshoot by much. Also returns the work."""
        done, work, step = 0, 0, traces if _PARTED * length * traces < allowed else _FIRST_STEP
        while done < traces:
            numbers = range(done, done := min(done + step, traces))
            cost = self._run(self._classes.pairs[0], numbers, self.own)
            work, step = work + cost, 4 * step
            # Lanes that kept together cost little more when there are more of them.
            if work + cost * min(4, cost / length / _PARTED) > allowed:
                break
        return done, work

    def _run(self, groups: Sequence[int], numbers: range, chosen: list[Batch]) -> int:
        """Returns the work."""
        bench, target, work = self._bench, self._bench.setup.target, 0
        draws = bool(random_sources(target) or target.manifest.memory.accelerators)
        step = 2 * max(min(_MOST_ROWS, _MOST_BYTES // (input_size(target) + 1)) // len(groups), 1)
        for start in numbers[::step]:
            part = np.arange(start, min(start + step, numbers.stop), dtype=np.uint32)
            batches = dict(self._classes.batches(part, groups))
            # Where nothing is drawn at random, a fixed class is one call many times over.
            counts = [len(r) if draws or (r != r[0]).any() else 1 for _, r in batches.values()]
            distinct = zip(batches.values(), counts, strict=True)
            own, rows = joined([(n[:count], r[:count]) for (n, r), count in distinct])
            (_, costs), picks, cost = bench.emulator.survey((own, rows), self._reached)
            chosen.append((own[picks], rows[picks]))
            work += cost
            for group, piece in zip(batches, np.split(costs, np.cumsum(counts)), strict=False):
                self._costs[group].append(np.broadcast_to(piece, (len(batches[group][0]), 3)))
            bench.setup.progress(int(part[-1]) + 1, numbers.stop)
        return work

    def classes_differ(self) -> bool:
        """Whether `leaklab timing` would say so."""
        pairs, chain = self._classes.pairs, self._bench.setup.target.manifest.chain
        costs = [(self.costs[a], self.costs[b]) for a, b in pairs]
        return any(
            distance_between(a[:, column], b[:, column])
            > distance_needed(calls // chain, 2 * len(pairs))
            for a, b in costs
            if (calls := min(len(a), len(b)))
            for column in (1, 2)
        )
