"""Attacks on ML-KEM and round-3 Kyber."""

from __future__ import annotations

from collections.abc import Mapping

from leaklab._attacks.request import Allowed, Offer, usual
from leaklab.schemes._registry import Scheme
from leaklab.schemes.mlkem_attacks.chosen import MESSAGES
from leaklab.schemes.mlkem_attacks.key import recover_key
from leaklab.schemes.mlkem_attacks.lab import parameters_of
from leaklab.schemes.mlkem_attacks.message import recover_messages
from leaklab.schemes.mlkem_attacks.names import renamed
from leaklab.schemes.mlkem_attacks.ntt import recover_small_vector
from leaklab.schemes.mlkem_attacks.sparse import recover_by_quarters

_PROFILED = usual("traces", "profiling", "keys", "save", "load")
_READING: Allowed = _PROFILED | {
    "point": ("decoder", "encoder"),
    "method": ("order", "weight", "bits", "coefficients"),
}
_MESSAGES: Allowed = _READING | {"repeats": range(1, 100_001)}


def _attacks(sizes: Mapping[str, int]) -> dict[str, Offer]:
    if not renamed(sizes).keys() >= {"dk", "c"}:
        return {"ntt": Offer(recover_small_vector, usual("profiling", "keys"))}
    return {
        "ntt": Offer(recover_by_quarters, usual("traces", "profiling", "keys")),
        "template": Offer(recover_messages, _MESSAGES),
        "neural": Offer(recover_messages, _MESSAGES | usual("network")),
        "key": Offer(
            recover_key, _READING | usual("network") | {"classifier": ("template", "neural")}
        ),
    }


SCHEME = Scheme(lambda sizes: parameters_of(sizes) is not None, _attacks, chosen_secrets=MESSAGES)
