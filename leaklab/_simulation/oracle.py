"""The right answer of a call, from the manifest's `oracle`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from leaklab._support.plugins import load_function
from leaklab._target.target import Target
from leaklab.errors import LeaklabError

#: Each buffer after the call, unshared, and r0 under the key `return`.
Answer: TypeAlias = Mapping[str, bytes | int]


def known_answer(target: Target, buffers: dict[str, bytes]) -> Answer:
    """What the manifest's `oracle` makes of these buffers; empty if it has none."""
    manifest = target.manifest
    if not manifest.oracle:
        return {}
    known = load_function(manifest.oracle, "oracle")(buffers, dict(manifest.defines))
    if not isinstance(known, Mapping) or not known or known.keys() - {*buffers, "return"}:
        raise LeaklabError(
            f"the oracle {manifest.oracle} must return a dict with the bytes of some of the "
            f"buffers ({', '.join(buffers)}), or a number under 'return'"
        )
    return {key: value % (1 << 32) if key == "return" else value for key, value in known.items()}
