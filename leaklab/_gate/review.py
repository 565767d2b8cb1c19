"""What the review of a section saw, and whether a leak is worse now."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from leaklab._findings.finding import CallPath, Gap
from leaklab._gate.baseline import MOST_GAPS, Reviewed, Route
from leaklab._gate.describing import Sighting, ranked_gaps

#: A leak has grown when a gap is this many times the reviewed one, beyond its own error.
_GAP_GROWTH = 1.25
_VISITS_GROWTH = 1.5
STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Review:
    section: Reviewed
    components: set[str] | None = None
    """If it was made under a narrower model, that model's."""
    is_lenient: bool = False
    """It lacked some of today's tests, and the firmware looks as it did: what only those find was
    there all along."""

    def in_model(self, gap: Gap) -> bool:
        return self.components is None or gap.component in self.components

    def saw(self, gap: Gap) -> bool:
        """Whether its tests could have measured this gap."""
        classes, tests = self.section.classes, self.section.only_tests
        is_tested = not tests or f"{gap.test} {gap.order}" in tests
        return self.in_model(gap) and is_tested and (not classes or gap.inputs in classes)

    def may_know(self, path: CallPath) -> bool:
        """A leak that the reviewed model does not show at all is another leak."""
        return not path.gaps or any(map(self.in_model, path.gaps))

    def forgives(self, path: CallPath) -> bool:
        """Whether a leak that it has no entry for is one that it could not have seen."""
        is_unseen = bool(path.gaps) and not any(map(self.saw, path.gaps))
        return self.is_lenient and is_unseen and self.may_know(path)

    def unseen(self, path: CallPath) -> tuple[Gap, ...]:
        return tuple(gap for gap in path.gaps if not self.saw(gap))

    def growth(self, sightings: Sequence[Sighting], before: Route) -> dict[Sighting, list[str]]:
        """For each of these, which one route stands for, the ways in which it is worse now."""
        paths = [each.path for each in sightings]
        # Inlining changes how many instructions a statement takes.
        depth = max(len(path.calls) for path in paths)
        is_inlined_alike = before.callers != "any" and before.depth == depth
        shared = self._in_extent(paths, before, is_inlined_alike)
        ways = {each: shared + self._in_order(each.path, before) for each in sightings}
        one_by_one = is_inlined_alike and len(paths) <= before.instructions
        for sighting, way in self._in_gaps(sightings, before, one_by_one):
            ways[sighting].append(way)
        return ways

    def _counts(self, gap: Gap) -> bool:
        return self.saw(gap) if self.is_lenient else self.in_model(gap)

    def _in_order(self, path: CallPath, before: Route) -> list[str]:
        order = min((gap.order for gap in path.gaps if self._counts(gap)), default=before.order)
        return [f"it now leaks at order {order}"] * (order < before.order)

    def _in_gaps(
        self, sightings: Sequence[Sighting], before: Route, one_by_one: bool
    ) -> Iterator[tuple[Sighting, str]]:
        """Either each gap against the reviewed one of its rank, or all against the largest."""
        for component, ranked in ranked_gaps(sightings, self._counts).items():
            known = len(before.gaps.get(component, ()))
            if not known or (one_by_one and known < MOST_GAPS):
                for _, each in ranked[known:]:
                    yield each, f"it now leaks in {component} too"
        # Sizes depend on the class, so they compare only in the reviewed ones.
        measured = ranked_gaps(sightings, lambda gap: self.saw(gap) and gap.is_of_means)
        for component in sorted(measured.keys() & before.gaps.keys()):
            ranked, sizes = measured[component], sorted(before.gaps[component], reverse=True)
            limits = sizes if one_by_one else sizes[:1] * len(ranked)
            for (gap, each), limit in zip(ranked, limits, strict=False):
                if gap.size - STANDARD_ERRORS * gap.error > _GAP_GROWTH * limit:
                    yield each, f"the gap in {component} went from {limit:g} to {gap.size:.3g}"

    def _in_extent(self, paths: list[CallPath], before: Route, is_inlined_alike: bool) -> list[str]:
        ways, visits = [], sum(map(self._visits, paths))
        # Unrolling spreads the same visits over more instructions.
        is_more_often = visits > before.visits or not before.visits
        if before.visits and visits > _VISITS_GROWTH * before.visits:
            ways.append(f"it leaks on {visits:,} visits instead of {before.visits:,}")
        elif is_inlined_alike and is_more_often and len(paths) > before.instructions:
            ways.append(f"it leaks at {len(paths):,} instructions instead of {before.instructions}")
        if before.secrets:
            secrets = {name for path in paths for name in path.secrets} - set(before.secrets)
            ways += [f"the secret `{name}` now reaches it too" for name in sorted(secrets)]
        if before.forced and not all(path.forced for path in paths):
            ways.append("inputs now reach it")
        return ways

    def _visits(self, path: CallPath) -> int:
        if all(map(self.saw, path.gaps)):
            return path.visits
        return max((gap.visits for gap in path.gaps if self.saw(gap)), default=0)
