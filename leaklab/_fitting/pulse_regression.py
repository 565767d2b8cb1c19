"""Weighted least squares for each component's pulse, once every beat has its cycle.

Samples are (cycles, traces, phases) and counts (cycles, traces, components), each less its mean
over the traces. Pulses are (components, LAGS, phases).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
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


def _lagged(grid: Singles, lag: int) -> Singles:
    """For each cycle of the capture, the counts whose pulses began `lag` cycles earlier."""
    return grid[LAGS - 1 - lag : len(grid) - lag]


def predict(grid: Singles, pulses: Reals) -> Singles:
    total = np.zeros((len(grid) - LAGS + 1, grid.shape[1], pulses.shape[2]), np.float32)
    for lag in range(LAGS):
        total += _lagged(grid, lag) @ pulses[:, lag].astype(np.float32)
    return total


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
        products = np.zeros((phases, components, LAGS, components, LAGS))
        targets = np.zeros((phases, components, LAGS))
        across = grid.transpose(0, 2, 1)
        for apart in range(LAGS):
            pairs = (across[apart:] @ grid[: len(grid) - apart]).reshape(-1, components**2)
            for lag in range(LAGS - apart):
                summed = weights.T @ pairs[LAGS - 1 - lag - apart :][:length]
                summed = summed.reshape(phases, components, components)
                products[:, :, lag, :, lag + apart] = summed
                products[:, :, lag + apart, :, lag] = summed.transpose(0, 2, 1)
        for lag in range(LAGS):
            targets[:, :, lag] = np.einsum("cks,cs->sk", _lagged(across, lag) @ samples, weights)
        return Equations(products, targets)

    def __add__(self, other: Equations) -> Equations:
        return Equations(self.products + other.products, self.targets + other.targets)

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
