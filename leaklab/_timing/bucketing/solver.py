"""The smallest key for each number of buckets, and what it costs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from leaklab._timing.bucketing import game
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    from leaklab._timing.bucketing.costs import Costs

_SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class Configuration:
    buckets: int
    """One bucket stands for a constant-time build."""
    modulus_bits: int
    queries: float
    """How many timings the adversary does best to take."""
    leakage_bits: float
    """The most that they show of the key."""
    security_bits: float
    """The key is found with a probability of at most 2 to the minus this."""
    cost: float | None = None
    """The mean time, if timings cover this size."""
    interpolated: bool | None = None
    samples: int | None = None
    bounds: list[float] | None = None
    """The best buckets, if this very size was measured."""


@dataclass(frozen=True)
class Question:
    reference_bits: int
    days: float
    rate: float
    primes: str
    buckets: int
    as_published: bool = False
    offline_rate: float = 1e9

    def __post_init__(self) -> None:
        for name in ("days", "rate", "offline_rate"):
            if not 1e-30 <= (value := getattr(self, name)) <= 1e30:
                flag = name.replace("_", "-")
                raise LeaklabError(f"--{flag} must be positive, from 1e-30 to 1e30, not {value:g}")
        if self.primes not in game.PRIMES:
            raise LeaklabError(f"--primes must be safe or wiener, not {self.primes!r}")
        game.order_bits(self.reference_bits, self.primes)
        for name, low, high in (("reference_bits", 512, 65_536), ("buckets", 1, 64)):
            if not low <= (value := getattr(self, name)) <= high or value % 1:
                flag = name.replace("_", "-")
                raise LeaklabError(f"--{flag} must be from {low} to {high:,}, not {value}")

    def options(self, costs: Costs | None = None) -> list[Configuration]:
        return [self._option(count, costs) for count in range(1, self.buckets + 1)]

    def _option(self, buckets: int, costs: Costs | None) -> Configuration:
        seconds = self.days * _SECONDS_A_DAY
        response = game.Response(buckets, seconds * self.rate)
        bits = game.smallest_modulus(self.reference_bits, response, self.primes, self.as_published)
        order = game.order_bits(bits, self.primes)
        security = response.recovery_bits(order, seconds * self.offline_rate)
        cost = costs and costs.of(bits, buckets)
        return Configuration(
            buckets, bits, response.queries, response.leakage_bits, security, *cost or ()
        )
