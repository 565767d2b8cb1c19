"""Choosing the samples that tell most about each slot of a variable."""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from leaklab._attacks.products import ProductSearch
from leaklab._attacks.templates import Arrays, peak_arrays
from leaklab._attacks.variables import Labels, Reals, Variable
from leaklab._simulation.device import Samples
from leaklab._support.files import MIB
from leaklab.errors import LeaklabError

_MOST_SUMS = 1024 * MIB


def check_room(rows: int, width: int, flag: str = "--window") -> None:
    if 4 * rows * width > _MOST_SUMS:
        raise LeaklabError(
            f"{rows:,} rows of {width:,} samples or guesses take more than "
            f"{_MOST_SUMS // MIB:,} MiB; narrow them with {flag}"
        )


def _mean(columns: Reals) -> Reals:
    return np.asarray(columns.mean(axis=0, dtype=np.float64), np.float32)


class Correlations:
    """Streaming correlation of every column of a design with every sample."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, design: Reals, samples: Samples) -> None:
        if not self.count:
            self._start(design, samples)
        # The first block's means are close enough to keep single precision accurate.
        design, samples = design - self._design_origin, samples - self._sample_origin
        self.count += len(samples)
        self.__dict__.pop("_sample_moments", None)
        for start in range(0, design.shape[1], 256):
            self._products[start : start + 256] += design[:, start : start + 256].T @ samples
        for sums, columns in ((self._design, design), (self._samples, samples)):
            sums[0] += columns.sum(axis=0)
            sums[1] += np.einsum("ij,ij->j", columns, columns)

    def _start(self, design: Reals, samples: Samples) -> None:
        shape = (design.shape[1], samples.shape[1])
        check_room(*shape)
        self._design_origin, self._sample_origin = _mean(design), _mean(samples)
        self._products = np.zeros(shape, np.float32)
        self._design, self._samples = np.zeros((2, shape[0])), np.zeros((2, shape[1]))

    @functools.cached_property
    def _sample_moments(self) -> tuple[Reals, Reals]:
        return self._moments(self._samples)

    def rows(self, rows: slice) -> Reals:
        """Pearson's coefficients for these columns of the design; 0 where either is constant."""
        design_mean, design_scale = self._moments(self._design[:, rows])
        sample_mean, sample_scale = self._sample_moments
        result = self._products[rows] - np.outer(self.count * design_mean, sample_mean)
        result *= design_scale[:, None] / self.count
        result *= sample_scale
        return result

    def _moments(self, sums: NDArray[np.float64]) -> tuple[Reals, Reals]:
        """Means and inverse standard deviations."""
        mean, square = sums / self.count
        variance = square - mean * mean
        varies = variance > 1e-5 * square
        scale = varies / np.sqrt(np.where(varies, variance, 1))
        return mean.astype(np.float32), scale.astype(np.float32)


class BitSearch:
    """Scores a sample by the share of its variance that is linear in the bits of a slot's label."""

    def __init__(self, variable: Variable) -> None:
        self._variable, self._bits, self._correlations = variable, variable.bits, Correlations()
        if variable.search == "terms":
            self._bits = variable.basis

    def add(self, labels: Labels, samples: Samples) -> None:
        self._correlations.add(self._bits[labels].reshape(len(labels), -1), samples)

    def choose(self, slot: int) -> Arrays:
        width = self._bits.shape[1]
        rows = self._correlations.rows(slice(slot * width, (slot + 1) * width))
        scores = np.einsum("ij,ij->j", rows, rows)
        peak = scores.argmax()
        # Bits are independent, so what they explain adds up; other terms overlap.
        explained = scores[peak] if self._variable.search == "bits" else (rows[:, peak] ** 2).max()
        return {"points": choose_points(scores, self._variable), **peak_arrays(peak, explained)}


def class_sums(classes: Labels, count: int, samples: Samples) -> Reals:
    """(count, samples): the sum of each class's traces."""
    members = (np.ones(len(classes), np.float32), (classes, np.arange(len(classes))))
    sums: Reals = csr_array(members, shape=(count, len(classes))) @ samples
    return sums


