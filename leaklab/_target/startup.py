"""Finds an image's start-up code: its reset vector, the linker's data tables, and constructors."""

from __future__ import annotations

import struct
from typing import NamedTuple

from leaklab._target.firmware import Firmware
from leaklab._target.images import CONSTRUCTOR_TABLES

_VECTOR_SYMBOLS = ("__Vectors", "__vector_table", "g_pfnVectors", "vector_table", "__isr_vector")
_VECTOR_SECTIONS = (".isr_vector", ".vector_table", ".vectors", ".intvec")
#: Where RAM can lie, by the architecture's memory map and the habits of vendors.
_STACKS = range(0x0000_0100, 0x4000_0001)
_MOST_CONSTRUCTORS = 4096


class Reset(NamedTuple):
    sp: int
    handler: int


class Routine(NamedTuple):
    address: int
    until: int | None = None
    """Where it is stopped, if it does not return."""


def find_reset(firmware: Firmware) -> Reset | None:
    """The first two words of the vector table."""
    places = [symbol.value for name in _VECTOR_SYMBOLS for symbol in firmware.named(name)]
    places += [s.address for s in firmware.sections if s.name in _VECTOR_SECTIONS]
    places += sorted(segment.address for segment in firmware.segments if segment.content)
    for place in places:
        sp, handler = struct.unpack("<2I", firmware.read(place, 8).ljust(8, b"\0"))
        if sp in _STACKS and sp % 4 == 0 and handler % 2 and firmware.read(handler - 1, 2):
            return Reset(sp, handler - 1)
    return None


def _address(firmware: Firmware, *names: str) -> int | None:
    return next((symbol.code_address for name in names for symbol in firmware.named(name)), None)


def data_initialiser(firmware: Firmware) -> Routine | None:
    """The code by which Arm's or IAR's library unpacks the variables' first values."""
    if (iar := _address(firmware, "__iar_data_init3", "__iar_data_init2")) is not None:
        return Routine(iar)
    start = _address(firmware, "__main")
    end = _address(firmware, "__main_after_scatterload", "__rt_entry")
    return None if start is None or end is None else Routine(start, end)


def constructors(firmware: Firmware) -> list[int]:
    # Arm's table holds offsets, and its library has a function to walk it.
    if (walker := _address(firmware, "__cpp_initialize__aeabi_")) is not None:
        return [walker]
    tables = [s.span for kind in CONSTRUCTOR_TABLES for s in firmware.sections if s.kind == kind]
    for name in () if any(tables) else ("__preinit_array", "__init_array"):
        start, end = (_address(firmware, f"{name}_{edge}") for edge in ("start", "end"))
        tables += [] if start is None or end is None else [range(start, end)]
    entries = (firmware.read(at, 4) for table in tables for at in table[::4][:_MOST_CONSTRUCTORS])
    addresses = (int.from_bytes(entry, "little") for entry in entries)
    return [address & ~1 for address in addresses if address not in (0, (1 << 32) - 1)]
