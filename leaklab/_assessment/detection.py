"""From sums to the places that leak: an exceedance counts only once a valid test confirms it."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._assessment import statistics
from leaklab._assessment.campaign import Campaign
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import Column, Pair, PositionSums, Reals
from leaklab._findings.excuses import NONE, Excuses


@dataclass(frozen=True)
class Hit:
    """The strongest exceedance of one instruction, in one channel and at one order."""

    column: Column
    excuse: int
    order: int
    pair: Pair
    t: float
    evidence: float
    confirmed: bool
    effect: float
    """The gap in standard deviations."""
    gap: float = 0.0
    """The largest gap between means at any of its positions, in the model's units."""
    partner: Column | None = None
    """The earlier sample of a bivariate test."""

    @property
    def site(self) -> tuple[int, int]:
        return self.column.address, self.excuse


class Detector:
    """Runs the univariate tests of a finished campaign. `more_tests` are made elsewhere."""

    def __init__(self, campaign: Campaign, excuses: Excuses, more_tests: int) -> None:
        self._campaign, self._excuses = campaign, excuses
        sums, pairs = campaign.sums, campaign.pairs
        self._grid = sums.grid
        self.excused = excuses.of_grid(self._grid)
        table = sums.table if isinstance(sums, PositionSums) else None
        self._pools = {p: table.test_pools(p, campaign.fewest(p)) for p in pairs} if table else {}
        self._branches = [table.test_branches(pair) for pair in pairs] if table else []
        columns = len(pairs) * len(self.excused) + sum(len(p[0]) for p in self._pools.values())
        branch_tests = sum(np.count_nonzero(evidence) for _, evidence in self._branches)
        self.tests = columns * len(sums.channels) * campaign.order + int(branch_tests) + more_tests
        self.threshold = statistics.threshold(self.tests)
        self.needed = statistics.evidence_needed(self.tests, campaign.dependent)
        #: By order and position: the t of greatest magnitude over channels and fixed values.
        self.curves = np.zeros((campaign.order, len(self.excused)))
        self._leaking = np.zeros(len(self.excused), bool)
        self.hits = [hit for pair in pairs for hit in self._at_positions(pair)]
        self.hits += [hit for pair in self._pools for hit in self._in_pools(pair)]

    def _at_positions(self, pair: Pair) -> list[Hit]:
        sums = self._campaign.sums
        t, evidence = sums.test(pair)
        t[np.isnan(t) | ~(self._campaign.common(pair) | (evidence > self.needed))] = 0
        for channel in range(t.shape[1]):
            stronger = np.abs(t[:, channel]) > np.abs(self.curves)
            np.copyto(self.curves, t[:, channel], where=stronger)
        found = orders, channels, positions = np.nonzero(np.abs(t) > self.threshold)
        if not len(positions):
            return []
        t, evidence = t[found], evidence[found]
        confirmed = evidence > self.needed
        self._leaking[positions[confirmed]] = True
        means = [sums.spread(group)[0][positions, channels] for group in pair]
        gaps = np.abs(means[0] - means[1]) * (confirmed | (orders == 0))
        addresses, excused = self._grid.addresses[positions], self.excused[positions]
        keys = addresses.astype(np.int64) << 24 | (excused + 1) << 8 | channels << 2 | orders
        by_key = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[by_key], prepend=-1))
        strength = np.where(confirmed, self.needed + np.abs(t), evidence)
        visits = [sums.visits(group) for group in pair]
        hits = []
        for members in np.split(by_key, starts[1:]):
            best = members[strength[members].argmax()]
            position = int(positions[best])
            scale = math.sqrt(sum(1 / counts[position] for counts in visits))
            hits.append(
                Hit(
                    column=Column(position, int(addresses[best]), int(channels[best])),
                    excuse=int(excused[best]),
                    order=int(orders[best]) + 1,
                    pair=pair,
                    t=float(t[best]),
                    evidence=float(evidence[best]),
                    confirmed=bool(confirmed[best]),
                    effect=abs(float(t[best])) * scale,
                    gap=float(gaps[members].max()),
                )
            )
        return hits

    def _in_pools(self, pair: Pair) -> list[Hit]:
        """One trace may add to a pool many times, so only fresh traces can confirm these."""
        addresses, visits, (t, evidence) = self._pools[pair]
        is_tested = np.array(visits) >= statistics.FEWEST_VISITS
        exceeding = np.argwhere((np.abs(t) > self.threshold) & is_tested).tolist()
        return [
            Hit(
                column=Column(None, addresses[pool], channel),
                excuse=self._excuse_of_pool(addresses[pool]),
                order=order + 1,
                pair=pair,
                t=float(t[order, channel, pool]),
                evidence=float(evidence[order, channel, pool]),
                confirmed=False,
                effect=abs(float(t[order, channel, pool])) * math.sqrt(2 / visits[pool]),
            )
            for order, channel, pool in exceeding
        ]

    def _excuse_of_pool(self, address: int) -> int:
        return int(self.excused[self._campaign.rare & (self._grid.addresses == address)].min())

    def branches(self) -> dict[tuple[int, int], float]:
        """The t of each (address, excuse) at which the classes take different ways."""
        found: dict[tuple[int, int], float] = {}
        for t, evidence in self._branches:
            assert isinstance(self._campaign.sums, PositionSums)
            blocks, call_paths = self._campaign.sums.blocks
            differing = np.flatnonzero(evidence[0, 0] > self.needed)
            differing = differing[np.argsort(-np.abs(t[0, 0, differing]), kind="stable")]
            _, first = np.unique(blocks[differing, 1:3], axis=0, return_index=True)
            for block in differing[first]:
                address, call_path = blocks[block, 1:3].tolist()
                site = address, self._excuses.of(address, call_paths[call_path])
                found[site] = max(found.get(site, 0.0), float(t[0, 0, block]), key=abs)
        return found

    def leaking_visits(self) -> Counter[tuple[int, int]]:
        """How many positions of each (address, excuse) leak."""
        keys = self._grid.addresses[self._leaking].astype(np.int64) << 16
        keys, counts = np.unique(keys | self.excused[self._leaking] + 1, return_counts=True)
        sites = ((key >> 16, (key & 0xFFFF) - 1) for key in keys.tolist())
        return Counter(dict(zip(sites, counts.tolist(), strict=True)))

    def untested(self, branches: bool) -> tuple[NDArray[np.bool_], float]:
        """The positions that no test reached, and their share of the unexcused samples.

        If the secret `branches`, code that only one class runs is that finding's doing, and more
        traces would not help; it is listed, but left out of the share.
        """
        campaign, missed = self._campaign, np.ones(len(self.excused), bool)
        for pair in campaign.pairs:
            addresses, visits, _ = self._pools.get(pair, ([], [], None))
            pooled = np.array(addresses)[np.array(visits) >= statistics.FEWEST_VISITS]
            missed &= ~campaign.common(pair) & ~np.isin(self._grid.addresses, pooled)
        visits_by_group = np.array([campaign.sums.visits(g) for g in range(campaign.groups)])
        samples = visits_by_group.sum(axis=0) * (self.excused == NONE)
        counted = missed & ~(branches & (visits_by_group.min(axis=0) == 0))
        return missed, float(samples[counted].sum() / max(samples.sum(), 1))


