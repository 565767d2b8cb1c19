"""Choosing, without knowing a mask, the samples whose centred product follows a label."""

from __future__ import annotations

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.templates import Arrays, peak_arrays
from leaklab._attacks.variables import Labels, Reals, Variable
from leaklab._simulation.device import Samples
from leaklab._support.files import MIB
from leaklab.errors import LeaklabError

#: (tuples, order): the samples of each product.
Tuples = NDArray[np.intp]

#: Points are chosen from the first traces that fit in this.
_MOST_KEPT = 1024 * MIB
_MOST_SAMPLES = 1 << 15
#: Traces whose label's weight is this far from the mean, in deviations, hold most of the signal:
#: for a byte they are 29% of the traces, and hold 78% of it. They alone shortlist the products.
_TELLING = 0.95
_SHORTLIST = 2048
#: Multiplications for each slot, which bound how far apart three or four samples may be.
_EFFORT = 4e10
_BAND = 512


def _strongest(scores: Reals, tuples: Tuples, count: int) -> tuple[Reals, Tuples]:
    best = np.argpartition(scores, -count)[-count:] if len(scores) > count else slice(None)
    return scores[best], tuples[best]


def _shortlisted(scores: Reals) -> tuple[Reals, NDArray[np.intp], NDArray[np.intp]]:
    """The greatest of a matrix's entries that are not 0, with their rows and columns."""
    flat = scores.ravel()
    # Every 16th entry gives the level that about twice the wanted number pass.
    sample, wanted = flat[::16], _SHORTLIST // 8
    level = np.partition(sample, -wanted)[-wanted] if len(sample) > wanted else 0
    found = np.flatnonzero(flat >= max(level, np.finfo(np.float32).tiny))
    return flat[found], *np.divmod(found, scores.shape[1])


def _pairs(samples: Reals, weights: Reals) -> list[tuple[Reals, Tuples]]:
    found = []
    for start in range(0, samples.shape[1], _BAND):
        band = samples[:, start : start + _BAND] * weights[:, None]
        scores, first, second = _shortlisted(np.triu(np.abs(band.T @ samples[:, start:])))
        found.append((scores, start + np.stack([first, second], axis=1)))
    return found


def _longer(samples: Reals, weights: Reals, order: int, span: int) -> list[tuple[Reals, Tuples]]:
    """Products of distinct samples that all lie among `span` neighbours."""
    found, columns = [], np.ascontiguousarray(samples.T)
    middles = np.array(list(itertools.combinations(range(1, span - 1), order - 2)))
    for start in range(len(columns) - order + 1):
        near = columns[start : start + span]
        inside = middles[middles[:, -1] < len(near) - 1]
        heads = (near * (near[0] * weights))[inside[:, 0]]
        for factor in inside.T[1:]:
            heads *= near[factor]
        is_later = np.arange(len(near)) > inside[:, -1:]
        scores, head, last = _shortlisted(np.abs(heads @ near.T) * is_later)
        tuples = start + np.column_stack([np.zeros_like(last), inside[head], last])
        found.append(_strongest(scores, tuples, _SHORTLIST // 8))
    return found


class ProductSearch:
    """Scores `order` samples by how their centred product follows the label's Hamming weight."""

    def __init__(self, variable: Variable) -> None:
        self._variable, self._kept = variable, 0
        self._samples, self._weights = list[Reals](), list[Reals]()

    def add(self, labels: Labels, samples: Samples) -> None:
        if not self._kept:
            if samples.shape[1] > _MOST_SAMPLES:
                raise LeaklabError(
                    f"products are sought among at most {_MOST_SAMPLES:,} samples, not "
                    f"{samples.shape[1]:,}; narrow them with --window"
                )
            self._centre = samples.mean(axis=0, dtype=np.float64).astype(np.float32)
            self._spread = samples.std(axis=0)
        if self._kept < _MOST_KEPT:
            self._kept += samples.nbytes
            spread = np.where(self._spread > 0, self._spread, np.float32(np.inf))
            self._samples.append((samples - self._centre) / spread)
            weights = self._variable.bits.sum(axis=1)[labels]
            self._weights.append(weights - weights.mean(axis=0))

    def choose(self, slot: int) -> Arrays:
        if len(self._samples) > 1:
            self._samples, self._weights = [np.vstack(self._samples)], [np.vstack(self._weights)]
        samples, weights = self._samples[0], self._weights[0][:, slot]
        tuples = self._shortlist(samples, weights)
        scores = np.zeros(len(tuples), np.float32)
        for start in range(0, len(samples), _BAND):
            rows = np.ascontiguousarray(samples[start : start + _BAND].T)
            scores += (
                math.prod(rows[factor] for factor in tuples.T) @ weights[start : start + _BAND]
            )
        # Every slot keeps as many points, though fewer products may vary.
        best = np.resize(np.argsort(-np.abs(scores), kind="stable"), self._variable.points)
        chosen = tuples[best].T
        scale = len(samples) * samples[:, chosen[:, 0]].prod(axis=1).std() * weights.std()
        return peak_arrays(chosen[0, 0], (scores[best[0]] / (scale or np.inf)) ** 2) | {
            "points": chosen[0],
            "partners": chosen[1:].ravel(),
            "centres": self._centre[chosen],
        }

    def _shortlist(self, samples: Reals, weights: Reals) -> Tuples:
        variable, varying = self._variable, np.flatnonzero(self._spread)
        level = 0 if variable.shortlists_from_all else _TELLING * weights.std()
        rows = np.flatnonzero(np.abs(weights) >= level)
        samples, weights = samples[rows], weights[rows]
        if len(varying) < samples.shape[1]:
            samples = samples[:, varying]
        if variable.order == 2:
            found = _pairs(samples, weights)
        else:
            each = _EFFORT / max(samples.size, 1) * math.factorial(variable.order - 2)
            span = (
                variable.distance + 1 if variable.distance else each ** (1 / (variable.order - 1))
            )
            span = max(min(int(span), len(varying)), variable.order)
            found = _longer(samples, weights, variable.order, span)
        if not sum(len(scores) for scores, _ in found):
            return np.zeros((1, variable.order), np.intp)
        scores, tuples = (np.concatenate(part) for part in zip(*found, strict=True))
        return varying[_strongest(scores, tuples, max(_SHORTLIST, variable.points))[1]]
