"""Finds out which compilers, engines and coefficient files can be used here."""

from __future__ import annotations

import importlib.metadata
import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leaklab import _native
from leaklab._models import elmo_files
from leaklab._simulation import engines
from leaklab._support.installed import how_to_add
from leaklab._target import compiler
from leaklab._target.cores import DEFAULT_CORE
from leaklab.errors import LeaklabError

_FLASH, _RAM, _SIZE = 0x0800_0000, 0x2000_0000, 1024
# muls r0, r1; push {r0}; pop {r0}; bx lr
_PROGRAM = bytes.fromhex("4843 01b4 01bc 7047")


@dataclass(frozen=True)
class Check:
    name: str
    usable: bool
    detail: str
    """The version or place if it is usable, else what is wrong."""
    remedy: str
    """How to get it; empty if it is usable."""


def doctor() -> list[Check]:
    """Start each compiler and engine, and look for ELMO's files without downloading them."""
    compilers = {
        "clang": how_to_add("ziglang"),
        "gcc": "put arm-none-eabi-gcc on the PATH, as by `apt-get install gcc-arm-none-eabi`",
    }
    remedies = {name: engines.remedy(name) for name in engines.ENGINES}
    download = "it is downloaded on first use; or put it in a folder named by LEAKLAB_ELMO_DIR"
    return [
        *(_check(name, _compiler_version, name, compilers[name]) for name in compiler.COMPILERS),
        *(_check(name, _engine_version, name, remedies[name]) for name in engines.ENGINES),
        _check("vectors", _vector_path, "lockstep", "unset LEAKLAB_VECTORS"),
        *(_check(f"elmo-{name}", _coefficients, name, download) for name in elmo_files.PUBLISHED),
    ]


def _check(name: str, probe: Callable[[str], str], subject: str, remedy: str) -> Check:
    try:
        return Check(name, True, probe(subject), "")
    except (LeaklabError, OSError, subprocess.SubprocessError) as error:
        return Check(name, False, str(error).removesuffix(f"; {remedy}"), remedy)


def _compiler_version(name: str) -> str:
    command = [*compiler.find_toolchain(name, DEFAULT_CORE).compile, "--version"]
    said = subprocess.run(
        command, capture_output=True, text=True, errors="replace", timeout=60, check=True
    )
    return said.stdout.partition("\n")[0].partition(" (http")[0]


def _engine_version(engine: str) -> str:
    _multiply(engine)
    if engine in ("renode", "qemu"):
        return f"{engines.version(engine)}, {engines.locate(engine)}"
    return importlib.metadata.version("unicorn") if engine == "unicorn" else "built in"


def _multiply(engine: str) -> None:
    """Run a program that is already machine code, so that no compiler is needed."""
    flash, ram = ({"start": start, "size": _SIZE} for start in (_FLASH, _RAM))
    absent = (
        "peripherals",
        "rngs",
        "accelerators",
        "stubs",
        "inputs",
        "outputs",
        "leave_out",
        "functions",
    )
    spec = {
        **{key: [] for key in absent},
        "core": DEFAULT_CORE,
        "regions": [{**flash, "writable": False}, {**ram, "writable": True}],
        "calls": [{"address": _FLASH, "args": [6, 7]}],
        "stack": ram,
        "return_address": _FLASH + _SIZE - 4,
        "code": [{"start": _FLASH, "size": len(_PROGRAM)}],
        "max_instructions": 100,
        "seed": 0,
    }
    images = [_PROGRAM.ljust(_SIZE - 4, b"\0") + _PROGRAM[-2:] + bytes(2), bytes(_SIZE)]
    emulator = _native.Emulator(json.dumps(spec), images, json.dumps(engines.describe(engine)), 1)
    try:
        _, costs = emulator.execute((np.zeros(1, np.uint32), np.zeros((1, 0), np.uint8)))
    except _native.Fault as fault:
        raise LeaklabError(str(fault)) from None
    finally:
        emulator.close()
    if costs[0, 0] != 42:
        raise LeaklabError(f"it computed 6 * 7 as {costs[0, 0]}")


def _vector_path(engine: str) -> str:
    engines.describe(engine)
    return f"{_native.vector_path()} (this processor has {', '.join(_native.vector_paths())})"


def _coefficients(name: str) -> str:
    if (path := elmo_files.on_disk(name)) is None:
        raise LeaklabError(f"{elmo_files.PUBLISHED[name][0]} is not here yet")
    return str(path)
