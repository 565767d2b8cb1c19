"""Makes a long curve fit a figure without losing a peak."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

Reals = NDArray[np.float64]
_BINS = 600


def envelope(values: ArrayLike, bins: int = _BINS) -> tuple[NDArray[np.intp], Reals]:
    """The positions and values of each bin's least and greatest sample, so that no peak is lost."""
    curve = np.asarray(values, np.float64)
    if len(curve) <= 2 * bins:
        return np.arange(len(curve)), curve
    size = -(-len(curve) // bins)
    rows = np.pad(curve, (0, -len(curve) % size), "edge").reshape(-1, size)
    gaps = np.isnan(rows)
    ends = np.where(gaps, np.inf, rows).argmin(axis=1), np.where(gaps, -np.inf, rows).argmax(axis=1)
    kept = np.unique(np.minimum(np.arange(len(rows)) * size + np.array(ends), len(curve) - 1))
    return kept, curve[kept]


def height_of_infinity(curve: Reals, least: float) -> float:
    """Just beyond `least` and every finite value."""
    return float(1.08 * max(np.abs(curve[np.isfinite(curve)]).max(initial=0), least)) or 1.0
