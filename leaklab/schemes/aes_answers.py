"""AES-128 straight from the definitions in FIPS 197, for known answers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Mapping


def block(buffers: Mapping[str, bytes], defines: Mapping[str, int | str]) -> dict[str, bytes]:
    return {"ciphertext": encrypt(buffers["key"], buffers["plaintext"])}


def encrypt(key: bytes, plaintext: bytes) -> bytes:
    state, constant = xor(key, plaintext), 1
    for round_number in range(1, 11):
        state = bytes(substitute(state[(i + 4 * (i % 4)) % 16]) for i in range(16))
        if round_number < 10:
            state = bytes(
                total(
                    multiply(factor, state[i - i % 4 + (i + offset) % 4])
                    for offset, factor in enumerate((2, 3, 1, 1))
                )
                for i in range(16)
            )
        word = xor(bytes(map(substitute, key[13:] + key[12:13])), bytes([constant, 0, 0, 0]))
        key = b"".join([word := xor(word, key[start : start + 4]) for start in range(0, 16, 4)])
        state, constant = xor(state, key), multiply(constant, 2)
    return state


def xor(left: bytes, right: bytes) -> bytes:
    """As long as the shorter."""
    return bytes(map(operator.xor, left, right))


def total(terms: Iterable[int]) -> int:
    """The sum in a field of characteristic two."""
    return functools.reduce(operator.xor, terms, 0)


@functools.cache
def multiply(left: int, right: int) -> int:
    """In GF(2^8) modulo x^8 + x^4 + x^3 + x + 1."""
    product = total(left << bit for bit in range(8) if right >> bit & 1)
    for bit in reversed(range(8, 15)):
        product ^= (product >> bit & 1) * 0x11B << bit - 8
    return product


@functools.cache
def substitute(byte: int) -> int:
    inverse = 1
    for _ in range(7):  # The 254th power, as 2 + 4 + ... + 128.
        byte = multiply(byte, byte)
        inverse = multiply(inverse, byte)
    return total(inverse * 0x101 >> 8 - turn & 0xFF for turn in range(5)) ^ 0x63
