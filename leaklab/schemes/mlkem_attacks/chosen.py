"""Ciphertexts whose message has a chosen weight, on which the decoder's leak depends."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from leaklab._simulation.execution import run_once
from leaklab._simulation.setup import Setup
from leaklab.schemes._registry import ChosenSecrets

_BY_KEY_SIZE = {1632: "mlkem512", 2400: "mlkem768", 3168: "mlkem1024"}
_MESSAGE_BITS = 256


def _encrypted_message(sizes: Mapping[str, int], weight: int, seed: int) -> dict[str, bytes]:
    """A fresh key, and a valid ciphertext of a message in which `weight` bits are set."""
    name = _BY_KEY_SIZE[sizes["dk"]]
    bits = np.random.default_rng(seed).permutation(_MESSAGE_BITS) < weight
    pair = run_once(Setup.of(f"{name}/plain:keygen", {"seed": seed})).buffers
    inputs = {"ek": pair["ek"], "m": np.packbits(bits).tobytes()}
    sent = run_once(Setup.of(f"{name}/plain:encaps", {"inputs": inputs})).buffers
    return {"dk": pair["dk"], "c": sent["c"]}


MESSAGES = ChosenSecrets(
    lambda sizes: "c" in sizes and sizes.get("dk") in _BY_KEY_SIZE, "m", _encrypted_message
)
