"""AES on many blocks and keys at once, for attacks. Rows are blocks in FIPS 197's byte order."""

from __future__ import annotations

import numpy as np

from leaklab._inputs.sharing import Bytes
from leaklab.schemes.aes_answers import multiply, substitute

BLOCK = 16
KEY_SIZES = (16, 24, 32)
SBOX = np.array([substitute(byte) for byte in range(256)], np.uint8)
INVERSE_SBOX = np.argsort(SBOX).astype(np.uint8)
#: Where each byte comes from.
SHIFT_ROWS = np.array([(n + 4 * (n % 4)) % BLOCK for n in range(BLOCK)])
_DOUBLED = np.array([multiply(byte, 2) for byte in range(256)], np.uint8)
_NEXT_IN_COLUMN = np.arange(BLOCK).reshape(4, 4)[:, [1, 2, 3, 0]].ravel()


def mix_columns(state: Bytes) -> Bytes:
    pairs = state ^ (following := state[:, _NEXT_IN_COLUMN])
    return np.asarray(_DOUBLED.take(pairs) ^ following ^ pairs[:, _NEXT_IN_COLUMN[_NEXT_IN_COLUMN]])


def _twisted(word: Bytes, number: int) -> Bytes:
    """What the key schedule makes of the last word before its `number`th new key."""
    constant = 1
    for _ in range(1, number):
        constant = _DOUBLED[constant]
    return SBOX.take(np.roll(word, -1, axis=-1)) ^ np.array([constant, 0, 0, 0], np.uint8)


def round_keys(keys: Bytes) -> list[Bytes]:
    words = np.hsplit(keys, count := keys.shape[1] // 4)
    for index in range(count, 4 * (count + 7)):
        last = words[-1]
        if index % count == 0:
            last = _twisted(last, index // count)
        elif count == 8 and index % count == 4:
            last = SBOX.take(last)
        words.append(words[-count] ^ last)
    return np.hsplit(np.hstack(words), count + 7)


def master_key(last_round_key: bytes) -> bytes:
    """Runs AES-128's key schedule backwards."""
    words = np.frombuffer(last_round_key, np.uint8).reshape(4, 4).copy()
    for number in range(10, 0, -1):
        words[1:] ^= words[:-1].copy()
        words[0] ^= _twisted(words[3], number)
    return words.tobytes()


def encrypt(keys: Bytes, plaintexts: Bytes) -> Bytes:
    first, *middle, last = round_keys(keys)
    state = plaintexts ^ first
    for key in middle:
        state = mix_columns(SBOX.take(state[:, SHIFT_ROWS])) ^ key
    return np.asarray(SBOX.take(state[:, SHIFT_ROWS]) ^ last)
