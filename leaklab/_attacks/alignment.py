"""Moving each trace to where it best matches a reference."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab._simulation.device import Blocks, Samples
from leaklab._simulation.source import Block


def best_shifts(samples: Samples, reference: Samples, most: int) -> NDArray[np.int64]:
    # It takes half a second to import, and few attacks align.
    from scipy.signal import fftconvolve

    most = min(most, samples.shape[1] - 1)
    centred = np.pad(samples - samples.mean(axis=1, keepdims=True), ((0, 0), (most, most)))
    pattern = (reference - reference.mean())[None, ::-1]
    return np.asarray(fftconvolve(centred, pattern, mode="valid", axes=1).argmax(axis=1) - most)


def shifted(samples: NDArray[Any], shifts: NDArray[np.int64]) -> NDArray[Any]:
    """The ends repeat the nearest sample."""
    places = np.clip(np.arange(width := samples.shape[1]) + shifts[:, None], 0, width - 1)
    return np.take_along_axis(samples, places, axis=1)


def align(samples: Samples, reference: Samples, most: int) -> Samples:
    """Shift by at most `most` samples either way."""
    return shifted(samples, best_shifts(samples, reference, most))


def reference_of(blocks: Blocks, most: int) -> Samples:
    """The mean of the first traces, once they match the very first."""
    samples = next(blocks()).samples
    return np.asarray(align(samples, samples[0], most).mean(axis=0))


def aligned(blocks: Blocks, reference: Samples, most: int) -> Blocks:
    return lambda: (Block(align(each.samples, reference, most), each.buffers) for each in blocks())
