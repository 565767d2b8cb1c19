"""The higher-order test on centred products of samples, for shares handled at different times."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from leaklab import _native
from leaklab._assessment import statistics
from leaklab._assessment.detection import Detector
from leaklab._assessment.hits import Exceedances, Hit, Integers, site_numbers, strongest
from leaklab._assessment.plan import Plan
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import Column, Pair, Reals
from leaklab._assessment.tuple_choice import Choice, centred_rows
from leaklab._findings.excuses import NONE
from leaklab._findings.grid import Grid
from leaklab._simulation.bench import BATCH
from leaklab._support.files import MIB

#: At a budget of 1, for one set of classes: tuples times traces.
_MOST_PRODUCTS = 1e11
_ROW_BYTES = 32 * MIB


def most_tuples(campaign: SimulatedCampaign, plan: Plan) -> int:
    """Of each order. Their sums must fit the memory too."""
    by_memory = plan.memory * MIB // _bytes_per_tuple(campaign)
    return max(int(min(_MOST_PRODUCTS * plan.budget / sum(campaign.counts), by_memory)), 1)


def describe_shortfall(campaign: SimulatedCampaign, plan: Plan, choice: Choice) -> str:
    """A larger budget alone does not help where the sums of all tuples outgrow the memory."""
    wanted = max(map(len, choice.tuples), default=0) * choice.shortfall
    needed = wanted * _bytes_per_tuple(campaign) / MIB
    text = f"not every tuple of samples was tested at order {plan.across}"
    if needed <= plan.memory:
        return text
    return f"{text}, and all of them may need --memory {2 ** math.ceil(math.log2(needed))}"


def _bytes_per_tuple(campaign: SimulatedCampaign) -> int:
    return 128 + 16 * campaign.groups


def tuple_hits(
    campaign: SimulatedCampaign, detector: Detector, choice: Choice
) -> tuple[list[Hit], int]:
    """Also returns the number of tests, and raises each order's curve at a tuple's last sample."""
    tests = sum(map(len, choice.tuples)) * len(campaign.pairs)
    sums = _sum_products(campaign, choice, range(campaign.traces), range(campaign.groups))
    hits = list[Hit]()
    for tuples, totals in zip(choice.tuples, sums, strict=True):
        for pair in campaign.pairs if len(tuples) else ():
            hits += _judge(
                campaign, detector, choice._replace(tuples=[tuples]), totals, pair, tests, hits
            )
    return hits, tests


def _sum_products(
    campaign: SimulatedCampaign, choice: Choice, numbers: range, groups: Collection[int]
) -> list[dict[int, Reals]]:
    """By order and group: for each tuple, the sums of the products and of their squares."""
    sums = [{group: np.zeros((len(each), 2)) for group in groups} for each in choice.tuples]
    if not any(map(len, choice.tuples)):
        return sums
    size = int(np.clip(_ROW_BYTES // (4 * BATCH * len(choice.columns)), 1, 4)) * BATCH
    rows_of = centred_rows(campaign.bench, campaign, choice.columns, choice.centres, size)
    for group, batch in campaign.tiles(numbers, size, groups):
        rows = rows_of(batch)
        for tuples, totals in zip(choice.tuples, sums, strict=True):
            _native.add_products(rows, tuples, totals[group], campaign.bench.setup.threads)
    return sums


def _compared(
    campaign: SimulatedCampaign, totals: dict[int, Reals], pair: Pair
) -> tuple[Reals, Reals]:
    t, evidence = _native.test_sums([(campaign.counts[group], totals[group].T) for group in pair])
    return np.nan_to_num(t.ravel(), posinf=np.inf, neginf=-np.inf), evidence.ravel().astype(
        np.float64
    )


def _judge(
    campaign: SimulatedCampaign,
    detector: Detector,
    choice: Choice,
    totals: dict[int, Reals],
    pair: Pair,
    tests: int,
    earlier: list[Hit],
) -> list[Hit]:
    (tuples,), grid = choice.tuples, campaign.sums.grid
    order, (t, evidence) = tuples.shape[1], _compared(campaign, totals, pair)
    positions, channels = np.divmod(choice.columns[tuples], len(campaign.sums.channels))
    curve, rising = detector.curves[order - 1], np.argsort(np.abs(t))
    rising = rising[np.abs(t[rising]) > np.abs(curve[positions[rising, -1]])]
    curve[positions[rising, -1]] = t[rising]
    found = np.flatnonzero(np.abs(t) > statistics.threshold(tests * detector.parts))
    positions, channels, t, evidence = positions[found], channels[found], t[found], evidence[found]
    confirmed = evidence > statistics.evidence_needed(tests * detector.parts, campaign.dependent)
    # A tuple is excused only if all of its samples are.
    excuses = detector.excused[positions].min(axis=1, initial=np.iinfo(np.int16).max)
    sites = site_numbers(grid, positions[:, -1], channels[:, -1])
    known = np.array(
        [(h.column.position, h.column.channel) for h in earlier if h.confirmed], np.int64
    )
    settled = np.append(sites[confirmed], site_numbers(grid, *known.reshape(-1, 2).T))
    if (doubts := ~np.isin(sites, settled) & (excuses == NONE)).any():
        used, members = np.unique(tuples[found[doubts]], return_inverse=True)
        again = Choice(choice.columns[used], choice.centres[used], [members.astype(np.uint32)], 1)
        (fresh,) = _sum_products(campaign, again, campaign.fresh_numbers(), pair)
        count = doubts.sum() * len(campaign.pairs) * detector.parts * (campaign.order - 1)
        needed = statistics.evidence_needed(count, campaign.dependent)
        confirmed[doubts] = _compared(campaign, fresh, pair)[1] > needed
    means = [totals[group][found, 0] / campaign.counts[group] for group in pair]
    gaps = np.abs(means[0] - means[1])
    reciprocals = np.full(len(found), sum(1 / campaign.counts[group] for group in pair))
    own = positions[:, -1], channels[:, -1], np.full(len(found), order)
    exceedances = Exceedances(*own, t, evidence, confirmed, gaps, gaps / np.abs(t), reciprocals)
    return [
        hit._replace(partners=partners_of(grid, positions[entry], channels[entry]))
        for entry, hit in strongest(exceedances, grid, excuses, pair, "tuple")
    ]


def partners_of(grid: Grid, positions: Integers, channels: Integers) -> tuple[Column, ...]:
    """All of a tuple's samples but the last, each once."""
    earlier = zip(positions[:-1].tolist(), channels[:-1].tolist(), strict=True)
    return tuple(
        dict.fromkeys(Column(at, int(grid.addresses[at]), channel) for at, channel in earlier)
    )
