"""The second-order test on centred products of two samples, for shares handled at two times."""

from __future__ import annotations

import math

import numpy as np

from leaklab import _native
from leaklab._assessment.campaign import Campaign
from leaklab._assessment.detection import Detector, joint_means
from leaklab._assessment.hits import Hit
from leaklab._assessment.sums import Column, Pair, Reals
from leaklab._support.files import MIB
from leaklab.errors import LeaklabError

#: Products are summed for this many later columns at a time, as one matrix product.
_TILE = 256
_DISTANCE = 1000


class Bivariate:
    """Pairs each sample that varies with those up to `distance` positions before it."""

    def __init__(self, campaign: Campaign, distance: int | None, memory: int) -> None:
        self._campaign, is_asked, distance = campaign, bool(distance), distance or _DISTANCE
        sums, groups = campaign.sums, range(campaign.groups)
        varies = np.logical_or.reduce([sums.spread(group)[1] > 0 for group in groups])
        self._positions, self._channels = np.nonzero(varies & ~campaign.rare[:, np.newaxis])
        self._earliest = np.searchsorted(self._positions, self._positions - distance)
        count = len(self._positions)
        span = int(np.ptp(self._positions)) if count else 0
        #: Why finding nothing would not be enough. A distance that was asked for is.
        self.reasons = [
            f"samples over {distance:,} apart were not tested together; --distance {span} tests all"
        ] * (span > distance and not is_asked)
        self._tiles = [
            (
                slice(start, min(start + _TILE, count)),
                slice(self._earliest[start], min(start + _TILE, count)),
            )
            for start in range(0, count, _TILE)
        ]
        pairs = int((np.arange(count) - self._earliest).sum())
        self.tests = pairs * len(campaign.pairs)
        cells = sum((a.stop - a.start) * (b.stop - b.start) for a, b in self._tiles)
        if (needed := 16 * cells * len(groups)) > memory:
            raise LeaklabError(
                f"the bivariate test of {pairs:,} pairs needs {needed // MIB:,} MiB; choose a "
                "shorter window or --distance, or raise --memory"
            )

    def run(self, detector: Detector) -> list[Hit]:
        """Also raises the detector's second-order curve, at the later sample of each pair."""
        campaign, addresses = self._campaign, self._campaign.sums.grid.addresses
        places = zip(self._positions.tolist(), self._channels.tolist(), strict=True)
        columns = [
            Column(position, int(addresses[position]), channel) for position, channel in places
        ]
        products = self._sum_products(columns) if columns else []
        best: dict[tuple[tuple[int, int, int], int, Pair], Hit] = {}
        for (later, earlier), sums in zip(self._tiles, products, strict=True):
            rows, partners = (
                np.arange(later.start, later.stop),
                np.arange(earlier.start, earlier.stop),
            )
            is_pair = (partners < rows[:, np.newaxis]) & (
                partners >= self._earliest[later, np.newaxis]
            )
            for pair in campaign.pairs:
                groups = [(campaign.counts[group], sums[group].reshape(2, -1)) for group in pair]
                t, evidence = (
                    np.where(is_pair, a.reshape(is_pair.shape), 0)
                    for a in _native.test_sums(groups)
                )
                for row, partner in enumerate(evidence.argmax(axis=1).tolist()):
                    column, other = columns[rows[row]], columns[partners[partner]]
                    strongest, curve = float(t[row, partner]), detector.curves[1]
                    curve[column.position] = max(curve[column.position], strongest, key=abs)
                    if abs(strongest) <= detector.threshold:
                        continue
                    excuses = (int(detector.excused[each.position]) for each in (column, other))
                    hit = Hit(
                        column=column,
                        path=int(campaign.sums.grid.call_path[column.position]),
                        # A pair is excused only if both of its samples are.
                        excuse=min(excuses),
                        order=2,
                        pair=pair,
                        t=strongest,
                        evidence=float(evidence[row, partner]),
                        confirmed=bool(evidence[row, partner] > detector.needed),
                        effect=abs(strongest) * math.sqrt(sum(1 / count for count, _ in groups)),
                        test="tuple",
                        partners=(other,),
                    )
                    key = hit.site, column.channel, pair
                    best[key] = max(best.get(key, hit), hit, key=lambda each: each.evidence)
        return list(best.values())

    def _sum_products(self, columns: list[Column]) -> list[Reals]:
        """For each tile: by group, the sums of the products and of their squares."""
        campaign = self._campaign
        centres = joint_means(campaign)[self._positions, self._channels]
        shapes = ((a.stop - a.start, b.stop - b.start) for a, b in self._tiles)
        products = [np.zeros((campaign.groups, 2, *shape)) for shape in shapes]
        for group, rows in campaign.gather(range(campaign.traces), columns):
            # A trace that missed a position adds a product of zero, whichever its class.
            centred = np.nan_to_num(rows - centres)
            for power, values in enumerate((centred, centred * centred)):
                for (later, earlier), sums in zip(self._tiles, products, strict=True):
                    sums[group, power] += values[:, later].T @ values[:, earlier]
        return products
