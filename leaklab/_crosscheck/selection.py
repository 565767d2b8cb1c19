"""What of the `crosscheck` workflow's settings can be run here."""

from __future__ import annotations

import fnmatch
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from leaklab._flows.step import reporting_failure
from leaklab._models.model import load_model
from leaklab._simulation import engines
from leaklab._target.catalogue import find_manifest, targets
from leaklab._target.compiler import find_toolchain
from leaklab._target.cores import DEFAULT_CORE
from leaklab.errors import LeaklabError

#: A core and a compiler.
Build: TypeAlias = tuple[str, str]
#: By target, the inputs that it is given.
Cases: TypeAlias = dict[str, dict[str, str]]
_DEFAULT_BUILD = (DEFAULT_CORE, "clang")


@dataclass(frozen=True)
class Selection:
    compilers: list[str]
    engines: list[str]
    identity: str
    """Of the engines, compilers and models. Every step already follows leaklab's own code."""
    notes: list[str]
    cases: dict[Build, Cases]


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
    cases = _cases(settings, usable["compilers"], exceptions)
    if (count := settings["builds_per_target"]) and count < len(cases):
        notes.append(f"Each target is checked in only {count} of the {len(cases)} builds.")
    return Selection(usable["compilers"], usable["engines"], identity, notes, cases)


def _cases(
    settings: Mapping[str, Any], compilers: list[str], exceptions: Mapping[str, dict[str, Any]]
) -> dict[Build, Cases]:
    builds = [(core, compiler) for compiler in compilers for core in settings["cores"]]
    cases: dict[Build, Cases] = {build: {} for build in builds}
    # A variant's operations share one compilation, so they stay together.
    variants = list(dict.fromkeys(name.partition(":")[0] for name in exceptions))
    for name, own in exceptions.items():
        turn = variants.index(name.partition(":")[0])
        allowed = [build for build in builds if build[0] in own.get("cores", settings["cores"])]
        for build in _in_turn(allowed, settings["builds_per_target"] or len(builds), turn):
            cases[build][name] = own.get("inputs", {})
    return cases


def _in_turn(builds: list[Build], count: int, turn: int) -> list[Build]:
    """The default build, which most results rest on, and the next few of the others."""
    always = [build for build in builds if build == _DEFAULT_BUILD]
    others = [build for build in builds if build != _DEFAULT_BUILD]
    more = min(count, len(builds)) - len(always)
    return always + [others[(turn * more + step) % len(others)] for step in range(more)]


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
