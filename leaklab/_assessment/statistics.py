"""Thresholds and limits of the tests. `docs/statistics.md` gives the reasoning."""

from __future__ import annotations

import math
from statistics import NormalDist

from leaklab._findings.verdict import FALSE_ALARM

#: The threshold for one sample that papers use.
CUSTOMARY_THRESHOLD = 4.5
#: A position that either class visited less often than this is pooled with others.
FEWEST_VISITS = 30
#: `clean` needs a run that would have seen a gap this large: in standard deviations, and in bits.
LARGEST_UNSEEN_EFFECT = 1.5
LARGEST_UNSEEN_BITS = 4.0
#: `clean` allows this share of the samples to lie at positions too rare to test.
LARGEST_UNTESTED_SHARE = 0.01
POWER = 0.9
WORD_BITS = 32
#: Of the weight of a uniform word.
WORD_VARIANCE = WORD_BITS / 4


def threshold(tests: float) -> float:
    """The |t| that any of so many normal statistics passes with probability `FALSE_ALARM`."""
    each = -math.expm1(math.log1p(-FALSE_ALARM) / max(tests, 1))
    return -NormalDist().inv_cdf(each / 2)


def evidence_needed(tests: float, dependent: int = 1) -> float:
    """What the distribution-free evidence must pass.

    Each look has half of `FALSE_ALARM`: the first, and the second on fresh traces. Traces in
    `dependent` sets of so many can at worst all be one trace, counted that often.
    """
    return math.sqrt(2 * dependent * math.log(4 * max(tests, 1) / FALSE_ALARM))


def detectable_effect(tests: float, counts: tuple[int, int]) -> float:
    """The gap between two normal classes, in standard deviations, that is found with `POWER`."""
    total = sum(counts)
    if min(counts) < 2:
        return math.inf
    balance = 4 * counts[0] * counts[1] / total**2
    slack = (total - 1) / (total - math.log(total) - 0.58)
    squared = evidence_needed(tests) ** 2 * slack / balance
    # The evidence divides by the joint spread, which grows with the gap.
    if squared >= total:
        return math.inf
    needed = math.sqrt(squared / (1 - squared / total)) + NormalDist().inv_cdf(POWER)
    return needed * math.sqrt(1 / counts[0] + 1 / counts[1])


def at_order(effect: float, order: int, variance: float) -> float:
    """`effect`, which is of a product of `order` samples, as the gap in one of them that it hides.

    If k bits of a secret are shared among samples of this `variance`, in bits squared, their
    product moves by k / 2^order, where the unmasked sample would move by k / 2.
    """
    return effect * float((2 * math.sqrt(variance)) ** (order - 1))
