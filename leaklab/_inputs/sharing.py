"""Splitting a buffer into shares and joining them again."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from leaklab._target.manifest import Buffer

Bytes = NDArray[np.uint8]


def elements(buffer: Buffer, rows: Bytes) -> NDArray[np.int64]:
    return np.ascontiguousarray(rows).view(f"<u{buffer.element_width}").astype(np.int64)


def _encode(buffer: Buffer, numbers: NDArray[np.integer]) -> Bytes:
    return numbers.astype(f"<u{buffer.element_width}").view(np.uint8)


def uniform(buffer: Buffer, draw: Callable[[int], Bytes]) -> Bytes:
    """Valid values of the buffer, from a source of rows of random bytes."""
    if not buffer.modulus:
        return draw(buffer.size)
    # Reducing 64 bits leaves a bias below 2^-32.
    wide = np.ascontiguousarray(draw(buffer.size // buffer.element_width * 8)).view("<u8")
    # NumPy divides by a constant several times as fast as it takes a remainder.
    return _encode(buffer, wide - wide // buffer.modulus * buffer.modulus)


def reduced(buffer: Buffer, rows: Bytes) -> Bytes:
    return _encode(buffer, elements(buffer, rows) % buffer.modulus) if buffer.modulus else rows


def greatest(buffer: Buffer) -> Bytes:
    """Every element one below the modulus."""
    assert buffer.modulus
    return _encode(buffer, np.full(buffer.size // buffer.element_width, buffer.modulus - 1))


def _rotated(buffer: Buffer, shares: list[Bytes], direction: int) -> list[Bytes]:
    """As the firmware stores them, or with a `direction` of -1 back again."""
    if not (rotation := buffer.rotate):
        return shares
    bits, rotated = 8 * rotation.width, []
    for index, share in enumerate(shares):
        words = np.ascontiguousarray(share).view(f"<u{rotation.width}")
        left = direction * index * rotation.bits % bits
        rotated.append((words << left | words >> -left % bits).view(np.uint8))
    return rotated


def split(buffer: Buffer, values: Bytes, masks: list[Bytes]) -> list[Bytes]:
    """The first share completes `masks`, which are the others."""
    if not masks:
        return [values]
    if not buffer.modulus:
        return _rotated(buffer, [np.bitwise_xor.reduce([values, *masks]), *masks], 1)
    rest = sum(elements(buffer, mask) for mask in masks)
    return [_encode(buffer, (elements(buffer, values) - rest) % buffer.modulus), *masks]


def join(buffer: Buffer, rows: Bytes) -> Bytes:
    if buffer.shares == 1:
        return rows
    shares = np.split(rows, buffer.shares, axis=1)
    if not buffer.modulus:
        return np.asarray(np.bitwise_xor.reduce(_rotated(buffer, shares, -1)))
    total = np.sum([elements(buffer, share) for share in shares], axis=0)
    return _encode(buffer, total % buffer.modulus)
