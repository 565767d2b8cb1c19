"""Merges hits into findings."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from leaklab._assessment.causes import causes, watch
from leaklab._assessment.detection import Hit
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._findings.excuses import NONE, Excuses
from leaklab._findings.finding import Finding, Kind, place_of
from leaklab._target.firmware import Firmware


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
    meetings = watch(campaign, [hit for site in sites for hit in leads[site] if explain])
    findings = []
    for site in sites:
        best = by_site[site][0]
        found = [causes(hit, channels[hit.column.channel], meetings) for hit in leads[site]]
        blamed = {component for names, _ in found for component in names}
        gaps = {
            name: max(hit.gap for hit in by_site[site] if hit.column.channel == channel)
            for channel, names in enumerate(channels)
            for name in names
            if name in blamed
        }
        met = sorted((each for _, some in found for each in some), key=lambda each: -each[0])
        findings.append(
            replace(
                _bare(firmware, "power", site[0], excuses.reason(site[1])),
                components=tuple(gaps),
                t=best.t,
                order=best.order,
                effect=best.effect,
                gaps=tuple(gaps.values()),
                visits=max(visits[site], 1),
                transitions=tuple(meeting.transition(firmware) for _, meeting in met),
                partner=best.partner and place_of(firmware, best.partner.address),
            )
        )
    return findings