class ClassSearch:
    """Scores a sample by its signal-to-noise ratio, or by the linear part if that is clearer."""

    def __init__(self, variable: Variable) -> None:
        self._variable, self._count = variable, 0

    def add(self, labels: Labels, samples: Samples) -> None:
        classes = self._variable.classes
        if not self._count:
            check_room(labels.shape[1] * classes, samples.shape[1])
            self.origin = _mean(samples)
            self._sums = np.zeros((labels.shape[1], classes, samples.shape[1]), np.float32)
            self._members = np.zeros((labels.shape[1], classes), np.int64)
            self._squares = np.zeros(samples.shape[1])
        samples = samples - self.origin
        self._count += len(samples)
        self._squares += np.einsum("ij,ij->j", samples, samples)
        for slot, column in enumerate(labels.T):
            self._sums[slot] += class_sums(column, classes, samples)
            self._members[slot] += np.bincount(column, minlength=classes)

    def explained(self, slot: int) -> tuple[Reals, Reals]:
        """The share of each sample's variance that the classes explain, and that their bits do."""
        members = self._members[slot].astype(np.float32)
        mean = self._sums[slot].sum(axis=0) / self._count
        total = self._squares - self._count * mean.astype(np.float64) ** 2
        total = np.where(total > 1e-5 * self._squares, total, np.inf)
        sums = self._sums[slot] - np.outer(members, mean)
        by_class = 1 / np.maximum(members, 1) @ (sums * sums)
        by_bits = ((self._variable.bits.T @ sums) ** 2).sum(axis=0) / self._count
        return (by_class / total).astype(np.float32), (by_bits / total).astype(np.float32)

    def choose(self, slot: int) -> Arrays:
        by_class, by_bits = self.explained(slot)
        terms = max(int(np.count_nonzero(self._members[slot])) - 1, 1), self._variable.bits.shape[1]
        # Each as standard deviations above what chance explains.
        excess = [
            (self._count * share - free) / np.sqrt(2 * free)
            for share, free in zip((by_class, by_bits), terms, strict=True)
        ]
        points = choose_points(np.maximum(*excess), self._variable)
        peak = points[by_class[points].argmax()]
        return {"points": points, **peak_arrays(peak, by_class[peak])}


SEARCHES: dict[str, type[BitSearch | ClassSearch | ProductSearch]] = {
    "bits": BitSearch,
    "terms": BitSearch,
    "classes": ClassSearch,
    "products": ProductSearch,
}


def gather(samples: Samples, chosen: Arrays) -> Reals:
    """(slots, traces, points), from what a search chose for each slot."""
    last = max(chosen[name].max() for name in chosen.keys() & {"points", "partners"})
    if samples.shape[1] <= last:
        raise LeaklabError(
            f"the model reads sample {last:,}, but these traces have only {samples.shape[1]:,}"
        )
    features = samples.take(chosen["points"], axis=1)
    if "partners" in chosen:
        features -= chosen["centres"][:, 0]
        partners = chosen["partners"].reshape(len(chosen["points"]), -1, features.shape[2])
        for factor in range(partners.shape[1]):
            features *= samples.take(partners[:, factor], axis=1) - chosen["centres"][:, factor + 1]
    return np.ascontiguousarray(features.swapaxes(0, 1))


def _strongest(scores: Reals, count: int) -> NDArray[np.intp]:
    best = np.argpartition(scores, -count)[-count:]
    return best[np.argsort(-scores[best], kind="stable")]


def choose_points(scores: Reals, variable: Variable) -> NDArray[np.intp]:
    """A run of samples around the strongest stretch, then the strongest of the others.

    The run holds samples that say nothing alone but cancel what else their neighbours carry.
    """
    count = min(variable.points, len(scores))
    run = count if variable.contiguous else max(count // 2, 1)
    strongest = _strongest(scores, count)
    starts = np.clip(strongest - run // 2, 0, len(scores) - run)
    runs = starts[:, None] + np.arange(run)
    best = runs[(scores[runs] @ np.bartlett(run + 2)[1:-1]).argmax()]
    others = strongest[(strongest[:, None] != best).all(axis=1)]
    return np.concatenate([best, others[: count - run]])
