"""Ground truth that the user names: a register or memory, just after an instruction or a line."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from leaklab import _native
from leaklab._inputs.population import Batch, Values
from leaklab._simulation.source import PROBES
from leaklab._target.firmware import Firmware
from leaklab.errors import LeaklabError

_MOST_BYTES = 1 << 16
_REGISTERS = {f"r{n}": n for n in range(15)} | {"ip": 12, "sp": 13, "lr": 14}
_NUMBER = r"0[xX][0-9a-fA-F]{1,8}|[0-9]{1,10}"
_MEMORY = re.compile(rf"(\[)?(.+?)(?:([+-])({_NUMBER}))?(?(1)\])(?::({_NUMBER}))?")
_CODE = re.compile(rf"(.+?)(?:\+({_NUMBER}))?")
_LINE = re.compile(r"(.+):([0-9]{1,9})")
_FORM = "WHAT@WHERE, as in r3@aes.c:42, state:16@sub_bytes+0x20 or [r0+4]:2@0x8000130"


def _number(text: str | None, default: int = 0) -> int:
    return int(text, 16 if "x" in text.lower() else 10) if text else default


def _what(firmware: Firmware, text: str) -> dict[str, int | None]:
    if text.lower() in _REGISTERS:
        return {"register": _REGISTERS[text.lower()], "offset": None, "size": 4}
    if not (parts := _MEMORY.fullmatch(text)):
        raise LeaklabError(f"--probe takes NAME={_FORM}")
    _, base, sign, distance, size = parts.groups()
    offset, register, whole = _number(distance) * (-1 if sign == "-" else 1), None, 0
    if parts[1] and base.lower() in _REGISTERS:
        register = _REGISTERS[base.lower()]
    else:
        symbol = firmware.symbol(base, "--probe")
        offset, whole = symbol.value + offset, max(symbol.size - offset, 0)
    if not 0 < (count := _number(size, whole or 4)) <= _MOST_BYTES:
        raise LeaklabError(f"a probe reads from 1 to {_MOST_BYTES:,} bytes, not {count:,}")
    return {"register": register, "offset": offset % (1 << 32), "size": count}


def _ends_of_line(firmware: Firmware, file: str, line: int) -> list[int]:
    """The last instruction of each run of instructions that come from the line."""
    spans = (range(f.code_address, f.code_address + f.size, 2) for f in firmware.functions)
    wanted = PureWindowsPath(file).parts
    halves = {
        address
        for address, frames in firmware.locate(a for span in spans for a in span).items()
        for frame in frames
        if frame.line == line and PureWindowsPath(frame.file or "").parts[-len(wanted) :] == wanted
    }
    ends = []
    for address in sorted(halves - {half + 2 for half in halves}):
        # A Thumb instruction is wide if its first halfword is 0xE800 or more.
        while (following := address + 2 + 2 * (firmware.read(address + 1, 1) >= b"\xe8")) in halves:
            address = following
        ends.append(address)
    if not ends:
        raise LeaklabError(f"no instruction comes from {file}:{line}; was it built with -g?")
    return ends


def _where(firmware: Firmware, text: str) -> list[int]:
    if line := _LINE.fullmatch(text):
        return _ends_of_line(firmware, line[1], int(line[2]))
    if not (parts := _CODE.fullmatch(text)):
        raise LeaklabError(f"--probe takes NAME={_FORM}")
    return [(firmware.code_address(parts[1], "--probe") + _number(parts[2])) % (1 << 32)]


def _watch(firmware: Firmware, text: str) -> dict[str, Any]:
    what, _, where = text.partition("@")
    reading = _what(firmware, what.replace(" ", ""))
    place = _where(firmware, re.sub(r"\s*([+:])\s*", r"\1", where.strip()))
    return {**reading, "after": place, "most_bytes": _MOST_BYTES}


class Probes:
    """A probe's row holds as many readings as the first trace gave, in time order."""

    def __init__(self, firmware: Firmware, named: Mapping[str, str]) -> None:
        self._names, self._widths = list(named), list[int]()
        self._watches = json.dumps([_watch(firmware, text) for text in named.values()])

    def read(self, emulator: _native.Emulator, batch: Batch) -> Values:
        if not self._names:
            return {}
        traces = emulator.watch(batch, self._watches)
        self._widths = self._widths or list(map(self._width, self._names, traces[0]))
        values = {}
        for index, (name, width) in enumerate(zip(self._names, self._widths, strict=True)):
            joined = b"".join(trace[index][:width].ljust(width, b"\0") for trace in traces)
            values[PROBES + name] = np.frombuffer(joined, np.uint8).reshape(-1, width).copy()
        return values

    @staticmethod
    def _width(name: str, readings: bytes) -> int:
        if not readings:
            raise LeaklabError(f"the probe {name!r} is at no instruction that ran in the window")
        if len(readings) > _MOST_BYTES:
            raise LeaklabError(
                f"the probe {name!r} reads more than {_MOST_BYTES:,} bytes a trace; narrow --window"
            )
        return len(readings)
