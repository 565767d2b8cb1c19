"""Tests power a few classes at a time, which bounds the memory that the sums take.

A round is one campaign: a random group, and the fixed classes that have its public inputs.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leaklab._assessment import statistics
from leaklab._assessment.bivariate import Bivariate
from leaklab._assessment.detection import Detector, confirm_afresh
from leaklab._assessment.distributions import distribution_hits
from leaklab._assessment.explanation import PowerLeaks
from leaklab._assessment.hits import Hit, doubtful
from leaklab._assessment.plan import Plan
from leaklab._assessment.probing import Probing
from leaklab._assessment.rare import top_up
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import Names, PositionSums, Reals, SimulatedTimeSums
from leaklab._assessment.tuple_choice import choose_tuples
from leaklab._assessment.tuples import describe_shortfall, most_tuples, tuple_hits
from leaklab._findings.excuses import NONE, Excuses
from leaklab._inputs.classes import Classes, FixedVersusRandom, is_masked
from leaklab._inputs.population import Batch
from leaklab._simulation.bench import Bench
from leaklab._support.files import MIB
from leaklab.errors import LeaklabError

#: Of one sample in one group, for each power that is summed.
_BYTES_PER_SUM = 8
#: Unmasked code leaks on a million call paths. Only the gate needs them all, for its baselines.
_LISTED_PATHS = 4


@dataclass
class Round:
    """What is kept of a campaign, besides its leaks."""

    names: Names
    addresses: NDArray[np.uint32]
    curves: Reals
    max_t: float
    history: list[tuple[int, float]]
    tests: int
    threshold: float
    effect: float
    """The smallest gap that its t-tests would have found, in standard deviations."""
    variance: float
    """Of its widest sample, in the model's units; 0 where nothing varies."""
    emulated: int
    costs: tuple[float, float]
    unconfirmed: set[int]
    untested: set[int]
    untested_shares: tuple[float, float]
    """If the secret decides no branch, and if it does."""
    branches: dict[tuple[int, int], float]
    witnesses: list[Batch]
    reasons: list[str]
    notes: list[str]


