"""Tests whether the weight of each single word or transition has one distribution in both classes.

A mask that is narrow, biased or used twice in a word can leave every mean as it should be.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._assessment import statistics
from leaklab._assessment.detection import Detector
from leaklab._assessment.hits import Exceedances, Hit, Integers, site_numbers
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import Pair, Reals
from leaklab._findings.excuses import NONE
from leaklab._models.components import COMPONENTS
from leaklab._support.files import MIB

_BINS = 33
#: For each word: the bins of two groups, and its key.
_BYTES_PER_WORD = 320
#: More at once would be no faster, since a pass costs mostly what it counts.
_MOST_BYTES = 1024 * MIB


def wanted_components(campaign: SimulatedCampaign, chosen: NDArray[np.bool_]) -> NDArray[np.uint32]:
    """For each position, a bit for each component of its `chosen` channels."""
    wanted = np.zeros(len(chosen), np.uint32)
    for channel, names in enumerate(campaign.sums.channels):
        wanted[chosen[:, channel]] |= np.uint32(sum(1 << COMPONENTS.index(name) for name in names))
    return wanted


def places(campaign: SimulatedCampaign, keys: NDArray[np.uint64]) -> tuple[Integers, Integers]:
    """The position and channel of each word."""
    channel_of = np.zeros(len(COMPONENTS), np.int64)
    for channel, names in enumerate(campaign.sums.channels):
        channel_of[[COMPONENTS.index(name) for name in names]] = channel
    return (keys >> 16).astype(np.int64), channel_of[(keys >> 8 & 0xFF).astype(np.int64)]


def fill(
    campaign: SimulatedCampaign,
    histograms: _native.Histograms,
    numbers: range,
    group: int,
    side: int,
) -> None:
    sums = campaign.positions
    histograms.clear(side)
    for _, batch in campaign.batches(numbers, groups=[group]):
        histograms.add(campaign.bench.emulator, batch, sums.model, sums.table, side)


def distribution_hits(
    campaign: SimulatedCampaign, detector: Detector, memory: int
) -> tuple[list[Hit], int]:
    """Also returns the number of tests. What the t-test has found is not tested again."""
    varies = campaign.positions.varies
    chosen = varies & ~detector.leaking
    words = 2 * np.cumsum(chosen.sum(axis=1))
    passes = words * _BYTES_PER_WORD // min(memory, _MOST_BYTES)
    wanted, hits, tests = wanted_components(campaign, chosen), list[Hit](), 0
    for number in np.unique(passes[wanted != 0]):
        histograms = _native.Histograms(wanted * (passes == number))
        fill(campaign, histograms, range(campaign.traces), campaign.pairs[0][1], 1)
        for pair in campaign.pairs:
            fill(campaign, histograms, range(campaign.traces), pair[0], 0)
            count = len(histograms) * len(campaign.pairs) * (int(passes[-1]) + 1) * detector.parts
            hits += _judge(campaign, detector, histograms, pair, count)
            tests += len(histograms)
    return hits, tests


def _judge(
    campaign: SimulatedCampaign,
    detector: Detector,
    histograms: _native.Histograms,
    pair: Pair,
    tests: float,
) -> list[Hit]:
    keys, deviates, rows = histograms.exceeding(statistics.threshold(tests))
    positions, channels = places(campaign, keys)
    bins = rows.reshape(-1, 2, _BINS).astype(np.float64)
    counts, evidence = bins.sum(axis=2), evidence_of(bins)
    confirmed = evidence > statistics.evidence_needed(tests, campaign.dependent)
    shares = bins / counts[..., np.newaxis]
    sites = site_numbers(campaign.sums.grid, positions, channels)
    is_settled = np.isin(sites, sites[confirmed]) | detector.leaking[positions, channels]
    doubts = ~is_settled & (detector.excused[positions] == NONE)
    if doubts.any():
        scores = np.sign(shares[doubts, 0] - shares[doubts, 1])
        confirmed[doubts] = _afresh(campaign, keys[doubts], scores, pair, detector.parts)
    # How many bits must move, on average, to turn one distribution into the other.
    moved = np.abs(np.cumsum(shares[:, 0] - shares[:, 1], axis=1)).sum(axis=1)
    reciprocals = (1 / counts).sum(axis=1)
    below = np.cumsum(bins.sum(axis=1), axis=1) / counts.sum(axis=1, keepdims=True)
    errors = np.sqrt(np.maximum(below * (1 - below), 0)).sum(axis=1) * np.sqrt(reciprocals)
    figures = deviates, evidence, confirmed, moved, errors, reciprocals
    return detector.note(
        Exceedances(positions, channels, np.ones_like(positions), *figures), pair, "distribution"
    )


def evidence_of(bins: Reals) -> Reals:
    """For histograms (words, 2, bins): a z that chance passes with at most exp(-z^2 / 2).

    Half the G statistic is at most the sum, over the two groups, of their traces times their
    divergence from the true distribution. A histogram with that figure at x has a chance of at most
    exp(-x), and there are only so many histograms.
    """
    counts = bins.sum(axis=2, keepdims=True)
    expected = counts * bins.sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True)
    ratios = np.divide(bins, expected, out=np.ones_like(bins), where=bins > 0)
    half = (bins * np.log(ratios)).sum(axis=(1, 2))
    histograms = np.log1p(counts / np.arange(1, _BINS)).sum(axis=(1, 2))
    return np.asarray(np.sqrt(2 * np.maximum(half - histograms, 0)))


def _afresh(
    campaign: SimulatedCampaign, keys: NDArray[np.uint64], scores: Reals, pair: Pair, parts: float
) -> NDArray[np.bool_]:
    """The first traces chose a score for each bin, whose mean fresh traces now test."""
    wanted = np.zeros(len(campaign.sums.grid.addresses), np.uint32)
    np.bitwise_or.at(
        wanted, (keys >> 16).astype(np.int64), (1 << (keys >> 8 & 0xFF)).astype(np.uint32)
    )
    histograms = _native.Histograms(wanted)
    for side, group in enumerate(pair):
        fill(campaign, histograms, campaign.fresh_numbers(), group, side)
    seen, _, rows = histograms.exceeding(-math.inf)
    by_key = dict(zip(seen.tolist(), rows.reshape(-1, 2, _BINS), strict=True))
    needed = statistics.evidence_needed(len(keys) * len(campaign.pairs) * parts, campaign.dependent)

    def passes(key: int, score: Reals) -> bool:
        if key not in by_key or not by_key[key].sum(axis=1).all():
            return False
        groups = [(float(b.sum()), np.array([[b @ score], [b @ score**2]])) for b in by_key[key]]
        return bool(_native.test_sums(groups)[1].item() > needed)

    return np.array(list(map(passes, keys.tolist(), scores)))
