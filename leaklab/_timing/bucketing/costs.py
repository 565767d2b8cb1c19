"""What a configuration costs, from timings at some sizes of the modulus."""

from __future__ import annotations

import bisect
import math
from collections.abc import Mapping
from typing import NamedTuple

from leaklab._timing.bucketing.boundaries import Times, best_buckets

CONSTANT, BLINDED = "constant-time", "blinded"
#: By variant and by the bits of the modulus.
Timings = Mapping[str, Mapping[int, Times]]


class Cost(NamedTuple):
    mean: float
    is_interpolated: bool
    samples: int
    """The fewest at any size that it rests on."""
    bounds: list[float] | None


class Costs:
    def __init__(self, timings: Timings, most_buckets: int) -> None:
        self._timings = timings
        self._best = {
            (variant, bits): best_buckets(times, most_buckets if variant == BLINDED else 1)
            for variant, by_size in timings.items()
            for bits, times in by_size.items()
        }

    def of(self, bits: int, buckets: int) -> Cost | None:
        """Between two sizes the cost follows a power of the size. Beyond them it is unknown."""
        variant = BLINDED if buckets > 1 else CONSTANT
        sizes = sorted(self._timings.get(variant, {}))
        above = bisect.bisect_left(sizes, bits)
        if above == len(sizes) or (above == 0 and sizes[0] != bits):
            return None
        near = [bits] if sizes[above] == bits else sizes[above - 1 : above + 1]
        samples = min(int(self._timings[variant][size].counts.sum()) for size in near)
        best = [self._best[variant, size][buckets - 1] for size in near]
        if len(near) == 1:
            return Cost(best[0].mean, False, samples, best[0].bounds)
        exponent = math.log(best[1].mean / best[0].mean) / math.log(near[1] / near[0])
        return Cost(best[0].mean * (bits / near[0]) ** exponent, True, samples, None)
