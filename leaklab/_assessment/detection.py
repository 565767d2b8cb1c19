"""From sums to the places that leak: an exceedance counts only once a valid test confirms it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._assessment import statistics
from leaklab._assessment.campaign import Campaign
from leaklab._assessment.hits import Exceedances, Hit, site_numbers, strongest
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import Column, Pair, PositionSums, Reals
from leaklab._findings.excuses import NONE, Excuses
from leaklab._findings.finding import Test


class Detector:
    """Runs the univariate tests of a finished campaign.

    `more_tests` are made elsewhere, to the same threshold. These all get one of `parts` equal parts
    of the chance of a false alarm.
    """

    def __init__(
        self, campaign: Campaign, excuses: Excuses, more_tests: int, parts: float = 1
    ) -> None:
        self._campaign, self._excuses, self.parts = campaign, excuses, parts
        sums, pairs = campaign.sums, campaign.pairs
        self._grid = sums.grid
        self.excused = excuses.of_grid(self._grid)
        table = sums.table if isinstance(sums, PositionSums) else None
        self._pools = {p: table.test_pools(p, campaign.fewest(p)) for p in pairs} if table else {}
        self._branches = [table.test_branches(pair) for pair in pairs] if table else []
        columns = len(pairs) * len(self.excused) + sum(len(p[0]) for p in self._pools.values())
        branch_tests = sum(np.count_nonzero(evidence) for _, evidence in self._branches)
        self.tests = columns * len(sums.channels) * campaign.order + int(branch_tests) + more_tests
        self.threshold = statistics.threshold(self.tests * parts)
        self.needed = statistics.evidence_needed(self.tests * parts, campaign.dependent)
        #: By order and position: the t of greatest magnitude over channels and fixed values.
        self.curves = np.zeros((campaign.order, len(self.excused)))
        #: By position and channel: whether some test confirmed a leak there.
        self.leaking = np.zeros((len(self.excused), len(sums.channels)), bool)
        self.hits = [hit for pair in pairs for hit in self._at_positions(pair)]
        self.hits += [hit for pair in self._pools for hit in self._in_pools(pair)]

    def _at_positions(self, pair: Pair) -> list[Hit]:
        limits = self.threshold, self.needed, self._campaign.fewest(pair)
        rows = self._campaign.sums.screen(pair, limits, self.curves)
        (positions, channels, orders), (t, evidence, *sizes) = (
            rows.T[:3].astype(np.int64),
            rows.T[3:],
        )
        found = Exceedances(
            positions, channels, orders, t, evidence, evidence > self.needed, *sizes
        )
        return self.note(found, pair, "moment")

    def note(self, found: Exceedances, pair: Pair, test: Test) -> list[Hit]:
        """The hits of a test of single samples."""
        self.leaking[found.positions[found.confirmed], found.channels[found.confirmed]] = True
        excuses = self.excused[found.positions]
        return [hit for _, hit in strongest(found, self._grid, excuses, pair, test)]

    def _in_pools(self, pair: Pair) -> list[Hit]:
        """One trace may add to a pool many times, so only fresh traces can confirm these."""
        addresses, visits, (t, evidence) = self._pools[pair]
        is_tested = np.array(visits) >= statistics.FEWEST_VISITS
        exceeding = np.argwhere((np.abs(t) > self.threshold) & is_tested).tolist()
        return [
            Hit(
                column=Column(None, addresses[pool], channel),
                **self.site_of_pool(self._campaign.rare, addresses[pool]),
                order=order + 1,
                pair=pair,
                t=float(t[order, channel, pool]),
                evidence=float(evidence[order, channel, pool]),
                confirmed=False,
                effect=abs(float(t[order, channel, pool])) * math.sqrt(2 / visits[pool]),
            )
            for order, channel, pool in exceeding
        ]

    def site_of_pool(self, pooled: NDArray[np.bool_], address: int) -> dict[str, Any]:
        """A pool is excused only if all its positions are."""
        positions = np.flatnonzero(pooled & (self._grid.addresses == address))
        position = positions[self.excused[positions].argmin()]
        return {"path": int(self._grid.call_path[position]), "excuse": int(self.excused[position])}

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
                site = address, self._excuses.of(address, call_paths[call_path], "branch")
                found[site] = max(found.get(site, 0.0), float(t[0, 0, block]), key=abs)
        return found

    def leaking_visits(self) -> dict[tuple[int, int, int], int]:
        """How many positions of each site leak."""
        leaking, grid = np.flatnonzero(self.leaking.any(axis=1)), self._grid
        sites = site_numbers(grid, leaking, np.zeros(1, np.int64))
        _, first, counts = np.unique(sites, return_index=True, return_counts=True)
        # The address and the call path decide the excuse.
        columns = (
            each[leaking[first]].tolist() for each in (grid.addresses, grid.call_path, self.excused)
        )
        return dict(zip(zip(*columns, strict=True), counts.tolist(), strict=True))

    def untested(
        self, branches: bool, tested: NDArray[np.bool_] | None = None
    ) -> tuple[NDArray[np.bool_], float]:
        """The positions that no test reached, and their share of the unexcused samples.

        If the secret `branches`, code that only one class runs is that finding's doing, and more
        traces would not help; it is listed, but left out of the share.
        """
        campaign, missed = self._campaign, np.ones(len(self.excused), bool)
        for pair in campaign.pairs:
            addresses, visits, _ = self._pools.get(pair, ([], [], None))
            pooled = np.array(addresses)[np.array(visits) >= statistics.FEWEST_VISITS]
            missed &= ~campaign.common(pair) & ~np.isin(self._grid.addresses, pooled)
        if tested is not None:
            missed &= ~tested
        visits_by_group = np.array([campaign.sums.visits(g) for g in range(campaign.groups)])
        samples = visits_by_group.sum(axis=0) * (self.excused == NONE)
        counted = missed & ~(branches & (visits_by_group.min(axis=0) == 0))
        return missed, float(samples[counted].sum() / max(samples.sum(), 1))


def confirm_afresh(campaign: SimulatedCampaign, hits: list[Hit], parts: float) -> list[Hit]:
    """Test these few again on as many fresh traces, and return those that pass."""
    columns = sorted({c for hit in hits for c in (hit.column, hit.partner) if c}, key=repr)
    index = {column: place for place, column in enumerate(columns)}
    own = [index[hit.column] for hit in hits]
    bivariate = [(place, hit.column, hit.partner) for place, hit in enumerate(hits) if hit.partner]
    centres = joint_means(campaign) if bivariate else np.empty((0, 0))
    moments = _native.Columns(campaign.order, campaign.groups)
    groups = sorted({group for hit in hits for group in hit.pair})
    for group, rows in campaign.gather(campaign.fresh_numbers(), columns, groups):
        values = rows[:, own]
        for place, *both in bivariate:
            first, second = (rows[:, index[c]] - centres[c.position, c.channel] for c in both)
            values[:, place] = first * second
        moments.add(values, group)
    evidence = {pair: moments.test(pair)[1][:, 0] for pair in {hit.pair for hit in hits}}
    needed = statistics.evidence_needed(len(hits) * parts, campaign.dependent)
    return [
        hit._replace(confirmed=True)
        for place, hit in enumerate(hits)
        if evidence[hit.pair][0 if hit.partner else hit.order - 1, place] > needed
    ]


def joint_means(campaign: Campaign) -> Reals:
    """The mean over all groups, by position and channel. It is blind to a trace's class."""
    sums, groups = campaign.sums, range(campaign.groups)
    visits = [sums.visits(group)[:, np.newaxis] for group in groups]
    totals = np.sum([sums.spread(group)[0] * visits[group] for group in groups], axis=0)
    return np.asarray(totals / np.sum(visits, axis=0))
