"""Accesses just outside a buffer, which the timing check sees as it has the buffers apart."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from leaklab._target.spans import extent
from leaklab._target.target import Target
from leaklab._timing.secrets import Secrets


def fences(target: Target, secrets: Secrets) -> dict[str, dict[str, Any]]:
    """For each buffer or structure: what lies around it, and belongs to nothing else."""
    found, extents = {}, target.layout.extents
    for name, (span, around, is_global) in target.layout.surroundings.items():
        inside = [own for own, pieces in extents.items() if pieces and pieces[0].start in span]
        last = [own for own in inside if extents[own][-1].stop == span.stop]
        # The rest of a global matters only if a part of the secret may lie there.
        if len(around) > len(span) and (not is_global or any(map(secrets.label, inside))):
            found[name] = {
                "buffer": extent(span),
                "around": extent(around),
                "is_global": is_global,
                "secret": sum(map(secrets.of_last_byte, last)),
            }
    return found


def describe_overrun(target: Target, name: str, size: int, overrun: Mapping[str, Any]) -> str:
    verb = "write" if overrun["store"] else "read"
    side = "before the start" if overrun["offset"] < 0 else "past the end"
    return (
        f"{verb} {side} of `{name}` (byte {overrun['offset']}, of {size}) at "
        f"{target.firmware.describe(overrun['instruction'])}"
    )
