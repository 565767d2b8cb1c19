"""The values of AES that attacks aim at, unless they are given other labels."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

from leaklab._attacks.request import Derived, Intermediate
from leaklab._inputs.population import Values
from leaklab._inputs.sharing import Bytes
from leaklab.errors import LeaklabError
from leaklab.schemes import _aes
from leaklab.schemes._aes import BLOCK
from leaklab.schemes._registry import Scheme

_LAST_ROUND_KEY = Derived("round key 10", lambda keys: _aes.round_keys(keys)[-1], _aes.master_key)


def _blocks(buffers: Values, text: str) -> tuple[Bytes, Bytes]:
    if any(n not in buffers or buffers[n].shape[1] < BLOCK for n in (text, "key")):
        raise LeaklabError(
            f"AES's labels need the fields `{text}` and `key`; name them with --field, or "
            "give --labels"
        )
    return buffers[text][:, :BLOCK], buffers["key"][:, :BLOCK]


def first_round(buffers: Values) -> Bytes:
    """The output of each of the sixteen S-boxes."""
    return _aes.SBOX.take(np.bitwise_xor(*_blocks(buffers, "plaintext")))


def two_rounds(buffers: Values) -> Bytes:
    """For AES-192 and AES-256: also the second round's S-boxes that meet the rest of the key."""
    first, rest = first_round(buffers), buffers["key"][:, BLOCK:]
    mixed = _aes.mix_columns(first[:, _aes.SHIFT_ROWS])
    return np.hstack([first, _aes.SBOX.take(mixed[:, : rest.shape[1]] ^ rest)])


def last_round(buffers: Values) -> Bytes:
    """The input of each S-box of AES-128's last round, where `key` is round key 10."""
    return _aes.INVERSE_SBOX.take(np.bitwise_xor(*_blocks(buffers, "ciphertext")))


def last_round_register(buffers: Values) -> Bytes:
    """The bits that flip as hardware writes the ciphertext over the state of `last_round`."""
    return np.asarray(last_round(buffers) ^ buffers["ciphertext"][:, _aes.SHIFT_ROWS])


def ascad(buffers: Values) -> Bytes:
    """The labels of the ASCAD database: the output of the third S-box."""
    return first_round(buffers)[:, 2]


def shared_state(buffers: Values) -> Values:
    """For `sasca`: the shares of the S-boxes' outputs, which the probe `state` has read in turn."""
    plaintext, key = _blocks(buffers, "plaintext")
    shares = np.hsplit(state := buffers["probes/state"], state.shape[1] // BLOCK)
    named = {f"share{number}": share for number, share in enumerate(shares)}
    return {"key": key, "plaintext": plaintext, "sbox": _aes.SBOX, **named}


def _confirm(key: bytes, buffers: Values) -> bool | None:
    plaintexts, ciphertexts = buffers.get("plaintext"), buffers.get("ciphertext")
    if plaintexts is None or ciphertexts is None or len(key) not in _aes.KEY_SIZES:
        return None
    if ciphertexts.shape[1] != BLOCK or not ciphertexts.any():
        return None
    # A capture may have lost a few rows, and one match is no coincidence.
    expected = _aes.encrypt(np.frombuffer(key, np.uint8)[None], plaintexts[:4])
    return bool((expected == ciphertexts[:4]).all(axis=1).any())


def _intermediates(sizes: Mapping[str, int]) -> list[Intermediate]:
    aim = functools.partial(Intermediate, secret="key", size=BLOCK, confirm=_confirm)
    if (size := sizes.get("key", BLOCK)) > BLOCK:
        return [aim(two_rounds, size=size)]
    has_plaintext, has_ciphertext = "plaintext" in sizes, sizes.get("ciphertext") == BLOCK
    found = [aim(first_round, operation="first-round")] * has_plaintext
    if has_ciphertext:
        found += [aim(each, derived=_LAST_ROUND_KEY) for each in (last_round, last_round_register)]
    if has_plaintext and has_ciphertext and "key" not in sizes:
        found += [aim(two_rounds, size=size) for size in _aes.KEY_SIZES[:0:-1]]
    return found


def _recognises(sizes: Mapping[str, int]) -> bool:
    if "plaintext" in sizes:
        return sizes["plaintext"] == BLOCK and sizes.get("key", BLOCK) in _aes.KEY_SIZES
    return sizes.get("ciphertext") == BLOCK == sizes.get("key", BLOCK)


SCHEME = Scheme(_recognises, intermediates=_intermediates, database_labels=ascad)
