"""Inputs and attack labels for the stream ciphers and re-keying functions."""

from __future__ import annotations

import functools

import numpy as np

from leaklab._inputs.population import Values
from leaklab._inputs.sharing import Bytes
from leaklab.inputs import Draw
from leaklab.schemes.aes_answers import multiply
from leaklab.schemes.aes_attacks import first_round


def invertible_key(draw: Draw) -> Values:
    """One key in 256 has bytes that sum to zero, and gets a bit flipped."""
    key = draw.secret("key", 16).copy()
    key[:, -1] ^= np.bitwise_xor.reduce(key, axis=1) == 0
    return {"key": key}


def counter_sboxes(buffers: Values) -> Bytes:
    """The first round of counter mode's first block."""
    return first_round({"plaintext": buffers["nonce"], "key": buffers["key"]})


def two_prg_sboxes(buffers: Values) -> Bytes:
    """The key, and the first round under each of the two constants."""
    key = buffers["key"]
    constants = (np.full_like(key, byte) for byte in (0, 0xFF))
    return np.hstack([key, *(first_round({"plaintext": c, "key": key}) for c in constants)])


def key_bytes(buffers: Values) -> Bytes:
    return buffers["key"]


def plaintext_under_pad(buffers: Values) -> Bytes:
    """What a stream cipher makes of a ciphertext, with the field `pad` as the secret."""
    return np.asarray(buffers["ciphertext"][:, :16] ^ buffers["pad"])


@functools.cache
def _products() -> Bytes:
    return np.array([[multiply(a, b) for b in range(256)] for a in range(256)], np.uint8)


def first_row(buffers: Values) -> Bytes:
    """Two of the partial products of the key's first byte."""
    return np.asarray(_products()[buffers["key"][:, :1], buffers["nonce"][:, :2]])
