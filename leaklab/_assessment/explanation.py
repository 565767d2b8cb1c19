"""Merges hits into findings, and works out which values met where."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from leaklab._assessment.detection import Hit
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import PositionSums
from leaklab._findings.excuses import NONE, Excuses
from leaklab._findings.finding import ACCELERATOR, Finding, Kind, Transition, place_of
from leaklab._models.model import COMPONENTS
from leaklab._simulation.bench import BATCH
from leaklab._target.firmware import Firmware

_DISTANCES = ("register", "memory", "bus", "operand", "address")
#: `ENTRY` in the models crate.
_ON_ENTRY = 1
#: Where components were summed, one stands out as a cause from this |t| on a few traces.
_VISIBLE = 4.0


@dataclass
class _Meeting:
    """One of an instruction's transitions, with the sums of its distances in each group."""

    component: str
    place: int
    earlier: int
    sums: defaultdict[int, list[int]] = field(
        default_factory=lambda: defaultdict(lambda: [0, 0, 0])
    )

    def score(self, hit: Hit) -> float:
        """How far apart the hit's two groups are, roughly as a t."""
        (n, a, aa), (m, b, bb) = (self.sums[group] for group in hit.pair)
        if not n or not m:
            return 0.0
        spreads = aa / n - (a / n) ** 2, bb / m - (b / m) ** 2
        error = math.sqrt(max(spreads[0] / n + spreads[1] / m, 1e-9))
        return abs(a / n - b / m if hit.order == 1 else spreads[0] - spreads[1]) / error


def _bare(firmware: Firmware, kind: Kind, address: int, declassified: str | None) -> Finding:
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


def _unexcused_first(sites: Iterable[tuple[int, int]]) -> dict[int, int]:
    """One excuse for each address: none if it leaks on any path that has none."""
    return dict(sorted(sites, key=lambda site: (site[0], site[1] == NONE)))


def timing_findings(
    firmware: Firmware,
    excuses: Excuses,
    tracked: set[tuple[Kind, int, int]],
    measured: Mapping[tuple[int, int], float],
) -> list[Finding]:
    # After a secret branch the classes differ at later ones too, which says nothing new.
    if not any(kind == "branch" and excuse == NONE for kind, _, excuse in tracked):
        tracked = tracked | {("branch", *site) for site in measured}
    findings = []
    for kind in sorted({kind for kind, *_ in tracked}):
        for site in _unexcused_first((a, e) for k, a, e in tracked if k == kind).items():
            finding = _bare(firmware, kind, site[0], excuses.reason(site[1]))
            findings.append(replace(finding, t=measured.get(site) if kind == "branch" else None))
    return findings


def power_findings(
    campaign: SimulatedCampaign,
    excuses: Excuses,
    hits: list[Hit],
    visits: Counter[tuple[int, int]],
    explain: bool,
) -> list[Finding]:
    """One finding for each instruction, told by its lowest order that leaks."""
    firmware, channels = campaign.bench.firmware, campaign.sums.channels
    by_site = defaultdict(list)
    for hit in sorted(hits, key=lambda hit: (hit.order, hit.partner is not None, -abs(hit.t))):
        by_site[hit.site].append(hit)
    sites = list(_unexcused_first(by_site).items())
    firmware.locate(address for address, _ in sites)
    leads = {
        site: list({h.column.channel: h for h in reversed(by_site[site])}.values())
        for site in sites
    }
    meetings = _meetings(campaign, [hit for site in sites for hit in leads[site] if explain])
    firmware.locate(m.earlier for each in meetings.values() for m in each)
    findings = []
    for site in sites:
        best = by_site[site][0]
        causes = [_causes(hit, channels[hit.column.channel], meetings) for hit in leads[site]]
        blamed = {component for names, _ in causes for component in names}
        gaps = {
            name: max(hit.gap for hit in by_site[site] if hit.column.channel == channel)
            for channel, names in enumerate(channels)
            for name in names
            if name in blamed
        }
        met = sorted((each for _, some in causes for each in some), key=lambda each: -each[0])
        findings.append(
            replace(
                _bare(firmware, "power", site[0], excuses.reason(site[1])),
                components=tuple(gaps),
                t=best.t,
                order=best.order,
                effect=best.effect,
                gaps=tuple(gaps.values()),
                visits=max(visits[site], 1),
                transitions=tuple(_transition(firmware, meeting) for _, meeting in met),
                partner=best.partner and place_of(firmware, best.partner.address),
            )
        )
    return findings


def _causes(
    hit: Hit, weighed: tuple[str, ...], meetings: Mapping[int | None, list[_Meeting]]
) -> tuple[set[str], list[tuple[float, _Meeting]]]:
    """The components that may be behind a hit, and for each its likeliest transition."""
    if hit.partner or hit.column.position not in meetings:
        return set(weighed), []
    scored = [(m.score(hit), m) for m in meetings[hit.column.position] if m.component in weighed]
    best = {
        meeting.component: (score, meeting) for score, meeting in sorted(scored, key=lambda s: s[0])
    }
    visible = {name: each for name, each in best.items() if each[0] > _VISIBLE}
    chosen = visible or best
    untold = {name for name in weighed if name not in (*_DISTANCES, "result")}
    names = set(chosen) | untold
    return names or set(weighed), [each for name, each in chosen.items() if name in _DISTANCES]


def _meetings(campaign: SimulatedCampaign, hits: list[Hit]) -> dict[int | None, list[_Meeting]]:
    """Run a few traces of each group again, watching the hits' positions."""
    sums, setup = campaign.sums, campaign.bench.setup
    positions = sorted({hit.column.position for hit in hits if hit.column.position is not None})
    if not isinstance(sums, PositionSums) or not setup.model.weights or not positions:
        return {}
    count = min(2 * BATCH if setup.engine == "lockstep" else 16, campaign.traces)
    groups = {group for hit in hits for group in hit.pair}
    found: dict[tuple[int, int, int], _Meeting] = {}
    for group, batch in campaign.classes.batches(np.arange(count, dtype=np.uint32)):
        rows = (
            campaign.bench.emulator.explain(batch, sums.table, positions) if group in groups else []
        )
        for choice, component, index, place, earlier, more in rows:
            fresh = _Meeting(COMPONENTS[component], place, earlier)
            totals = found.setdefault((choice, component, index), fresh).sums[group]
            totals[:] = map(sum, zip(totals, more, strict=True))
    by_position: dict[int | None, list[_Meeting]] = defaultdict(list)
    for (choice, *_), meeting in found.items():
        by_position[positions[choice]].append(meeting)
    return dict(by_position)


def _transition(firmware: Firmware, meeting: _Meeting) -> Transition:
    place = meeting.place
    meet_in = {
        "register": {13: "sp", 14: "lr", 48: ACCELERATOR}.get(
            place, f"r{place}" if place < 16 else f"s{place - 16}"
        ),
        "memory": f"the cell at {place:#010x}",
        "bus": "the data bus",
        "address": "the address bus",
        "operand": f"the {'second' if place else 'first'} operand latch",
    }[meeting.component]
    earlier = None if meeting.earlier == _ON_ENTRY else place_of(firmware, meeting.earlier)
    return Transition(meeting.component, meet_in, earlier)
