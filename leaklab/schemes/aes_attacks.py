"""AES-128's first round, which attacks aim at unless they are given other labels."""

from __future__ import annotations

import numpy as np

from leaklab._attacks.request import Intermediate
from leaklab._inputs.population import Values
from leaklab._inputs.sharing import Bytes
from leaklab.errors import LeaklabError
from leaklab.schemes import aes_answers
from leaklab.schemes._registry import Scheme

_BLOCK = 16
_SBOX = np.array([aes_answers.substitute(byte) for byte in range(256)], np.uint8)


def first_round(buffers: Values) -> Bytes:
    """The output of each of the sixteen S-boxes."""
    if any(n not in buffers or buffers[n].shape[1] < _BLOCK for n in ("plaintext", "key")):
        raise LeaklabError(
            "AES's labels need the fields `plaintext` and `key`; name them with --field, or "
            "give --labels"
        )
    return np.asarray(_SBOX[buffers["plaintext"][:, :_BLOCK] ^ buffers["key"][:, :_BLOCK]])


def ascad(buffers: Values) -> Bytes:
    """The labels of the ASCAD database: the output of the third S-box."""
    return first_round(buffers)[:, 2]


def _confirm(key: bytes, buffers: Values) -> bool | None:
    ciphertexts = buffers.get("ciphertext")
    if ciphertexts is None or ciphertexts.shape[1] != _BLOCK or not ciphertexts.any():
        return None
    # A capture may have lost a few rows, and one match is no coincidence.
    pairs = zip(buffers["plaintext"][:4], ciphertexts, strict=False)
    return any(aes_answers.encrypt(key, p.tobytes()) == c.tobytes() for p, c in pairs)


SCHEME = Scheme(
    lambda sizes: sizes.get("plaintext") == _BLOCK == sizes.get("key", _BLOCK),
    intermediate=Intermediate(first_round, "key", _BLOCK, _confirm, "first-round"),
    database_labels=ascad,
)