def doubtful(hits: list[Hit]) -> list[Hit]:
    """Unconfirmed hits that would add an instruction or a component to the findings."""
    settled = {(hit.site, hit.column.channel) for hit in hits if hit.confirmed}
    return [hit for hit in hits if (hit.site, hit.column.channel) not in settled]


def confirm_afresh(campaign: SimulatedCampaign, hits: list[Hit]) -> list[Hit]:
    """Test these few again on as many fresh traces, and return those that pass."""
    columns = sorted({c for hit in hits for c in (hit.column, hit.partner) if c}, key=repr)
    index = {column: place for place, column in enumerate(columns)}
    own = [index[hit.column] for hit in hits]
    bivariate = [(place, hit.column, hit.partner) for place, hit in enumerate(hits) if hit.partner]
    centres = joint_means(campaign) if bivariate else np.empty((0, 0))
    moments = _native.Columns(campaign.order, campaign.groups)
    for group, rows in campaign.gather(campaign.fresh_numbers(), columns):
        values = rows[:, own]
        for place, *both in bivariate:
            first, second = (rows[:, index[c]] - centres[c.position, c.channel] for c in both)
            values[:, place] = first * second
        moments.add(values, group)
    evidence = {pair: moments.test(pair)[1][:, 0] for pair in {hit.pair for hit in hits}}
    needed = statistics.evidence_needed(len(hits), campaign.dependent)
    return [
        replace(hit, confirmed=True)
        for place, hit in enumerate(hits)
        if evidence[hit.pair][0 if hit.partner else hit.order - 1, place] > needed
    ]


def joint_means(campaign: Campaign) -> Reals:
    """The mean over all groups, by position and channel. It is blind to a trace's class."""
    sums, groups = campaign.sums, range(campaign.groups)
    visits = [sums.visits(group)[:, np.newaxis] for group in groups]
    totals = np.sum([sums.spread(group)[0] * visits[group] for group in groups], axis=0)
    return np.asarray(totals / np.sum(visits, axis=0))
