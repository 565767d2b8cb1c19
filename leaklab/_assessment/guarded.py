"""Finds further classes for the ways through masked code that the standard ones seldom take.

A mask that is dropped for one command, or in one call of 256, leaks in code that every trace runs.
So whole traces are compared, with the public inputs or the randomness that take that way.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from leaklab._assessment import rounds as rounds_of
from leaklab._assessment.explanation import PowerLeaks
from leaklab._assessment.plan import Plan
from leaklab._assessment.rounds import Round
from leaklab._assessment.ways import Census, Selected
from leaklab._findings.excuses import Excuses
from leaklab._inputs.classes import FixedVersusRandom, is_masked
from leaklab._inputs.population import RANDOM_CLASS, Batch, Population, parts
from leaklab._simulation.bench import BATCH, Bench, population_of
from leaklab._simulation.setup import Setup
from leaklab._simulation.usable_classes import usable_classes
from leaklab._target.faults import described_faults
from leaklab.errors import LeaklabError

#: Of the chance of a false alarm, what the standard classes leave to these.
FALSE_ALARM_SHARE = 0.1
_CLASSES = ("sparse", "dense", "zeros", "equal", "equal-2", "equal-3")
#: A further comparison has this part of the traces, and at least so many if they must be selected.
_PART, _FEWEST = 4, 256
#: At a budget of 1, for all ways: further comparisons, and the instructions that they may take
#: where the standard classes took fewer.
_MOST_ROUNDS, _INSTRUCTIONS = 32, 1e10
#: For one way: the traces to select from, and those after which it is given up if none took it.
_MOST_TRIED, _MOST_IN_VAIN = 1 << 21, 1 << 18
#: What making one byte of input costs, and testing one instruction, in instructions run.
_PER_BYTE, _PER_TEST = 4, 16
_FIRST = np.ones(1, np.uint32)


def applies(setup: Setup, plan: Plan) -> bool:
    is_gate = plan.thorough and plan.has_secret_classes and setup.model.is_by_position
    return is_gate and setup.masks and is_masked(setup.target.manifest)


class Guarded:
    """The further comparisons. All that is public is known after `run`."""

    def __init__(
        self, bench: Bench, classes: FixedVersusRandom, plan: Plan, opened: Sequence[Batch]
    ) -> None:
        """`opened` are inputs with which a search sent some decision a new way."""
        self._bench, self._classes, self._plan, self._opened = bench, classes, plan, opened
        first = classes.batch(_FIRST, 0)
        self._instructions = bench.pilot(first) + _PER_BYTE * first[1].shape[1]
        least = _INSTRUCTIONS * (1 if bench.setup.engine == "lockstep" else 1e-3)
        standard = plan.traces * self._instructions * _PER_TEST * classes.groups / 2
        self._left = max(least, standard) * plan.budget
        self._for_a_look = max(int(least * plan.budget / 16 / self._instructions), BATCH)
        self._traces = max(plan.traces // _PART, min(plan.traces, _FEWEST))
        self._tested: set[int] = set()
        self.rounds: list[Round] = []
        self.names: dict[str, None] = {}
        """Of the classes that were tested."""
        self.notes: list[str] = []
        self.reasons: list[str] = []

    def run(self, excuses: Excuses, leaks: PowerLeaks) -> None:
        for number, (classes, plan) in enumerate(self._comparisons(), 1):
            campaign = rounds_of.start(self._bench, classes, plan)
            campaign.progress = self._bench.setup.quiet().progress
            # Public inputs that the firmware cannot run with are none of its own.
            try:
                with described_faults(self._bench.firmware):
                    campaign.run([plan.traces])
            except LeaklabError as error:
                self.notes[-1] += f" They were left out: {error}."
                continue
            shares = number * (number + 1) / FALSE_ALARM_SHARE
            self.rounds.append(rounds_of.examine(campaign, plan, excuses, leaks, shares))
            self.names |= dict.fromkeys(classes.names.values())
            self.reasons += self.rounds[-1].reasons

    def _fall_short(self, text: str, factor: float) -> None:
        self.reasons.append(f"{text}; {rounds_of.budget_flag(self._plan, factor)}")

    def _comparisons(self) -> Iterator[tuple[FixedVersusRandom, Plan]]:
        rounds, cost = 0, self._traces * self._instructions * _PER_TEST * (len(_CLASSES) + 1) / 2
        examples = self._examples()
        for way, (address, example) in examples.items():
            if way in self._tested:
                continue
            place = self._bench.firmware.describe(address)
            if rounds and (rounds >= _MOST_ROUNDS * self._plan.budget or cost > self._left):
                untested = len(examples.keys() - self._tested)
                text = f"power was not tested on a rare way out of the decision at {place}"
                self._fall_short(text, min(1 + untested / rounds, 4))
                return
            self._tested.add(way)
            further = None
            with suppress(LeaklabError), described_faults(self._bench.firmware):
                further = self._for_way(way, example, place)
            if further:
                rounds, self._left = rounds + 1, self._left - cost
                yield further

    def _examples(self) -> dict[int, tuple[int, Batch]]:
        """Of every way that was seen. Those that the standard classes test are noted as such."""
        bench, classes, examples = self._bench, self._classes, dict[int, tuple[int, Batch]]()
        for group in sorted({random for _, random in classes.pairs}):
            mode = classes.modes[group]
            count = self._plan.traces // 2 if not group or mode.public_varies else BATCH
            count = min(count, self._for_a_look)
            census = Census.among(bench, classes.population, mode, count, self._instructions)
            self._tested |= census.common
            examples = census.examples | examples
        for batch in self._opened:
            with suppress(LeaklabError), described_faults(bench.firmware):
                examples = Census.of(bench, [batch]).examples | examples
        return dict(sorted(examples.items(), key=lambda each: (each[1][0], each[0])))

    def _for_way(
        self, way: int, example: Batch, place: str
    ) -> tuple[FixedVersusRandom, Plan] | None:
        bench, (population, given) = self._bench, self._with_publics_of(example)
        classes = usable_classes(bench, population, names=_CLASSES)[0]
        classes = FixedVersusRandom(
            population, [each._replace(name=f"{each.name}-guarded") for each in classes.classes]
        )
        census = Census.among(bench, population, RANDOM_CLASS, BATCH, self._instructions)
        traces = self._traces
        if way not in census.common:
            selected = Selected(classes, bench, way, self._instructions)
            if not (traces := self._select(selected, place)):
                return None
            classes, given = selected, [*given, "traces selected to take it"]
            batch = selected.batch(np.arange(BATCH, dtype=np.uint32), 0)
            census = Census.of(bench, [batch])
        self._tested |= census.common
        self.notes.append(
            f"The classes named `guarded` take a rare way out of the decision at {place}, with "
            f"{' and '.join(given) or 'the usual inputs'}."
        )
        return classes, replace(self._plan, traces=traces, every=None, shards=())

    def _select(self, selected: Selected, place: str) -> int:
        """How many traces the comparison can have; 0 if it cannot be made."""
        budget = self._plan.budget
        most = int(min(_MOST_TRIED * budget, max(self._left, 0) / self._instructions, 1 << 29))
        is_chained = self._bench.setup.target.manifest.chain > 1
        found = 0 if is_chained else selected.find(1, min(most, _MOST_IN_VAIN, self._for_a_look))
        is_by_secret = bool(found) and not selected.is_independent_of_secret()
        if found and not is_by_secret:
            found = selected.find(self._traces, most)
            is_by_secret = not selected.is_independent_of_secret()
        self._left -= selected.tried * self._instructions
        if is_by_secret:
            return 0  # The timing check has reported that, or it is excused.
        if not found:
            self.notes.append(
                f"No traces could be selected to take a rare way out of the decision at {place}, "
                "so power was not tested there."
            )
        elif found < _FEWEST:
            text = f"too few traces take a rare way out of the decision at {place}"
            self._fall_short(text, 2 * _FEWEST / found)
        return min(found, self._traces) // 2 * 2 if found >= _FEWEST else 0

    def _with_publics_of(self, example: Batch) -> tuple[Population, list[str]]:
        """Also names the public inputs that differ from the usual ones."""
        setup, usual = self._bench.setup, self._classes.population
        own, normal = usual.unpack(example[1]), usual.values(_FIRST, RANDOM_CLASS)
        changed = {
            name: own[name][0].tobytes()
            for name, buffer in setup.target.manifest.buffers.items()
            if {part.role for part in parts(buffer)} == {"public"}
            and not usual.secret_bits[name].any()
            and not buffer.carried
            and (own[name] != normal[name]).any()
        }
        pinned = replace(setup, inputs={**setup.inputs, **changed})
        return population_of(pinned, vary=self._plan.vary, assessing=True), [
            f"`{name}` = {value[:16].hex()}{'...' * (len(value) > 16)}"
            for name, value in changed.items()
        ]
