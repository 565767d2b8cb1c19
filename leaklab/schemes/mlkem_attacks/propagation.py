"""Belief propagation over a transform, a layer at a time."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import entr

from leaklab import _native
from leaklab._attacks.variables import Reals
from leaklab.schemes._kpke import Q
from leaklab.schemes.mlkem_attacks.transforms import LAYERS, Transform

#: Nothing is ever ruled out, and a product of three such numbers is still a normal float.
_LEAST = 1e-12
_MOST_SWEEPS = 12
#: Sweeps end once one removes less than this share of the doubt, or this many nats are left.
_LEAST_PROGRESS = 0.02
_SETTLED = 0.01
_LEVELS = np.array([0, 0, 1, 1])


def scaled(likelihoods: Reals) -> Reals:
    """In place, so that the greatest of each row is 1."""
    likelihoods /= np.maximum(likelihoods.max(axis=-1, keepdims=True), np.finfo(np.float32).tiny)
    return np.maximum(likelihoods, _LEAST, out=likelihoods)


def propagate(transform: Transform, evidence: Reals) -> Iterator[Reals]:
    """From likelihoods (levels, N, Q), the probabilities (N, Q) at level 0 after each sweep."""
    edges = [transform.edges(number) for number in range(LAYERS)]
    # What each coefficient hears from the layer before it, and from the one after.
    heard, doubt = np.ones((2, *evidence.shape), np.float32), np.inf
    for _ in range(_MOST_SWEEPS):
        for number in (*range(LAYERS - 1), *reversed(range(LAYERS))):
            (places, factors), levels = edges[number], number + _LEVELS
            incoming = heard[_LEVELS, levels, places]
            incoming *= evidence[levels, places]
            outgoing = _native.butterfly_messages(scaled(incoming).reshape(-1, Q), factors)
            heard[1 - _LEVELS, levels, places] = scaled(outgoing).reshape(incoming.shape)
        beliefs = evidence[0] * heard[1, 0]
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        yield beliefs
        doubt, before = float(entr(beliefs).sum()), doubt
        if doubt < _SETTLED or doubt > (1 - _LEAST_PROGRESS) * before:
            return
