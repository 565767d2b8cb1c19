"""Kolmogorov and Smirnov's test on the times of two classes of calls."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab._findings.verdict import FALSE_ALARM


def distance_between(a: NDArray[Any], b: NDArray[Any]) -> float:
    """The widest gap between their distribution functions."""
    values = np.union1d(a, b)
    below_a, below_b = (np.searchsorted(np.sort(x), values, "right") / len(x) for x in (a, b))
    return float(np.abs(below_a - below_b).max())


def distance_needed(independent: int, tests: int) -> float:
    """Dvoretzky, Kiefer and Wolfowitz's bound for two samples, with Wei and Dudley's factor e."""
    return math.sqrt(math.log(math.e * tests / FALSE_ALARM) / max(independent, 1))
