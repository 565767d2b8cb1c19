"""Weighted least squares for each component's pulse, once every beat has its cycle.

Samples are (cycles, traces, phases) and counts (cycles, traces, components), each less its mean
over the traces. Pulses are (components, LAGS, phases).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from leaklab._fitting.capture import Singles
from leaklab._fitting.regression import Reals

#: A pulse lasts so many cycles, and begins `LEAD` of them before its beat.
LAGS, LEAD = 12, 3
#: Lets components that are nearly the same share a pulse.
_RIDGE = 1e-6


def by_cycle(counts: Singles, cycles: NDArray[np.intp], length: int) -> Singles:
    """The counts by the cycle in which their pulses begin, from cycle 1 - `LAGS` on."""
    begins = cycles - LEAD + LAGS - 1
    grid = np.zeros((length + LAGS - 1, *counts.shape[1:]), np.float32)
    for beat in np.flatnonzero((begins >= 0) & (begins < len(grid))):
        grid[begins[beat]] += counts[beat]
    return grid


def _reaching(grid: Singles) -> Singles:
    """For each of the grid's cycles, a matrix (traces, LAGS by components) of it and those before.

    Its columns begin with the earliest cycle. It is a view, so that products need no large copy.
    """
    _, traces, components = grid.shape
    rows = np.pad(grid.transpose(1, 0, 2), ((0, 0), (LAGS - 1, 0), (0, 0)))
    rows = np.ascontiguousarray(rows).reshape(traces, -1)
    return sliding_window_view(rows, LAGS * components, axis=1)[:, ::components].transpose(1, 0, 2)


def predict(grid: Singles, pulses: Reals) -> Singles:
    flat = pulses[:, ::-1].transpose(1, 0, 2).reshape(-1, pulses.shape[2])
    return _reaching(grid)[LAGS - 1 :] @ flat.astype(np.float32)


def variances(samples: Singles) -> Reals:
    """(cycles, phases), of samples that are already less their mean."""
    return np.asarray(np.einsum("cts,cts->cs", samples, samples) / samples.shape[1], np.float64)


def inverse_variances(samples: Singles, predicted: Singles | float = 0.0) -> Reals:
    """The weight of each sample, by what is not predicted.

    One that chance made quiet does not get to decide everything, and a capture without noise still
    has finite weights.
    """
    left = variances(samples - predicted)
    return np.asarray(1 / (left + 0.1 * left.mean() + 1e-3 * variances(samples).mean()))


@dataclass(frozen=True)
class Equations:
    """The normal equations of each phase, with unknowns by component and then lag."""

    products: Reals
    """(phases, components, LAGS, components, LAGS)."""
    targets: Reals
    """(phases, components, LAGS)."""

    @staticmethod
    def of(grid: Singles, samples: Singles, weights: Reals) -> Equations:
        (length, phases), components = weights.shape, grid.shape[2]
        reaching = _reaching(grid)
        pairs = (grid.transpose(0, 2, 1) @ reaching).reshape(len(grid), -1).astype(np.float64)
        products = np.zeros((phases, components, LAGS, components, LAGS))
        for lag in range(LAGS):
            summed = weights.T @ pairs[LAGS - 1 - lag :][:length]
            # By component, and then the other's component and how much earlier it is.
            summed = summed.reshape(phases, components, LAGS, -1)[:, :, lag:][:, :, ::-1]
            products[:, :, lag, :, lag:] = summed.transpose(0, 1, 3, 2)
            products[:, :, lag:, :, lag] = summed.transpose(0, 3, 2, 1)
        each = samples.transpose(0, 2, 1) @ reaching[LAGS - 1 :]
        targets = np.einsum("csu,cs->su", each, weights).reshape(phases, LAGS, components)
        targets = targets[:, ::-1].transpose(0, 2, 1)
        return Equations(products, targets)

    def _of(self, kept: Sequence[int]) -> tuple[Reals, Reals]:
        size = len(kept) * LAGS
        products = self.products[:, kept][:, :, :, kept].reshape(-1, size, size)
        return products, self.targets[:, kept].reshape(-1, size)

    def _inverse(self, kept: Sequence[int]) -> Reals:
        products, _ = self._of(kept)
        diagonal = np.einsum("sii->si", products)
        ridge = _RIDGE * (diagonal + 1e-3 * diagonal.mean()) + 1e-30
        return np.asarray(np.linalg.inv(products + ridge[:, np.newaxis] * np.eye(ridge.shape[1])))

    def solve(self, kept: Sequence[int]) -> Reals:
        """The pulses of these components, with the others left out."""
        flat = np.einsum("sij,sj->is", self._inverse(kept), self._of(kept)[1])
        return np.asarray(flat.reshape(len(kept), LAGS, -1))

    def errors(self, kept: Sequence[int]) -> Reals:
        """The standard errors of `solve`, if the weights are those of independent noise."""
        variance = np.einsum("sii->is", self._inverse(kept))
        return np.asarray(np.sqrt(np.abs(variance)).reshape(len(kept), LAGS, -1))

    def gain(self, kept: Sequence[int], pulses: Reals) -> float:
        """By how much these pulses lower the weighted sum of squares."""
        (products, targets), flat = self._of(kept), pulses.reshape(-1, pulses.shape[2]).T
        return float(2 * np.vdot(targets, flat) - np.einsum("si,sij,sj->", flat, products, flat))

    def novelty(self, component: int, kept: Sequence[int]) -> float:
        """The share of a component's variance that these others do not have in the same cycle."""
        same_cycle = np.einsum("skljl->kj", self.products)
        own, shared = same_cycle[component, component], same_cycle[kept, component]
        others = np.linalg.pinv(same_cycle[np.ix_(kept, kept)])
        return float(1 - shared @ others @ shared / own) if own else 0.0
