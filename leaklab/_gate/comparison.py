"""Compares one assessment with its section of the baseline, and makes the next section."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.listing import Listings
from leaklab._gate import collapse, matching
from leaklab._gate.baseline import Entry, Key, Reviewed, Route
from leaklab._gate.describing import Describer, Sighting
from leaklab._gate.matching import Accepted, Departures, Found
from leaklab._gate.record import Absent, Judged, Status
from leaklab._gate.review import Review
from leaklab._gate.rewriting import Update


def _in_source_order(sighting: Sighting) -> tuple[object, ...]:
    """Look-alikes pair up in this order, which unlike that of addresses no compiler changes."""
    finding = sighting.finding
    lines = [frame.line or 0 for frame in sighting.path.callers]
    return finding.file or "", finding.line or 0, finding.kind, lines, finding.address


def _open(sightings: Iterable[Sighting]) -> list[Sighting]:
    return sorted((each for each in sightings if not each.path.declassified), key=_in_source_order)


class Comparison:
    def __init__(self, result: AssessmentRecord, listings: Listings, review: Review) -> None:
        self._result, self._describer = result, Describer(listings)
        self._sightings = [Sighting(f, path) for f in result.findings for path in f.paths]
        self._placed = {each: self._describer.at_its_test(each) for each in self._sightings}
        # Entries that know no callers were made where the debug data put each instruction.
        self._compared = (
            {s: s for s in self._sightings} if review.section.only_tests else self._placed
        )
        self._accepted = [Accepted(e, route) for e in review.section.findings for route in e.paths]
        candidates = [each for each in _open(self._compared.values()) if review.may_know(each.path)]
        self._pairs = matching.match(candidates, self._accepted, self._describer)
        is_lenient = bool(review.section.only_tests) and self._looks_unchanged(review.section)
        self.review = replace(review, is_lenient=is_lenient)

    def _looks_unchanged(self, section: Reviewed) -> bool:
        """By all that a section knows of its firmware."""

        def spot(each: Found | Accepted) -> tuple[str, str, int]:
            return each.entry.instruction, each.entry.after, each.entry.offset

        result = self._result
        # Older estimates left out unaligned access, so a rise passes where entries vouch for it.
        rise = round(result.cycles, 1) - section.cycles
        return (
            round(result.instructions, 1) == section.instructions
            and (rise == 0 or (rise > 0 and bool(self._pairs)))
            and section.call == str(result.simulated.manifest.call)
            and all(spot(found) == spot(accepted) for found, accepted in self._pairs)
        )

    def judged(self) -> list[Judged]:
        review, matched = self.review, {}
        for found, accepted in self._pairs:
            for each, ways in review.growth(found.sightings, accepted.route).items():
                matched[each] = accepted.entry.reason, tuple(ways)
        departures = Departures(self._accepted, self._describer)

        def judge(sighting: Sighting) -> Judged:
            finding, path = sighting.finding, sighting.path
            if path.declassified:
                return Judged(finding, path, "known")
            if (compared := self._compared[sighting]) in matched or review.forgives(path):
                reason, growth = matched.get(compared, ("", ()))
                status: Status = "grown" if growth else "known"
                return Judged(finding, path, status, reason, growth, review.unseen(path))
            return Judged(finding, path, "new", new_call=departures.of(sighting))

        return list(map(judge, self._sightings))

    def _unfound(self) -> list[tuple[Entry, list[Route]]]:
        taken = {accepted for _, accepted in self._pairs}
        routes: dict[int, tuple[Entry, list[Route]]] = {}
        for each in self._accepted:
            if each not in taken:
                routes.setdefault(id(each.entry), (each.entry, []))[1].append(each.route)
        return list(routes.values())

    @property
    def _could_miss(self) -> bool:
        """Whether a reviewed leak may still be there although this run did not find it."""
        result, before = self._result, self.review.section
        is_narrower = result.order < before.order or set(result.classes) < set(before.classes)
        return bool(result.reasons) or (result.origin["power_tested"] and is_narrower)

    def absent(self) -> list[Absent]:
        return [
            Absent(_with(entry, routes), "known" if self._could_miss else "fixed")
            for entry, routes in self._unfound()
        ]

    def update(self, key: Key) -> Update:
        """A run that could miss a leak adds what it found, and takes nothing away."""
        result, before = self._result, self.review.section
        former = {
            each: accepted.entry for found, accepted in self._pairs for each in found.sightings
        }
        former |= {self._placed[s]: former[c] for s, c in self._compared.items() if c in former}
        kept = {id(entry): (entry, routes) for entry, routes in self._unfound() if self._could_miss}
        entries, formers = [], []
        for entry, sightings in self._describer.entries(_open(self._placed.values())):
            own = {id(former[each]): former[each] for each in sightings if each in former}
            more = [route for old in own if old in kept for route in kept.pop(old)[1]]
            entries.append(_with(entry, [*entry.paths, *more]))
            formers.append(list(own.values()))
        for entry, routes in kept.values():
            entries.append(_with(entry, routes))
            formers.append([entry])
        is_doubtful = result.reasons and before.covered.instructions
        section = Reviewed(
            **key._asdict(),
            call=str(result.simulated.manifest.call),
            instructions=round(result.instructions, 1),
            cycles=round(result.cycles, 1),
            order=result.order,
            covered=before.covered if is_doubtful else collapse.covered(result),
            classes=list(result.classes) if result.origin["power_tested"] else [],
        )
        return Update(section.model_copy(update={"findings": entries}), formers, before.key)


def _with(entry: Entry, routes: Iterable[Route]) -> Entry:
    return entry.model_copy(update={"paths": list(routes)})
