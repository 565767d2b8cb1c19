"""Attacks on the pairing targets."""

from __future__ import annotations

from collections.abc import Mapping

from leaklab._attacks.request import Offer, usual
from leaklab.schemes._registry import Scheme
from leaklab.schemes.bn_attacks.forgery import forge_tag
from leaklab.schemes.bn_attacks.point import recover_point
from leaklab.schemes.bn_attacks.single_trace import read_secret


def _attacks(sizes: Mapping[str, int]) -> dict[str, Offer]:
    offers = {"single-trace": Offer(read_secret, usual("keys"))}
    if sizes.keys() & {"key", "shares"} and sizes.keys() & {"c", "message"}:
        offers["cpa"] = Offer(recover_point, usual("traces", "keys"))
        offers["horizontal"] = Offer(recover_point, usual("keys"))
    if sizes.keys() >= {"key", "message", "tag"}:
        offers["tag"] = Offer(forge_tag, usual("traces"))
    return offers


SCHEME = Scheme(lambda sizes: "coins" in sizes and "blinding" in sizes, _attacks)
