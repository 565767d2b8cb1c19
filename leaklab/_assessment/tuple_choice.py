"""Chooses the pairs and triples of samples that could give a secret away together."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._assessment.detection import Detector, joint_means
from leaklab._assessment.hits import Integers
from leaklab._assessment.plan import Plan
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._findings.excuses import NONE
from leaklab._inputs.classes import FixedVersusRandom
from leaklab._inputs.origins import input_origins
from leaklab._inputs.population import Batch
from leaklab._simulation.bench import BATCH, Bench, open_bench

#: At a budget of 1: the samples whose data flow is followed, and the steps of the search.
_MOST_COLUMNS, _MOST_STEPS = 4_000_000, 1_000_000_000


class Choice(NamedTuple):
    columns: Integers
    """Each is a position times the channels, plus a channel. They ascend."""
    centres: NDArray[np.float32]
    tuples: list[NDArray[np.uint32]]
    """The pairs, and then any triples, as ascending indices into `columns`."""
    shortfall: float
    """By what factor the budget would have to grow, as far as is known; 1 if these are all."""


def choose_tuples(campaign: SimulatedCampaign, detector: Detector, plan: Plan, most: int) -> Choice:
    """At most `most` of each order. A sample that leaks alone is in none."""
    sums, setup, classes = campaign.positions, campaign.bench.setup, campaign.classes
    assert isinstance(classes, FixedVersusRandom)
    wanted = sums.varies & ~detector.leaking & ~campaign.rare[:, np.newaxis]
    if (shortfall := wanted.sum() / (_MOST_COLUMNS * plan.budget)) > 1 or not wanted.any():
        return Choice(np.empty(0, np.int64), np.empty(0, np.float32), [], max(float(shortfall), 1))
    batch = classes.batch(np.arange(1, 2 * BATCH, 2, dtype=np.uint32), 0)
    origins = input_origins(
        setup.target.manifest, classes.population, classes.modes[0].public_varies
    )
    with open_bench(replace(setup, engine="lockstep")) as bench:
        probe_of, sets, searched = _native.select_tuples(
            bench.emulator,
            batch,
            sums.model,
            sums.table,
            wanted,
            origins,
            plan.across,
            int(_MOST_STEPS * plan.budget),
        )
        columns = np.flatnonzero(np.isin(probe_of, sets[sets >= 0]))
        centres = (
            joint_means(campaign).ravel()[columns].astype(np.float32)
            if len(columns)
            else np.empty(0, np.float32)
        )
        (rows,) = centred_rows(bench, campaign, columns, centres, BATCH)(batch)
    # The same word passes through several components, and is worth testing once.
    is_excused = detector.excused[columns // wanted.shape[1]] != NONE
    distinct: dict[tuple[int, bytes], int] = {}
    for index in np.argsort(is_excused, kind="stable").tolist():
        distinct.setdefault((probe_of[columns[index]], rows[index].tobytes()), index)
    kept = np.sort(np.fromiter(distinct.values(), np.int64))
    # What is left of a search that was cut short may cost more than its start.
    columns, shortfall, tuples = columns[kept], 1 if searched == 1 else 2 / max(searched, 0.01), []
    for order in range(2, plan.across + 1):
        own, share = _expanded(sets, probe_of[columns], order, most)
        if plan.distance:
            own = own[np.ptp(columns[own] // wanted.shape[1], axis=1) <= plan.distance]
        tuples.append(own)
        shortfall = max(shortfall, share)
    return Choice(columns, centres[kept], tuples, float(shortfall))


def centred_rows(
    bench: Bench,
    campaign: SimulatedCampaign,
    columns: Integers,
    centres: NDArray[np.float32],
    most: int,
) -> Callable[[Batch], NDArray[np.float32]]:
    """A function from at most `most` traces to their samples, by block, column and trace.

    Each call overwrites what the last returned, since fresh memory would cost more than the rest.
    """
    sums = campaign.positions
    row_of = np.full(sums.varies.shape, -1, np.int32)
    row_of.ravel()[columns] = np.arange(len(columns))
    blocks = np.empty((math.ceil(most / BATCH), len(columns), BATCH), np.float32)

    def rows(batch: Batch) -> NDArray[np.float32]:
        out = blocks[: math.ceil(len(batch[0]) / BATCH)]
        if len(columns):
            _native.centred_rows(
                bench.emulator, batch, sums.model, sums.table, row_of, centres, out
            )
        return out

    return rows


def _expanded(
    sets: Integers, probe_of: Integers, order: int, most: int
) -> tuple[NDArray[np.uint32], float]:
    """Each tuple of columns whose probes are one of `sets`, and how many times `most` they are.

    A smaller set is filled up with its own members. One column alone is the t-test's business.
    """
    sizes = (sets >= 0).sum(axis=1)
    fillings = {2: [[0, 0], [0, 1]], 3: [[0, 0, 0], [0, 0, 1], [0, 1, 1], [0, 1, 2]]}[order]
    probes = np.concatenate([sets[sizes == max(each) + 1][:, each] for each in fillings])
    members = np.argsort(probe_of, kind="stable")
    starts = np.searchsorted(probe_of[members], probes)
    counts = np.searchsorted(probe_of[members], probes, "right") - starts
    total = float(counts.prod(axis=1).sum())
    # Where all would be too many, those that are tested lie evenly along the window.
    step = max(math.ceil(total / most), 1)
    starts, counts = starts[::step], counts[::step]
    products = counts.prod(axis=1)
    owner = np.repeat(np.arange(len(counts)), products)
    rank = np.arange(len(owner)) - np.repeat(np.cumsum(products) - products, products)
    tuples = np.empty((len(owner), order), np.uint32)
    for place in range(order):
        rank, choice = np.divmod(rank, counts[owner, place])
        tuples[:, place] = members[starts[owner, place] + choice]
    tuples.sort(axis=1)
    tuples = tuples[tuples[:, 0] != tuples[:, -1]]
    tuples = tuples[np.lexsort(tuples.T[::-1])]
    is_new = np.append(True, (tuples[1:] != tuples[:-1]).any(axis=1))[: len(tuples)]
    return tuples[is_new], max(total / most, 1)
