"""Timings of the bundled ElGamal builds, each under a fresh key and ciphertext."""

from __future__ import annotations

from leaklab._simulation.setup import Setup
from leaklab._timing.bucketing.boundaries import Times
from leaklab._timing.bucketing.costs import BLINDED, CONSTANT, Timings
from leaklab._timing.durations import measure_durations
from leaklab.errors import LeaklabError
from leaklab.schemes import elgamal

_MOST_SAMPLES = 1_000_000


def _check_measurable(bits: int, samples: int) -> None:
    if not 2 <= samples <= _MOST_SAMPLES:
        raise LeaklabError(f"--measure must be from 2 to {_MOST_SAMPLES:,}, not {samples}")
    if bits > elgamal.SIZES[-1]:
        raise LeaklabError(
            f"the firmware takes up to {elgamal.SIZES[-1]:,} bits, and an option needs {bits:,}; "
            "ask for fewer --buckets, or give --timings"
        )


def cycles(
    variant: str, bits: int, primes: str, samples: int, seed: int, threads: int | None = None
) -> Times:
    target = elgamal.target(variant, bits, primes)
    setup = Setup.of(target, {"seed": seed, "threads": threads})
    return Times.of(measure_durations(setup, samples, False, None, 1).cycles)


def timings_for_buckets(moduli: list[int], primes: str, samples: int, seed: int) -> Timings:
    """Constant time at the first size, and the blinded build at the least and greatest other."""
    reference, *sizes = moduli
    _check_measurable(max(moduli), samples)
    return {
        CONSTANT: {reference: cycles(CONSTANT, reference, primes, 1, seed)},
        BLINDED: {n: cycles(BLINDED, n, primes, samples, seed) for n in {*sizes[:1], *sizes[-1:]}},
    }
