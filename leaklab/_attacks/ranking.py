"""From the scores of each sub-key's guesses to how sure they are, and to the true key's rank."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy.special import logsumexp

from leaklab._attacks.shuffling import Doubles

#: For each sub-key, the log of how much likelier each guess is than no leak at all.
Scores: TypeAlias = Sequence[Doubles]

_BINS_FOR_A_SUBKEY = 32
_FEWEST_BINS = 1024


def subkey_ranks(scores: Scores, key: Sequence[int]) -> Doubles:
    """From 1. Guesses that tie share their mean rank."""
    pairs = zip(scores, key, strict=True)
    return np.array([(s > s[right]).sum() + ((s == s[right]).sum() + 1) / 2 for s, right in pairs])


def key_rank_bits(scores: Scores, key: Sequence[int]) -> float:
    """The binary logarithm of how many whole keys are tried before the right one, ties halved.

    It convolves the sub-keys' histograms (Glowacz and others, "Simpler and More Efficient Rank
    Estimation for Side-Channel Security Assessment"). Sums are direct: a Fourier transform would
    drown the few best keys in the rounding of the many others.
    """
    losses = [each[right] - each for each, right in zip(scores, key, strict=True)]
    slack = -sum(float(each.min()) for each in losses)
    if not slack:
        return float(
            np.log2((np.prod([(each == 0).sum() for each in losses], dtype=float) + 1) / 2)
        )
    width = slack / max(_BINS_FOR_A_SUBKEY * len(losses), _FEWEST_BINS)
    # The right guess is at 0 in every histogram, so the right key's bin is known exactly.
    bins = [np.rint(np.minimum(each, 2 * slack) / width).astype(np.int64) for each in losses]
    last, counts, exponent = -sum(int(each.min()) for each in bins), np.ones(1), 0.0
    for each in bins:
        counts = np.convolve(counts, np.bincount(each - each.min())[: last + 1])[: last + 1]
        exponent, counts = exponent + np.log2(counts.max()), counts / counts.max()
    before = np.log2(counts[:last].sum() + counts[last] / 2) + exponent
    return float(np.logaddexp2(before, -1))


def certainties(scores: Scores) -> Doubles:
    """The chance that each best guess is right, allowing that a sub-key may not leak at all."""
    return np.exp([s.max() - np.logaddexp(logsumexp(s), np.log(len(s))) for s in scores])


def confidence(scores: Scores) -> float:
    return float(certainties(scores).prod())
