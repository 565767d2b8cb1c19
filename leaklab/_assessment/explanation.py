"""Merges the hits of every campaign into one finding for each instruction."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from leaklab._assessment.causes import causes, watch
from leaklab._assessment.detection import Detector
from leaklab._assessment.hits import Hit
from leaklab._assessment.outputs import outputs_shown
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._findings.excuses import NONE, Excuses
from leaklab._findings.finding import (
    CallPath,
    Finding,
    Gap,
    Kind,
    Transition,
    call_path,
    in_bits,
    place_of,
)
from leaklab._models.components import AFTER_A_RESULT
from leaklab._target.firmware import Firmware

#: Which test speaks for an instruction that several find at one order.
_RANK = {"moment": 0, "distribution": 1, "tuple": 2, "bits": 3}
#: An instruction, the calls that led to it, and what excuses it there.
_Site = tuple[int, tuple[int, ...], int]


class _Cause(NamedTuple):
    components: set[str]
    transitions: list[tuple[float, Transition]]


def _precedence(hit: Hit) -> tuple[bool, int, int, float]:
    return hit.excuse != NONE, hit.order, _RANK[hit.test], -abs(hit.t)


def _has_unmasked_result(finding: Finding) -> bool:
    gaps = (gap for path in finding.paths for gap in path.gaps)
    return any(gap.component == "result" and gap.is_of_means for gap in gaps)


def _follows(finding: Finding, unmasked: set[int]) -> bool:
    """An instruction whose own value is unmasked has that to be mended first."""
    return finding.address not in unmasked and any(
        each.earlier and each.earlier.address in unmasked and each.component in AFTER_A_RESULT
        for each in finding.transitions
    )


def bare_finding(firmware: Firmware, kind: Kind, address: int, declassified: str | None) -> Finding:
    own, *callers = firmware.locate([address])[address]
    text = firmware.disassemble(address)
    return Finding(
        kind,
        address,
        text,
        own.function,
        own.file,
        own.line,
        tuple(callers),
        declassified=declassified,
    )


class PowerLeaks:
    def __init__(self, firmware: Firmware, excuses: Excuses, secrets: tuple[str, ...]) -> None:
        self._firmware, self._excuses, self._secrets = firmware, excuses, secrets
        self._channels: list[tuple[str, ...]] = []
        self._hits: defaultdict[_Site, list[tuple[Hit, str]]] = defaultdict(list)
        self._best: dict[_Site, Hit] = {}
        self._visits: dict[_Site, int] = {}
        #: By address and whether it is excused: the most positions and call paths that leaked.
        self._totals: dict[tuple[int, bool], list[int]] = {}
        #: By address, channel and whether it is excused.
        self._causes: dict[tuple[int, int, bool], _Cause] = {}
        #: By address: the output that explains all it shows in every campaign, if one does.
        self.outputs: dict[int, str | None] = {}

    @property
    def fails(self) -> bool:
        return any(excuse == NONE for *_, excuse in self._hits)

    def add(
        self, campaign: SimulatedCampaign, detector: Detector, hits: list[Hit], explain: bool
    ) -> None:
        """`hits` MUST be confirmed. Only now, while there are sums, can their causes be found."""
        self._channels, visits = campaign.sums.channels, self._count(detector, hits)
        calls, leads = list(map(tuple, campaign.sums.grid.call_paths)), {}
        names, self._weights = campaign.classes.names, campaign.bench.setup.model.weights
        for hit in sorted(hits, key=_precedence):
            site = hit.column.address, calls[hit.path], hit.excuse
            self._hits[site].append((hit, names[hit.pair]))
            if (best := self._best.setdefault(site, hit)) is not hit:
                self._best[site] = min(best, hit, key=_precedence)
            self._visits[site] = max(self._visits.get(site, 0), visits.get(hit.site, 0), hit.visits)
            key = hit.column.address, hit.column.channel, hit.excuse != NONE
            if key not in self._causes and key not in leads:
                leads[key] = hit
        self._note_outputs(campaign, hits if explain else [])
        meetings = watch(campaign, list(leads.values()) if explain else [])
        for key, hit in leads.items():
            components, met = causes(hit, self._channels[hit.column.channel], meetings)
            self._causes[key] = _Cause(
                components, [(score, m.transition(self._firmware)) for score, m in met]
            )

    def _count(self, detector: Detector, hits: list[Hit]) -> dict[tuple[int, int, int], int]:
        """The leaking positions of each hit's site. Sites without a hit count in the totals."""
        visits = dict.fromkeys((hit.site for hit in hits), 0)
        totals = defaultdict[tuple[int, bool], list[int]](lambda: [0, 0])
        for address, path, excuse, count in detector.leaking_sites():
            total = totals[address, excuse != NONE]
            total[0], total[1] = total[0] + count, total[1] + 1
            if (address, path, excuse) in visits:
                visits[address, path, excuse] = count
        for key, total in totals.items():
            self._totals[key] = list(map(max, total, self._totals.get(key, total)))
        return visits

    def _note_outputs(self, campaign: SimulatedCampaign, hits: list[Hit]) -> None:
        channels = defaultdict(set)
        for hit in (hit for hit in hits if hit.excuse == NONE):
            channels[hit.column.address].add(hit.column.channel)
        alone = {hit.column.address for hit in hits if hit.order == 1}
        suspects = {
            a: sorted(own) for a, own in channels.items() if a in alone and self.outputs.get(a, "?")
        }
        shown = outputs_shown(campaign, suspects)
        for address in channels:
            output = shown.get(address)
            self.outputs[address] = output if self.outputs.get(address, output) == output else None

    def findings(self) -> list[Finding]:
        by_address = defaultdict(list)
        for site in sorted(self._hits):
            by_address[site[0]].append(site)
        chains = {calls for _, calls, _ in self._hits}
        self._firmware.locate([*by_address, *(call for calls in chains for call in calls)])
        found = [self._finding(address, sites) for address, sites in by_address.items()]
        unmasked = {each.address for each in found if _has_unmasked_result(each)}
        return [
            replace(each, follows_unmasked=True) if _follows(each, unmasked) else each
            for each in found
        ]

    def _cause(self, hit: Hit) -> _Cause:
        return self._causes[hit.column.address, hit.column.channel, hit.excuse != NONE]

    def _finding(self, address: int, sites: list[_Site]) -> Finding:
        """Told by its lowest order, on the paths that nothing excuses if there are any."""
        telling = [site for site in sites if site[2] == NONE] or sites
        hits = [hit for site in telling for hit, _ in self._hits[site]]
        best = min((self._best[site] for site in telling), key=_precedence)
        widest = defaultdict[int, float](float)
        for hit in hits:
            widest[hit.column.channel] = max(widest[hit.column.channel], hit.gap)
        found = {
            channel: self._causes[address, channel, best.excuse != NONE]
            for channel in sorted(widest)
        }
        gaps = {
            name: widest[channel]
            for channel, cause in found.items()
            for name in self._channels[channel]
            if name in cause.components
        }
        met = sorted(
            (each for cause in found.values() for each in cause.transitions),
            key=lambda each: -each[0],
        )
        visits, paths = self._totals.get((address, best.excuse != NONE), (0, 0))
        partners = tuple(place_of(self._firmware, column.address) for column in best.partners)
        return replace(
            bare_finding(self._firmware, "power", address, self._excuses.reason(best.excuse)),
            components=tuple(gaps),
            t=best.t,
            order=best.order,
            test=best.test,
            effect=best.effect,
            gaps=tuple(gaps.values()),
            visits=max(sum(self._visits[site] for site in telling), visits, 1),
            unlisted_paths=max(paths - len(telling), 0),
            transitions=tuple(transition for _, transition in met),
            partner=partners[0] if partners else None,
            third=partners[1] if partners[1:] else None,
            paths=tuple(map(self._path, sites)),
        )

    def _path(self, site: _Site) -> CallPath:
        gaps: dict[tuple[str, str], Gap] = {}
        for hit, inputs in self._hits[site]:
            for name in self._cause(hit).components:
                if (name, inputs) not in gaps:
                    gaps[name, inputs] = Gap(
                        name, inputs, hit.gap, hit.error, max(hit.visits, 1), hit.order, hit.test
                    )
        best, listed = self._best[site], tuple(gaps[key] for key in sorted(gaps))
        return call_path(
            self._firmware,
            *site[:2],
            secrets=self._secrets,
            t=best.t,
            order=best.order,
            effect=best.effect,
            visits=self._visits[site] or 1,
            gaps=listed,
            bits=in_bits(listed, self._weights),
            declassified=self._excuses.reason(site[2]),
        )
