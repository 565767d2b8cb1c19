"""Turns an engine's fault into a message that names its place in the source."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from leaklab import _native
from leaklab._target.firmware import Firmware
from leaklab.errors import LeaklabError


def describe_fault(fault: _native.Fault, firmware: Firmware) -> str:
    place = "" if fault.address is None else f"at {firmware.describe(fault.address)}"
    if fault.address is not None and fault.kind == "unsupported":
        place += f", `{firmware.disassemble(fault.address)}`"
    message = str(fault)
    if fault.kind == "engine_broke":
        message += "\n`leaklab doctor` tests it"
    elif fault.target is not None and (name := firmware.missing_at(fault.target)):
        message = f"undefined symbol {name}: " + (
            "Clang builds have no software floating point; use --compiler gcc"
            if name.startswith("__aeabi_")
            else "add the file that defines it to `sources`, or list it under `stubs`"
        )
    return f"{place}: {message}" if place else message


@contextmanager
def described_faults(firmware: Firmware) -> Iterator[None]:
    try:
        yield
    except _native.Fault as fault:
        raise LeaklabError(describe_fault(fault, firmware)) from None
