"""The bounds of Doychev and Köpf, "Rational Protection Against Timing Attacks", in bits."""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass

from leaklab.errors import LeaklabError

PRIMES = ("safe", "wiener")
#: Wiener's table as libgcrypt has it: the bits of p, and those of the subgroup's order.
_MODULI = range(512, 5121, 256)
_ORDERS = (
    *(119, 145, 165, 183, 198, 212, 225, 237, 249, 259),
    *(269, 279, 288, 296, 305, 313, 320, 328, 335),
)
#: Keeps a size that is whole but for rounding from being raised by a bit.
_SLACK = 1e-9


@dataclass(frozen=True)
class Response:
    """The adversary's best split of a key's lifetime between timing queries and offline work."""

    buckets: int
    most_queries: float
    """How many fit in the lifetime."""

    @property
    def queries(self) -> float:
        return max((self.most_queries * (self.buckets - 1) - 2) / (self.buckets + 1), 0)

    @property
    def leakage_bits(self) -> float:
        """Theorem 3: so many blinded decryptions show at most this much of the key."""
        return (self.buckets - 1) * math.log2(self.queries + 1)

    @property
    def offline_share(self) -> float:
        return 1 - self.queries / self.most_queries

    @property
    def advantage_bits(self) -> float:
        """By how much the order must grow to make up for the queries, by equation (9)."""
        return self.leakage_bits + 2 * math.log2(self.offline_share)

    def recovery_bits(self, order_bits: float, most_steps: float) -> float:
        """Theorem 4: the key is found with a probability of at most 2 to the minus this."""
        return max(order_bits - 2 * math.log2(most_steps) - self.advantage_bits, 0)


def order_bits(modulus_bits: int, primes: str) -> float:
    """The bits of the largest prime factor of p - 1; between the table's rows, on a line."""
    if primes == "safe":
        return modulus_bits - 1
    if not _MODULI[0] <= modulus_bits <= _MODULI[-1]:
        raise LeaklabError(
            f"Wiener's table runs from {_MODULI[0]} to {_MODULI[-1]:,} bits, not {modulus_bits:,}"
        )
    row = min((modulus_bits - _MODULI[0]) // _MODULI.step, len(_ORDERS) - 2)
    return _ORDERS[row] + (modulus_bits - _MODULI[row]) * _slope(row)


def _slope(row: int) -> float:
    return (_ORDERS[row + 1] - _ORDERS[row]) / _MODULI.step


def smallest_modulus(reference: int, response: Response, primes: str, as_published: bool) -> int:
    """The bits of a modulus that is as safe with these buckets as `reference` in constant time.

    The published sizes follow from one more bit for a safe prime, and from the slope of the next
    row in Wiener's table.
    """
    needed = order_bits(reference, primes) + response.advantage_bits
    if not response.queries:
        return reference
    if primes == "safe":
        return math.ceil(needed - _SLACK) + 1 + as_published
    row = bisect.bisect_left(_ORDERS, needed) - 1
    if row + as_published + 1 >= len(_ORDERS):
        raise LeaklabError(
            f"{response.buckets} buckets need a subgroup of {math.ceil(needed)} bits, for which "
            f"Wiener's table has no size up to its last, {_MODULI[-1]:,}; ask for fewer --buckets, "
            "or for --primes safe"
        )
    return math.ceil(_MODULI[row] + (needed - _ORDERS[row]) / _slope(row + as_published) - _SLACK)
