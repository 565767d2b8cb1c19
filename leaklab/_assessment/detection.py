"""From sums to the places that leak: an exceedance counts only once a valid test confirms it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._assessment import statistics
from leaklab._assessment.campaign import Campaign
from leaklab._assessment.hits import Exceedances, Hit, by_site, site_numbers, strongest
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import Column, Pair, PositionSums, Reals, Screen
from leaklab._findings.excuses import NONE, Excuses
from leaklab._findings.finding import Test

_POSITIONS_AT_ONCE = 1 << 19


class Detector:
    """Runs the univariate tests of a finished campaign.

    `more_tests` are made elsewhere, to the same threshold. These all get one of `parts` equal parts
    of the chance of a false alarm. `paths` limits the call paths on which an instruction is listed.
    """

    def __init__(
        self,
        campaign: Campaign,
        excuses: Excuses,
        more_tests: int,
        parts: float = 1,
        paths: int | None = None,
    ) -> None:
        self._campaign, self._excuses, self.parts = campaign, excuses, parts
        sums, pairs = campaign.sums, campaign.pairs
        self._grid = sums.grid
        self.excused = excuses.of_grid(self._grid)
        table = sums.table if isinstance(sums, PositionSums) else None
        pools = {pair: _native.Pools(pair, campaign.fewest(pair)) for pair in pairs if table}
        self._branches = [table.test_branches(pair) for pair in pairs] if table else []
        pooled = (np.unique(self._grid.addresses[~campaign.common(pair)]) for pair in pools)
        columns = len(pairs) * len(self.excused) + sum(map(len, pooled))
        branch_tests = sum(np.count_nonzero(evidence) for _, evidence in self._branches)
        self.tests = columns * len(sums.channels) * campaign.order + int(branch_tests) + more_tests
        self.threshold = statistics.threshold(self.tests * parts)
        self.needed = statistics.evidence_needed(self.tests * parts, campaign.dependent)
        #: By order and position: the t of greatest magnitude over channels and fixed values.
        self.curves = np.zeros((campaign.order, len(self.excused)))
        #: By position and channel: whether some test confirmed a leak there.
        self.leaking = np.zeros((len(self.excused), len(sums.channels)), bool)
        self._paths = paths
        found: dict[Pair, list[Exceedances]] = {pair: [] for pair in pairs}
        for part in sums.parts():
            for screen, pair in itertools.product(part, pairs):
                found[pair].append(self._screened(screen, pair))
            for each in pools.values() if table else ():
                each.add(cast(_native.Table, table))
        self._pools = {pair: each.test(table) for pair, each in pools.items() if table}
        self.hits = [
            hit
            for pair, pieces in found.items()
            if pieces
            for hit in self._hits(Exceedances.joined(pieces), pair, "moment")
        ]
        self.hits += [hit for pair in self._pools for hit in self._in_pools(pair)]

    def _screened(self, screen: Screen, pair: Pair) -> Exceedances:
        rows = screen(pair, (self.threshold, self.needed, self._campaign.fewest(pair)), self.curves)
        places, (t, evidence, gaps, errors, reciprocals) = rows.T[:3].astype(np.int64), rows.T[3:]
        confirmed = evidence > self.needed
        found = Exceedances(
            places[0], places[1], places[2], t, evidence, confirmed, gaps, errors, reciprocals
        )
        self.leaking[found.positions[confirmed], found.channels[confirmed]] = True
        found = found._replace(visits=confirmed.astype(np.int64))
        return by_site(found, self._grid, self.excused[found.positions])[1]

    def note(self, found: Exceedances, pair: Pair, test: Test) -> list[Hit]:
        """The hits of a test of single samples."""
        self.leaking[found.positions[found.confirmed], found.channels[found.confirmed]] = True
        return self._hits(found, pair, test)

    def _hits(self, found: Exceedances, pair: Pair, test: Test) -> list[Hit]:
        excuses = self.excused[found.positions]
        return [hit for _, hit in strongest(found, self._grid, excuses, pair, test, self._paths)]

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

    def leaking_sites(self) -> Iterator[tuple[int, int, int, int]]:
        """Each one's address, call path and excuse, and how many of its positions leak."""
        grid, pieces = self._grid, [np.empty((3, 0), np.int64)]
        for start in range(0, len(self.excused), _POSITIONS_AT_ONCE):
            some = self.leaking[start : start + _POSITIONS_AT_ONCE]
            leaking = start + np.flatnonzero(some.any(axis=1))
            sites = site_numbers(grid, leaking, np.zeros(1, np.int64))
            sites, first, counts = np.unique(sites, return_index=True, return_counts=True)
            pieces.append(np.array([sites, leaking[first], counts]))
        sites, positions, counts = np.hstack(pieces)
        _, first, where = np.unique(sites, return_index=True, return_inverse=True)
        # The address and the call path decide the excuse.
        own = (each[positions[first]] for each in (grid.addresses, grid.call_path, self.excused))
        totals = np.bincount(where, counts).astype(np.int64)
        return zip(*(column.tolist() for column in (*own, totals)), strict=True)

    def untested(
        self, branches: bool, tested: NDArray[np.bool_] | None = None
    ) -> tuple[NDArray[np.bool_], float]:
        """The positions that no test reached, and their share of the unexcused samples.

        If the secret `branches`, code that only one class runs is that finding's doing, and more
        traces would not help; it is listed, but left out of the share.
        """
        campaign, sums = self._campaign, self._campaign.sums
        missed = np.ones(len(self.excused), bool) if tested is None else ~tested
        for pair in campaign.pairs:
            addresses, visits, _ = self._pools.get(pair, ([], [], None))
            pooled = np.array(addresses)[np.array(visits) >= statistics.FEWEST_VISITS]
            missed &= ~campaign.common(pair)
            missed[missed] = ~np.isin(self._grid.addresses[missed], pooled)
        if not missed.any():
            return missed, 0.0
        by_group = np.array([sums.block_visits(group) for group in range(campaign.groups)])
        samples, counts = (
            sums.by_position(by_group.sum(axis=0).astype(np.uint32)),
            self.excused == NONE,
        )
        counted = missed & counts & ~sums.by_position(branches & (by_group.min(axis=0) == 0))
        return missed, float(samples.sum(where=counted) / max(samples.sum(where=counts), 1))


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
