"""Scoring every guess at every slot, from traces and the labels that each guess predicts."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.points import Correlations, check_room
from leaklab._attacks.profiling import Profile
from leaklab._attacks.shuffling import Doubles
from leaklab._attacks.variables import Labels, Reals
from leaklab._inputs.population import Values
from leaklab._simulation.device import Blocks, Samples

#: From samples to what is correlated: (1 or slots, traces, points).
Features = Callable[[Samples], Reals]
#: Rounding in single precision must not tell apart guesses that fit equally well.
_DIGITS = 4
_ROWS = 256


class Distinguisher(Protocol):
    def add(self, samples: Samples, predicted: Labels, public: Values) -> None:
        """`predicted` is (traces, slots, guesses)."""

    def scores(self) -> Doubles:
        """(slots, guesses): the log of how much likelier each guess is than no leak at all."""


class Correlation:
    """CPA: each guess's Hamming weights against the point that fits them best."""

    def __init__(self, features: Features) -> None:
        self._features, self._groups, self._points = features, list[Correlations](), 0

    def add(self, samples: Samples, predicted: Labels, public: Values) -> None:
        features = self._features(samples)
        weights = np.bitwise_count(predicted).reshape(len(samples), len(features), -1)
        self._groups = self._groups or [Correlations() for _ in features]
        self._points, self._shape = features.shape[2], predicted.shape[1:]
        for number, group in enumerate(self._groups):
            group.add(weights[:, number].astype(np.float32), features[number])

    def scores(self) -> Doubles:
        starts = range(0, math.prod(self._shape) // len(self._groups), _ROWS)
        peaks = [
            np.abs(group.rows(slice(start, start + _ROWS))).max(axis=1)
            for group in self._groups
            for start in starts
        ]
        best = np.concatenate(peaks, dtype=np.float64).reshape(self._shape)
        best = np.minimum(best.round(_DIGITS), 1 - 10.0**-_DIGITS)
        # A line fits two traces whatever the guess, and the best of many points fits by luck.
        free = max(self._groups[0].count - 3, 0)
        return np.asarray(-free / 2 * np.log1p(-best * best) - np.log(self._points))


class Likelihood:
    """A profile's probabilities of each guess's labels, multiplied over the traces."""

    def __init__(self, profile: Profile, name: str, slots: NDArray[np.intp]) -> None:
        self._slots = slots
        self._profile, self._name, self._sums = profile, name, np.zeros(())

    def add(self, samples: Samples, predicted: Labels, public: Values) -> None:
        logs = self._profile.read(self._name, samples)[:, self._slots]
        picked = np.take_along_axis(logs, predicted, axis=2).sum(axis=0, dtype=np.float64)
        self._sums = self._sums + picked + len(samples) * np.log(logs.shape[2])

    def scores(self) -> Doubles:
        return self._sums


def nearby_products(blocks: Blocks, distance: int, order: int) -> Features:
    """The centred product of every `order` samples that are at most `distance` apart."""
    sums = [(len(samples), samples.sum(axis=0, dtype=np.float64)) for samples, _ in blocks()]
    mean = np.asarray(sum(total for _, total in sums) / sum(n for n, _ in sums), np.float32)
    gaps = range(min(distance + 1, len(mean)))
    check_room(_ROWS, len(mean) * math.comb(len(gaps) + order - 2, order - 1), "--distance")
    patterns = list(itertools.combinations_with_replacement(gaps, order - 1))

    def products(samples: Samples) -> Reals:
        centred, width = samples - mean, len(mean)
        shifted = ([centred[:, g : width - p[-1] + g] for g in (0, *p)] for p in patterns)
        return np.hstack([functools.reduce(np.multiply, factors) for factors in shifted])[None]

    return products