def split(bench: Bench, classes: Classes, plan: Plan) -> list[Classes]:
    """The classes of each round."""
    if not isinstance(classes, FixedVersusRandom) or len(classes.pairs) == 1:
        return [classes]
    instructions = bench.pilot(classes.batch(np.ones(1, np.uint32), 0))
    sums = instructions * len(bench.setup.model.channels(plan.separate)) * (4 * plan.order - 2)
    most = max(plan.memory * MIB // (2 * _BYTES_PER_SUM * sums) - 1, 1)
    by_publics = defaultdict(list)
    for each in classes.classes:
        by_publics[each.mode.with_random_secret].append(each)
    # A window makes the estimate too high, which costs a random group for each further round.
    return [
        FixedVersusRandom(classes.population, alike[start : start + most])
        for alike in by_publics.values()
        for start in range(0, len(alike), most)
    ]


def start(bench: Bench, classes: Classes, plan: Plan) -> SimulatedCampaign:
    return SimulatedCampaign(
        bench, classes, order=plan.order, separate=plan.separate, memory=plan.memory * MIB
    )


def examine(
    campaign: SimulatedCampaign, plan: Plan, excuses: Excuses, leaks: PowerLeaks, parts: float
) -> Round:
    """Runs every test that applies, and adds to `leaks`.

    The round has one of `parts` equal parts of the chance of a false alarm, and divides that
    equally among the kinds of test.
    """
    setup, sums = campaign.bench.setup, campaign.sums
    by_position = isinstance(sums, PositionSums)
    is_shared = by_position and plan.has_secret_classes and is_masked(setup.target.manifest)
    has_words = by_position and bool(setup.model.weights)
    # Where the data flow cannot choose the pairs, or a distance is given, all near ones are tried.
    is_near = plan.across > 1 and (
        not by_position or bool(plan.labels) or bool(plan.distance and not plan.separate)
    )
    products = Bivariate(campaign, plan.distance, plan.memory * MIB) if is_near else None
    has_tuples, has_distributions = (
        plan.across > 1 and not is_near,
        plan.distributions and is_shared and has_words,
    )
    has_bits = plan.probing or has_distributions
    parts *= 1 + has_tuples + has_distributions + has_bits + (is_shared and plan.thorough)
    detector = Detector(
        campaign,
        excuses,
        products.tests if products else 0,
        parts,
        None if plan.thorough else _LISTED_PATHS,
    )
    hits = detector.hits + (products.run(detector) if products else [])
    is_decided = leaks.fails or any(hit.confirmed and hit.excuse == NONE for hit in hits)
    doubts = [hit for hit in doubtful(hits) if hit.excuse == NONE]
    if doubts and (plan.thorough or not is_decided):
        hits += confirm_afresh(campaign, doubts, parts)
    tests, reasons, shortfalls = detector.tests, list(products.reasons if products else ()), {}
    if products and plan.across > 2:
        reasons.append(
            "triples of samples were not tested together; --order 2 asks for pairs alone"
        )

    def add(found: list[Hit], count: int) -> None:
        nonlocal tests
        hits.extend(found)
        tests += count

    if has_distributions:
        add(*distribution_hits(campaign, detector, plan.memory * MIB))
    choice = (
        choose_tuples(campaign, detector, plan, most_tuples(campaign, plan)) if has_tuples else None
    )
    if choice:
        add(*tuple_hits(campaign, detector, choice))
        shortfalls[describe_shortfall(campaign, plan, choice)] = choice.shortfall
    if has_bits:
        if not has_words:
            raise LeaklabError(
                "--probing tests the bits of components; choose a model that has weights"
            )
        probing = Probing(campaign, detector, choice, plan)
        add(*probing.run())
        shortfalls["not every set of bits was probed"] = probing.shortfall if plan.probing else 1
    branches, tested, emulated = detector.branches(), None, sum(campaign.counts)
    is_decided = is_decided or any(hit.confirmed and hit.excuse == NONE for hit in hits)
    # Code that is rare because the secret decides a branch is that finding's doing.
    if is_shared and not branches and (plan.thorough or not is_decided):
        further = top_up(campaign, detector, plan.budget)
        hits, tested, emulated = hits + further.hits, further.tested, emulated + further.traces
        if further.starved:
            first, more = (
                campaign.bench.firmware.describe(min(further.starved)),
                len(further.starved) - 1,
            )
            others = f" and {more:,} more" * bool(more)
            shortfalls[f"too few traces reach the instruction on shares at {first}{others}"] = max(
                further.starved.values()
            )
    reasons += [
        f"{what}; {budget_flag(plan, factor)}" for what, factor in shortfalls.items() if factor > 1
    ]
    leaks.add(campaign, detector, [hit for hit in hits if hit.confirmed], plan.explain)
    addresses, (untested, share) = sums.grid.addresses, detector.untested(False, tested)
    counts = min(((campaign.counts[a], campaign.counts[b]) for a, b in campaign.pairs), key=min)
    independent = counts[0] // campaign.dependent, counts[1] // campaign.dependent
    is_uneven = isinstance(sums, SimulatedTimeSums) and len(sums.paths) > 1
    return Round(
        names=sums.names(),
        addresses=addresses,
        curves=detector.curves,
        max_t=max(
            float(detector.curves.max(initial=0, where=(counts_for := detector.excused == NONE))),
            -float(detector.curves.min(initial=0, where=counts_for)),
        ),
        history=campaign.history,
        tests=tests,
        threshold=detector.threshold,
        effect=statistics.detectable_effect(max(tests, detector.tests) * parts, independent),
        variance=sums.widest(0),
        emulated=emulated,
        costs=campaign.mean_costs(),
        unconfirmed={hit.column.address for hit in hits if not hit.confirmed},
        untested=set(np.unique(addresses[untested]).tolist()),
        untested_shares=(share, share and detector.untested(True, tested)[1]),
        branches=branches,
        witnesses=[
            campaign.classes.batch(np.array([n], np.uint32), group)
            for n, group in sorted(sums.witnesses())
        ],
        reasons=reasons,
        notes=[_UNEVEN] * is_uneven,
    )


_UNEVEN = (
    "Traces took different paths and are compared in time order, which hides leaks and blurs their "
    "places."
)


def budget_flag(plan: Plan, factor: float) -> str:
    budget = 2 ** math.ceil(math.log2(plan.budget * factor))
    return f"try --budget {budget:g}, or a shorter --window"


def merged_curves(rounds: Sequence[Round]) -> Reals:
    """At the first round's positions: the t of greatest magnitude in any round."""
    first, *others = rounds
    curves = first.curves.copy() if others else first.curves
    for each in others:
        ours: NDArray[np.intp] | slice = slice(None)
        theirs = ours
        if not np.array_equal(each.names.digests, first.names.digests):
            both = first.names.by_position(), each.names.by_position()
            _, ours, theirs = np.intersect1d(*both, return_indices=True)
        own, more = curves[:, ours], each.curves[:, theirs]
        curves[:, ours] = np.where(np.abs(more) > np.abs(own), more, own)
    return curves
