"""Inputs for the pairing targets: points, shares and field elements, by the buffer's name."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

import numpy as np

from leaklab._inputs.population import Values
from leaklab._inputs.sharing import Bytes
from leaklab.inputs import Draw
from leaklab.schemes._bn import CURVES, Curve, Fp12, Point


def on_254(draw: Draw) -> Values:
    return _inputs(CURVES[254], draw)


def on_766(draw: Draw) -> Values:
    return _inputs(CURVES[766], draw)


def _inputs(curve: Curve, draw: Draw) -> Values:
    def element(seed: bytes) -> bytes:
        return curve.pack([curve.draw(seed, curve.n)])

    def g1(seed: bytes) -> bytes:
        return curve.g1_bytes(_g1(curve, seed))

    def g2(seed: bytes) -> bytes:
        return curve.g2_bytes(_g2(curve, seed))

    def gt(seed: bytes) -> bytes:
        return curve.gt_bytes(curve.gt_power(_gt_generator(curve), curve.draw(seed, curve.n)))

    def shares(seeds: bytes) -> bytes:
        key, first = _g1(curve, seeds[: curve.draw_size]), _g1(curve, seeds[curve.draw_size :])
        return curve.g1_bytes(first) + curve.g1_bytes(curve.add(key, curve.negative(first)))

    def made(name: str) -> Bytes:
        secret, public = (source(name, curve.draw_size) for source in (draw.secret, draw.public))
        if name == "shares":
            key, first = draw.secret("key", curve.draw_size), draw.random(name, curve.draw_size)
            return _by_row(shares, np.hstack([key, first]))
        if name == "partial":
            seeds = (draw.secret(f"{name} {i}", curve.draw_size) for i in range(12))
            return np.hstack([_by_row(element, each) for each in seeds])
        if name in ("q", "c", "hashed", "pk"):
            return _by_row(gt if name == "pk" else g2, public)
        return _by_row(element if draw.sizes[name] == curve.size else g1, secret)

    known = ("a", "t", "p", "q", "c", "pk", "key", "share", "shares")
    handed_over = ("partial", "refresh", "hashed")
    return {name: made(name) for name in draw.sizes if name in known + handed_over}


def _by_row(make: Callable[[bytes], bytes], seeds: Bytes) -> Bytes:
    """A fixed class repeats one row, which is then made once."""
    make = functools.cache(make)
    return np.array([np.frombuffer(make(seed.tobytes()), np.uint8) for seed in seeds])


def _g1(curve: Curve, seed: bytes) -> Point:
    """Steps of a random length favour no point, as counting up would."""
    x = curve.draw(seed, curve.p)
    tries = (curve.lift(x + step * (x * x + 1), seed[0] % 2 == 1) for step in itertools.count())
    return next(filter(None, tries))


def _g2(curve: Curve, seed: bytes) -> Point:
    digits = reversed(f"{curve.draw(seed, curve.n):x}")
    terms = (row[int(digit, 16)] for row, digit in zip(_g2_table(curve), digits, strict=False))
    return functools.reduce(curve.add, terms)


@functools.cache
def _g2_table(curve: Curve) -> list[list[Point]]:
    """The generator times each hex digit, in each place."""
    table, base = [], curve.g2
    for _ in range(2 * curve.size):
        *row, base = itertools.accumulate([None, *[base] * 16], curve.add)
        table.append(row)
    return table


@functools.cache
def _gt_generator(curve: Curve) -> Fp12:
    return curve.pairing(curve.g1, curve.g2)
