"""The cores, as the native module defines them."""

from __future__ import annotations

import json
from dataclasses import dataclass

from leaklab import _native
from leaklab.errors import LeaklabError


@dataclass(frozen=True)
class Core:
    """`emulation/src/cores.rs` explains the fields."""

    name: str
    architecture: str
    architecture_tags: list[int]
    features: list[str]
    pipeline: str
    triple: str
    cpu: str
    fpu: str | None


CORES = {fields["name"]: Core(**fields) for fields in json.loads(_native.cores())}
DEFAULT_CORE = "cortex-m4"


def find_core(name: str) -> Core:
    """In any letter case, and with or without `cortex-`."""
    if core := CORES.get("cortex-" + name.strip().lower().removeprefix("cortex-")):
        return core
    raise LeaklabError(f"unknown core {name!r}; choose from {', '.join(CORES)}")
