"""The measurement chain: what happens between the chip and the stored sample."""

from __future__ import annotations

import math
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, FiniteFloat, model_validator

from leaklab import _native
from leaklab._support.schema import Section

Samples = NDArray[np.float64]


class MeasurementChain(Section):
    jitter: Annotated[FiniteFloat, Field(ge=0, le=1)] = 0
    """The standard deviation of each clock period, as a share of one. Errors add up."""
    lowpass: Annotated[FiniteFloat, Field(gt=0, le=0.5)] | None = None
    """The corner of a one-pole filter, as a share of the sample rate."""
    bits: Annotated[int, Field(ge=1, le=24)] | None = None
    range: tuple[FiniteFloat, FiniteFloat] | None = None
    """The converter's lowest and highest level. Samples beyond them clip."""

    @model_validator(mode="after")
    def _whole_converter(self) -> Self:
        if (self.bits is None) != (self.range is None):
            raise ValueError("give `bits` and `range` together")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` must be [lowest, highest]")
        return self

    def apply(self, samples: Samples, noise: float | Samples, seed: int, trace: int) -> Samples:
        """Jitter, filter, noise and quantisation, in that order."""

        def normal(stream: str) -> Samples:
            draws = _native.random_normal(seed, stream, np.array([trace], np.uint32), len(samples))
            return np.asarray(draws[0], np.float64)

        if self.jitter and len(samples):
            ideal = np.arange(len(samples))
            samples = np.interp(ideal + self.jitter * np.cumsum(normal("jitter")), ideal, samples)
        if self.lowpass:
            from scipy.signal import lfilter

            kept = math.exp(-2 * math.pi * self.lowpass)
            samples = lfilter([1 - kept], [1, -kept], samples)
        if np.any(noise):
            samples = samples + noise * normal("noise")
        if self.bits and self.range:
            low, high = self.range
            step = (high - low) / (2**self.bits - 1)
            samples = low + step * np.round((np.clip(samples, low, high) - low) / step)
        return samples
