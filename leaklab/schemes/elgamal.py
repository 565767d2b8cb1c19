"""Groups for the ElGamal targets, their inputs and their known answers."""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import gmpy2
import numpy as np

from leaklab._inputs.population import Values
from leaklab._support.cache import cache_directory
from leaklab._support.files import write_text
from leaklab._target.target import Target, build
from leaklab._timing.bucketing import game
from leaklab.errors import LeaklabError
from leaklab.inputs import Draw

SIZES = range(512, 4097)
_SIEVED = 1 << 22


class Group(NamedTuple):
    p: int
    q: int
    """The prime order of `g`."""
    g: int
    exponent_bits: int


def group(bits: int, primes: str = "safe") -> Group:
    """The same group for the same arguments. Finding a large safe prime takes minutes, once.

    With `wiener`, q has the bits of Wiener's table and an exponent half as many again.
    """
    if bits not in SIZES or primes not in game.PRIMES:
        raise LeaklabError("a group has from 512 to 4,096 bits, and primes that are safe or wiener")
    order_bits = math.ceil(game.order_bits(bits, primes))
    is_safe = primes == "safe"
    q = 0 if is_safe else int(gmpy2.next_prime(_number(f"order {bits}", order_bits)))
    # p is 3 modulo 4 for a safe prime, and otherwise 1 modulo 2q.
    start, step = _number(f"{primes} {bits}", bits), 4 if is_safe else 2 * q
    start += (3 if is_safe else 1) - start % step
    cached = cache_directory("groups") / f"{primes}-{bits}.txt"
    known: list[int] = []
    with suppress(OSError, ValueError):
        known = [int(cached.read_text())]
    steps = next(
        count
        for count in itertools.chain(known, _sieved(start, step, is_safe))
        if _is_fit(start + count * step, bits, is_safe)
    )
    if [steps] != known:
        write_text(cached, f"{steps}\n")
    p = start + steps * step
    q = q or p // 2
    return Group(
        p, q, int(gmpy2.powmod(2, (p - 1) // q, p)), bits if is_safe else order_bits * 3 // 2
    )


def _number(name: str, bits: int) -> int:
    """Its second bit is clear, so that a search upwards never lengthens it."""
    digest = hashlib.shake_256(f"leaklab ElGamal {name}".encode()).digest(bits // 8 + 1)
    return int.from_bytes(digest) % (1 << bits - 2) | 1 << bits - 1


def _is_fit(p: int, bits: int, is_safe: bool) -> bool:
    numbers = (p, p // 2) if is_safe else (p,)
    is_likely = p.bit_length() == bits and all(gmpy2.powmod(2, n - 1, n) == 1 for n in numbers)
    return is_likely and all(map(gmpy2.is_prime, numbers))


def _sieved(start: int, step: int, is_safe: bool) -> Iterator[int]:
    """The counts of steps at which neither p nor, if safe, (p - 1) / 2 has a small factor."""
    # A sieve pays for itself up to about the cube of the length.
    limit = start.bit_length() ** 3 // 1024 if is_safe else 1 << 14
    for first in itertools.count(0, _SIEVED):
        is_left, prime = np.ones(_SIEVED, bool), 2
        base = gmpy2.mpz(start + first * step)
        while (prime := int(gmpy2.next_prime(prime))) < limit:
            rest, inverse = int(base % prime), pow(step, -1, prime)
            for residue in range(1 + is_safe):
                is_left[(residue - rest) * inverse % prime :: prime] = False
        yield from (np.flatnonzero(is_left) + first).tolist()


def target(variant: str, bits: int, primes: str = "safe") -> Target:
    """A bundled build with this group, and with random exponents of its length in whole bytes."""
    chosen = group(bits, primes)
    p = chosen.p.to_bytes(-(-bits // 8), "little")
    built = build(f"elgamal/{variant}:decrypt")
    sized = built.sized_for({"p": p, "x": bytes(-(-chosen.exponent_bits // 8))})
    buffers = sized.manifest.buffers
    return sized.altered(buffers=buffers | {"p": buffers["p"].model_copy(update={"fixed": p})})


def ciphertexts(draw: Draw) -> Values:
    """With its top byte clear, a number is below any modulus that fills its buffer."""
    made = {name: draw.public(name, draw.sizes[name]).copy() for name in ("c1", "c2")}
    for rows in made.values():
        rows[:, -1:] = 0
    return made


def plaintext(buffers: Mapping[str, bytes], defines: Mapping[str, int | str]) -> dict[str, bytes]:
    p, x, c1, c2 = (int.from_bytes(buffers[name], "little") for name in ("p", "x", "c1", "c2"))
    return {"m": (c2 * pow(c1, -x, p) % p).to_bytes(len(buffers["p"]), "little")}
