"""What of the `crosscheck` workflow's settings can be run here."""

from __future__ import annotations

import fnmatch
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from leaklab._flows.step import reporting_failure
from leaklab._models.model import load_model
from leaklab._simulation import engines
from leaklab._target.catalogue import find_manifest, targets
from leaklab._target.compiler import find_toolchain
from leaklab._target.cores import DEFAULT_CORE
from leaklab.errors import LeaklabError


@dataclass(frozen=True)
class Selection:
    targets: list[str]
    compilers: list[str]
    engines: list[str]
    identity: str
    """Of the engines, compilers and models. Every step already follows leaklab's own code."""
    notes: list[str]
    exceptions: dict[str, dict[str, Any]]
    """By target."""

    def targets_on(self, core: str) -> list[str]:
        return [t for t in self.targets if core in self.exceptions[t].get("cores", [core])]


def select(settings: Mapping[str, Any]) -> Selection:
    """Leaves out the compilers and engines that are not installed, and says so."""
    bundled, notes = [listing.name for listing in targets()], list[str]()
    patterns = settings["targets"]
    chosen = [name for each in patterns for name in fnmatch.filter(bundled, each) or [each]]
    usable: dict[str, list[str]] = {"compilers": [], "engines": []}
    with reporting_failure():
        if own := [name for name in chosen if find_manifest(name)[1].memory.accelerators]:
            notes.append(f"{len(own)} targets are left out: Renode and QEMU have no accelerator.")
            chosen = [name for name in chosen if name not in own]
        for kind, found in usable.items():
            for name in settings[kind]:
                try:
                    if kind == "engines":
                        engines.locate(name)
                    else:
                        find_toolchain(name, DEFAULT_CORE)
                    found.append(name)
                except LeaklabError as error:
                    notes.append(f"Nothing was checked with {name}: {error}.")
            if not found:
                raise LeaklabError(notes[-1])
    identity = _identity(settings, usable["engines"], usable["compilers"])
    exceptions = {name: dict[str, Any]() for name in chosen}
    for pattern, exception in settings["exceptions"].items():
        if matching := fnmatch.filter(exceptions, pattern):
            notes.append(f"`{pattern}` is checked only with {json.dumps(exception)}.")
        for name in matching:
            exceptions[name] |= exception
    return Selection(
        list(exceptions), usable["compilers"], usable["engines"], identity, notes, exceptions
    )


def _identity(settings: Mapping[str, Any], usable: list[str], compilers: list[str]) -> str:
    digest = hashlib.sha256()
    for program in map(engines.locate, usable):
        digest.update(f"{program} {program.stat().st_size}".encode())
    for compiler in compilers:
        digest.update(find_toolchain(compiler, DEFAULT_CORE).identity.encode())
    for name in settings["models"].values():
        model = load_model(name, None, settings["coefficients"] if name == "elmo" else None)
        digest.update(repr((model.weights, model.elmo)).encode())
    return digest.hexdigest()
