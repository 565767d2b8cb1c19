"""Gives more traces to the instructions on shares that few traces reach."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._assessment import statistics
from leaklab._assessment.detection import Detector
from leaklab._assessment.hits import Hit
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import Column
from leaklab._findings.excuses import NONE
from leaklab._timing.examination import instructions_on_secrets

#: Visits in each class: what is aimed at, and what will do once the budget is spent.
_WANTED, _ENOUGH = 256, 64
#: At a budget of 1, for one set of classes: further traces, and their instructions.
_MOST_TRACES, _MOST_INSTRUCTIONS = 1 << 22, 4e9
#: Further traces are numbered from here, beyond those that confirm an exceedance.
_FIRST = 1 << 30


class TopUp(NamedTuple):
    hits: list[Hit]
    tested: NDArray[np.bool_]
    """By position."""
    starved: dict[int, float]
    """The instructions that stayed too rare, and by what factor the budget would have to grow."""
    traces: int


def _rare_positions(campaign: SimulatedCampaign, detector: Detector) -> NDArray[np.bool_]:
    """Of the instructions on secrets that are rare on some call path, over all their positions."""
    sums, bench = campaign.positions, campaign.bench
    blocks = sums.blocks[0]
    _, first, site = np.unique(blocks[:, 1:3], axis=0, return_index=True, return_inverse=True)
    visits = [np.bincount(site, sums.table.visits(group)) for group in range(campaign.groups)]
    is_rare = np.min(visits, axis=0) < min(_WANTED, min(campaign.counts) / 8)
    rare: NDArray[np.bool_] = np.repeat(is_rare[site], blocks[:, 0]) & (detector.excused == NONE)
    if not rare.any():
        return rare
    witnesses = np.unique(blocks[first[is_rare], 3:], axis=0).tolist()
    batches = (
        campaign.classes.batch(np.array([number], np.uint32), group) for number, group in witnesses
    )
    on_secrets = instructions_on_secrets(bench, campaign.classes.population, batches)
    return rare & np.isin(sums.grid.addresses, list(on_secrets))


def top_up(campaign: SimulatedCampaign, detector: Detector, budget: float) -> TopUp:
    """Runs further traces, and keeps those that reach such an instruction."""
    sums, rare = campaign.positions, _rare_positions(campaign, detector)
    addresses, channels = np.unique(sums.grid.addresses[rare]).tolist(), range(len(sums.channels))
    if not addresses:
        return TopUp([], rare, {}, 0)
    columns = [Column(None, address, channel) for address in addresses for channel in channels]
    moments, done = _native.Columns(campaign.order, campaign.groups), 0
    instructions = _MOST_INSTRUCTIONS / (1 if campaign.bench.setup.engine == "lockstep" else 1000)
    most = min(_MOST_TRACES, instructions / campaign.instructions) * budget * 2 / campaign.groups
    most = int(np.clip(most, 4, _FIRST)) // 2 * 2
    visits = np.zeros(len(addresses))
    while done < most and visits.min() < _WANTED:
        further = range(_FIRST + done, _FIRST + min(max(2 * done, 4 * campaign.traces), most))
        for group, batch in campaign.batches(further, 32 * len(columns)):
            rows = sums.gather(batch, columns, rare)
            moments.add(rows[~np.isnan(rows[:, :: len(channels)]).all(axis=1)], group)
        counts = [moments.spread(group)[0] for group in range(campaign.groups)]
        visits, done = np.min(counts, axis=0)[:: len(channels)], done + len(further)
    tests = len(columns) * len(campaign.pairs) * campaign.order * detector.parts
    needed, hits = statistics.evidence_needed(tests, campaign.dependent), []
    for pair in campaign.pairs:
        rows = moments.screen(pair, (0, needed, 2), np.zeros((campaign.order, len(columns))))
        for place, _, order, t, evidence, gap, error, reciprocals in rows[
            rows[:, 4] > needed
        ].tolist():
            column, effect = columns[int(place)], abs(t) * math.sqrt(reciprocals)
            figures = {"t": t, "evidence": evidence, "effect": effect, "gap": gap, "error": error}
            site = detector.site_of_pool(rare, column.address)
            hits.append(Hit(column, order=int(order), pair=pair, confirmed=True, **site | figures))
    leaking = {hit.column.address for hit in hits}
    starved = {
        address: 2 * _ENOUGH / max(count, 1)
        for address, count in zip(addresses, visits.tolist(), strict=True)
        if count < _ENOUGH and address not in leaking
    }
    tested = rare & ~np.isin(sums.grid.addresses, list(starved))
    return TopUp(hits, tested, starved, done * campaign.groups // 2)
