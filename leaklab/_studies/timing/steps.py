"""The measurements of the `timing` workflow. `timing_report` presents them."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import leaklab
from leaklab._support.files import to_json, write_text
from leaklab.schemes.elgamal_costs import cycles


def measure(
    result: Path, target: str, primes: str, variant: str, bits: int, samples: int, seed: int
) -> None:
    times = cycles(variant, bits, primes, samples, seed, threads=1)
    case = {"target": target, "primes": primes, "variant": variant, "modulus_bits": bits}
    found = {"cycles": times.values.tolist(), "count": times.counts.tolist()}
    write_text(result, to_json({"format_version": 1, **case, **found}))


def attack(result: Path, target: str, traces: int, exponent_bytes: int | None, seed: int) -> None:
    inputs = {"x": np.random.default_rng(seed).bytes(exponent_bytes)} if exponent_bytes else {}
    found = leaklab.attack("timing", target, traces=traces, inputs=inputs, seed=seed, threads=1)
    write_text(result, to_json(found.to_json()))
