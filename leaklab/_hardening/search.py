"""Finds a cheap repair by trying it: free changes first, then wipes, then fewer wipes.

Each test tries changes all over the program at once, and credits what it finds to the nearest. So
the number of tests hardly grows with the program.
"""

from __future__ import annotations

import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from leaklab._assessment.plan import Plan
from leaklab._assessment.simulated import assess_campaign
from leaklab._hardening import rewrites
from leaklab._hardening.leaks import Leak, leaks_of
from leaklab._hardening.profile import take_profile
from leaklab._hardening.program import Program, Rewrite
from leaklab._hardening.wipes import COSTS, KINDS, Wipes, instructions_for, is_possible
from leaklab._hardening.workshop import Build, Workshop

_MOST_WIPING_ROUNDS = 24
#: Free changes that are tried together lie so many instructions apart.
_APART = 3
_BUS = ("bus", "address", "data", "stored", "loaded", "read_bus", "elmo_bus")


class Search:
    def __init__(self, workshop: Workshop, program: Program, plan: Plan, seed: int) -> None:
        self._workshop, self.program = workshop, program
        self.plan, self.seed, self.tests = plan, seed, 0
        self.on_test: Callable[[], None] = lambda: None
        self.wipes: dict[int, dict[str, str]] = {}
        self.leaks: list[Leak] = []
        self.unchanged = workshop.build(program, {})
        self.profile = take_profile(self.unchanged.setup, self.unchanged.numbers)
        self._addresses = {number: address for address, number in self.unchanged.numbers.items()}
        self._restructured: set[int] = set()

    def build(self, wipes: Wipes | None = None, program: Program | None = None) -> Build:
        program, wipes = program or self.program, self.wipes if wipes is None else wipes
        inserted = {n: instructions_for(program, self.profile, n, own) for n, own in wipes.items()}
        return self._workshop.build(program, inserted)

    def test(self, wipes: Wipes | None = None, program: Program | None = None) -> list[Leak]:
        build = self.build(wipes, program)
        result, _ = assess_campaign(replace(build.setup.quiet(), seed=self.seed), self.plan)
        self.tests += 1
        self.on_test()
        return leaks_of(result, build.numbers, build.setup.model.weights)

    def _adopt(self, program: Program) -> None:
        if program is not self.program:
            self.program, bare = program, self._workshop.build(program, {})
            self.profile = take_profile(bare.setup, bare.numbers)

    def rearrange(self, most_tests: int) -> None:
        """Swap, widen, rename and reorder, wherever that saves a wipe. There MUST be none yet."""
        program, leaks, tried = self.program, self.test(), set[Hashable]()
        for _ in range(most_tests):
            if not (chosen := self._next_rewrites(program, leaks, tried)):
                break
            after = self.test(program=program.rewritten(chosen))
            spans = [sorted(program.ranks[number] for number in each) for each in chosen]
            old, new = (_by_nearest(program, spans, each) for each in (leaks, after))
            kept = {i for i in range(len(chosen)) if self._cost(new[i]) < self._cost(old[i])}
            leaks = [leak for i in range(len(chosen)) for leak in (new if i in kept else old)[i]]
            if kept:
                program = program.rewritten(chosen[i] for i in sorted(kept))
        self._adopt(program)

    def _cost(self, leaks: Iterable[Leak]) -> int:
        """Roughly, the cycles that wiping would take. Only a wipe for a value is never enough."""
        needs = {
            (leak.site, "bus" if leak.component in _BUS else (*leak.cures, "")[0]) for leak in leaks
        }
        costs = COSTS | {"bus": 2, "": 10}
        return sum(costs[kind] * self.profile.visits.get(site, 1) for site, kind in needs)

    def _next_rewrites(
        self, program: Program, leaks: Sequence[Leak], tried: set[Hashable]
    ) -> list[Rewrite]:
        chosen, taken = [], set[int]()
        ordered = [(leak.site, leak) for leak in leaks if leak.site >= 0 and leak.cures]
        ordered.sort(
            key=lambda each: (-self.profile.visits.get(each[0], 0), program.ranks[each[0]])
        )
        for site, leak in ordered:
            if program.ranks[site] in taken:
                continue
            for rewrite in filter(None, self._candidates(program, site, leak)):
                ranks = [program.ranks[number] for number in (site, *rewrite)]
                name = tuple((number, *map(str, made)) for number, made in rewrite.items())
                is_near = max(ranks) - min(ranks) <= len(rewrite) + 2 * _APART
                span = range(min(ranks), max(ranks) + 1) if is_near else ranks[1:]
                if name not in tried and taken.isdisjoint(span):
                    tried.add(name)
                    chosen.append(rewrite)
                    taken.update(range(min(span) - _APART, max(span) + _APART + 1))
                    break
        return sorted(chosen, key=lambda each: min(map(program.ranks.__getitem__, each)))

    def _candidates(self, program: Program, site: int, leak: Leak) -> Iterator[Rewrite | None]:
        why, ends = leak.reason, [site] if leak.earlier is None else [site, leak.earlier]
        if leak.component in ("operand", "held_operand", "port", "elmo_operand"):
            yield from (rewrites.swap(program, end, why) for end in ends)
        if leak.component == "port":
            yield from (rewrites.widen(program, end, why) for end in ends)
        if leak.component in ("register", "elmo_operand"):
            steady = ~self.profile.varying.get(site, 0)
            for choice in range(2):
                yield from (rewrites.rename(program, end, why, steady, choice) for end in ends)
        elif leak.component != "memory":
            yield from rewrites.reorderings(program, site, why, self._scope)

    def _scope(self, number: int) -> Hashable:
        address = self._addresses[number]
        frames = self.unchanged.setup.target.firmware.locate([address])[address]
        return frames[0].function, frames[1:]

    def wipe(self, leaks: list[Leak] | None = None) -> None:
        """Insert wipes until nothing leaks, or nothing is left to try."""
        self.leaks = self.test() if leaks is None else leaks
        for _ in range(_MOST_WIPING_ROUNDS):
            if not self._add_cures():
                break
            self.leaks = self.test()

    def _add_cures(self) -> bool:
        added: dict[int, dict[str, str]] = defaultdict(dict)
        restructured: dict[int, Rewrite] = {}
        # Those with fewest cures come first, as theirs may serve the others too.
        for leak in sorted((each for each in self.leaks if each.cures), key=lambda e: len(e.cures)):
            if leak.site >= 0 and (rewrite := self._restructuring(leak.site, leak)):
                restructured[leak.site] = rewrite
                continue
            for place in self._places(leak):
                if added[place].keys() & set(leak.cures):
                    break
                untried = (kind for kind in leak.cures if kind not in self.wipes.get(place, {}))
                possible = (k for k in untried if is_possible(self.program, self.profile, place, k))
                if kind := next(possible, None):
                    added[place][kind] = leak.reason
                    break
        for place, kinds in added.items():
            if kinds and place not in restructured:
                self.wipes[place] = self.wipes.get(place, {}) | kinds
        if restructured:
            before = self.program.instructions.keys()
            self._adopt(self.program.rewritten(restructured.values()))
            self._restructured |= {*restructured, *self.program.instructions.keys() - before}
        return bool(restructured) or any(added.values())

    def _restructuring(self, site: int, leak: Leak) -> Rewrite | None:
        """For shares that meet within one instruction, where no wipe can come between."""
        program, own = self.program, self.program.instructions[site]
        if site in self._restructured:
            return None
        if leak.component == "register":
            is_own_source = own.effects.results & own.effects.reads
            if not is_own_source:
                return None
            return rewrites.split(program, site, leak.reason) or rewrites.detour(
                program, site, leak.reason
            )
        if leak.component == "memory":
            has_wipe = is_possible(program, self.profile, site, "cell")
            return None if has_wipe else rewrites.split(program, site, leak.reason)
        is_in_vain = leak.cures[0] in self.wipes.get(site, {})
        if leak.earlier == site or (leak.earlier is None and is_in_vain):
            if rewrite := rewrites.split(program, site, leak.reason):
                return rewrite
            if leak.component in ("operand", "held_operand", "alu") and is_in_vain:
                return rewrites.add_index(program, site, leak.reason)
        return None

    def _places(self, leak: Leak) -> list[int]:
        """Before the later instruction, or else after the earlier: whichever runs less often."""
        places = [leak.site] if leak.site >= 0 else []
        if leak.earlier is not None and leak.component not in ("register", "memory"):
            places += [each.number for each in self.program.flow.run_from(leak.earlier, 1, 1)]
        return sorted(places, key=lambda number: self.profile.visits.get(number, 0))

    def prune(self, most_tests: int, needed: Wipes) -> None:
        """Take out every wipe without which nothing more leaks, but for those known as `needed`."""
        known, limit = {leak.key for leak in self.leaks}, self.tests + most_tests
        order = sorted(KINDS, key=lambda kind: -COSTS[kind])
        waiting = {
            number: [kind for kind in order if kind in own and kind not in needed.get(number, {})]
            for number, own in self.wipes.items()
        }
        doubted = Counter[tuple[int, str]]()
        while self.tests < limit and (
            trial := {n: own.pop(0) for n, own in waiting.items() if own}
        ):
            while trial and self.tests < limit:
                fewer = {
                    number: {kind: why for kind, why in own.items() if kind != trial.get(number)}
                    for number, own in self.wipes.items()
                }
                leaks = self.test(fewer)
                if not (new := [leak for leak in leaks if leak.key not in known]):
                    self.wipes, self.leaks = {n: own for n, own in fewer.items() if own}, leaks
                    break
                blamed = self._blamed(new, list(trial))
                for number in blamed:
                    kind = trial.pop(number)
                    # The blame is a guess unless the leak is at the very place.
                    if not blamed[number] and not doubted[number, kind]:
                        doubted[number, kind] += 1
                        waiting[number].append(kind)

    def _blamed(self, leaks: Sequence[Leak], removed: list[int]) -> dict[int, bool]:
        """The removals that are likely behind these leaks, each with whether that is certain."""
        rank_of = self.program.ranks
        removed = sorted(removed, key=rank_of.__getitem__)
        ranks, blamed = [rank_of[number] for number in removed], defaultdict[int, bool](bool)
        for leak in leaks:
            index = 0
            if leak.site >= 0:
                index = max(bisect.bisect_right(ranks, rank_of[leak.site]) - 1, 0)
            if leak.earlier is not None and removed[index] != leak.site:
                start, end = rank_of[leak.earlier], rank_of.get(leak.site, -1)
                if not start < ranks[index] <= end:
                    index = min(bisect.bisect_right(ranks, start), len(ranks) - 1)
            blamed[removed[index]] |= removed[index] == leak.site and leak.order == 1
        return blamed


def _by_nearest(
    program: Program, spans: Sequence[Sequence[int]], leaks: Iterable[Leak]
) -> list[list[Leak]]:
    """`spans` MUST ascend. A change shows in what follows it more than in what precedes it."""
    starts, groups = [span[0] - 1 for span in spans], [list[Leak]() for _ in spans]
    for leak in leaks:
        rank = program.ranks[leak.site] if leak.site >= 0 else 0
        groups[max(bisect.bisect_right(starts, rank) - 1, 0)].append(leak)
    return groups
