"""Scoring every guess at every slot, from traces and the labels that each guess predicts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from leaklab._attacks.hypotheses import GUESSES
from leaklab._attacks.points import Correlations, check_room
from leaklab._attacks.profiling import Profile
from leaklab._attacks.shuffling import Doubles
from leaklab._attacks.variables import Labels, Reals
from leaklab._simulation.device import Blocks, Samples

#: From samples to what is correlated: (1 or slots, traces, points).
Features = Callable[[Samples], Reals]
#: Rounding in single precision must not tell apart guesses that fit equally well.
_DIGITS = 4


class Distinguisher(Protocol):
    def add(self, samples: Samples, predicted: Labels) -> None:
        """`predicted` is (traces, slots, guesses)."""

    def scores(self) -> Doubles:
        """(slots, guesses): the log of how much likelier each guess is than no leak at all."""


class Correlation:
    """CPA: each guess's Hamming weights against the point that fits them best."""

    def __init__(self, features: Features) -> None:
        self._features, self._groups, self._points = features, list[Correlations](), 0

    def add(self, samples: Samples, predicted: Labels) -> None:
        features = self._features(samples)
        weights = np.bitwise_count(predicted).reshape(len(samples), len(features), -1)
        self._groups = self._groups or [Correlations() for _ in features]
        self._points, self._slots = features.shape[2], predicted.shape[1]
        for number, group in enumerate(self._groups):
            group.add(weights[:, number].astype(np.float32), features[number])

    def scores(self) -> Doubles:
        starts = range(0, self._slots * GUESSES // len(self._groups), GUESSES)
        peaks = [
            np.abs(group.rows(slice(start, start + GUESSES))).max(axis=1)
            for group in self._groups
            for start in starts
        ]
        best = np.minimum(np.array(peaks, np.float64).round(_DIGITS), 1 - 10.0**-_DIGITS)
        # A line fits two traces whatever the guess, and the best of many points fits by luck.
        free = max(self._groups[0].count - 3, 0)
        return np.asarray(-free / 2 * np.log1p(-best * best) - np.log(self._points))


class Likelihood:
    """A profile's probabilities of each guess's labels, multiplied over the traces."""

    def __init__(self, profile: Profile, name: str) -> None:
        self._profile, self._name, self._sums = profile, name, np.zeros(())

    def add(self, samples: Samples, predicted: Labels) -> None:
        logs = self._profile.read(self._name, samples)
        picked = np.take_along_axis(logs, predicted, axis=2).sum(axis=0, dtype=np.float64)
        self._sums = self._sums + picked + len(samples) * np.log(logs.shape[2])

    def scores(self) -> Doubles:
        return self._sums


def nearby_products(blocks: Blocks, distance: int) -> Features:
    """The centred product of every two samples up to `distance` apart."""
    sums = [(len(samples), samples.sum(axis=0, dtype=np.float64)) for samples, _ in blocks()]
    mean = np.asarray(sum(total for _, total in sums) / sum(n for n, _ in sums), np.float32)
    gaps = range(min(distance + 1, len(mean)))
    check_room(GUESSES, len(mean) * len(gaps))

    def products(samples: Samples) -> Reals:
        centred = samples - mean
        return np.hstack([centred[:, gap:] * centred[:, : len(mean) - gap] for gap in gaps])[None]

    return products
