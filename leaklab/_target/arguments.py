"""From a manifest's `args`, `floats` and `result` to the words that the engines pass."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from leaklab._support.files import suggest
from leaklab._target.firmware import Firmware
from leaklab._target.manifest import Buffer
from leaklab._target.sections import Call, Double, Int64
from leaklab._target.signatures import is_hard_float
from leaklab.errors import LeaklabError

_VALUE = re.compile(r"(signed\s*\()?\s*(.+?)\s*\[\s*(\d{1,9})\s*\]\s*(?(1)\))")
_MOST_FLOATS = 16
_MOST_RETURNED = {False: 16, True: 32}


class _Loaded(NamedTuple):
    address: int
    size: int
    signed: bool = False


@dataclass(frozen=True)
class Arguments:
    firmware: Firmware
    buffers: Mapping[str, Buffer]
    starts: Mapping[str, int]
    """Of buffers and structs."""
    extents: Mapping[str, list[range]]

    def resolve(self, call: Call, key: str) -> dict[str, Any]:
        described: dict[str, Any] = {"address": self.firmware.code_address(call.call, key)}
        loads, results = [], []
        if is_hard_float(self.firmware) and not call.floats:
            _refuse_floats(call)
        for is_float, entries, kept in (
            (False, call.args, call.result),
            (True, call.floats, call.float_result),
        ):
            words: list[int | _Loaded] = []
            for entry in entries:
                more = self._words(entry, "floats" if is_float else "args")
                words += [0] * (len(more) == 2 and len(words) % 2) + more
            if is_float and len(words) > _MOST_FLOATS:
                raise LeaklabError(
                    "`floats` has room for s0 to s15; the rest go on the stack, in `args`"
                )
            described["floats" if is_float else "args"] = [
                w if type(w) is int else 0 for w in words
            ]
            loads += _passed(words, is_float)
            results += _passed(self._result(kept, is_float), is_float) if kept else []
        return described | {"loads": loads, "results": results}

    def _words(self, entry: float | str | Int64 | Double, key: str) -> list[int | _Loaded]:
        if isinstance(entry, Double):
            return [*struct.unpack("<2I", struct.pack("<d", entry.double))]
        if isinstance(entry, Int64):
            number = entry.int64 if isinstance(entry.int64, int) else self._number(entry.int64, key)
            return [number % (1 << 32), (number >> 32) % (1 << 32)]
        if isinstance(entry, float):
            try:
                return [*struct.unpack("<I", struct.pack("<f", entry))]
            except OverflowError:
                raise LeaklabError(f"{entry} in `{key}` is too large for a float") from None
        if isinstance(entry, int):
            return [entry % (1 << 32)]
        if entry not in self.starts and (value := _VALUE.fullmatch(entry.strip())):
            numbers = self._numbers(self._buffer(value[2], key))
            if int(value[3]) >= len(numbers):
                raise LeaklabError(
                    f"`{key}` names {entry!r}, but {value[2]!r} has {len(numbers)} words"
                )
            return [numbers[int(value[3])]._replace(signed=bool(value[1]))]
        return [self._number(entry, key)]

    def _number(self, text: str, key: str) -> int:
        if text in self.starts:
            return self.starts[text]
        if named := re.fullmatch(r"len\((.+)\)", text):
            return self.buffers[self._buffer(named[1], key)].size
        if text.startswith("&"):
            return self.firmware.symbol(text[1:], key).value
        return self.starts[self._buffer(text, key)]

    def _buffer(self, name: str, key: str) -> str:
        if name not in self.buffers:
            hint = suggest(name, self.starts)
            raise LeaklabError(f"`{key}` names {name!r}, which is not under `[buffers]`{hint}")
        return name

    def _numbers(self, name: str) -> list[_Loaded]:
        """The buffer as registers would hold it, share after share."""
        buffer = self.buffers[name]
        unit = buffer.element_width if buffer.width or buffer.modulus else 4
        # An extent may hold several shares, and no number reaches from one into the next.
        shares = (
            e[at : at + buffer.size]
            for e in self.extents[name]
            for at in range(0, len(e), buffer.size)
        )
        return [_Loaded(at, min(unit, share.stop - at)) for share in shares for at in share[::unit]]

    def _result(self, name: str, is_float: bool) -> list[int | _Loaded]:
        key = "float_result" if is_float else "result"
        numbers = self._numbers(self._buffer(name, key))
        if 4 * len(numbers) > _MOST_RETURNED[is_float]:
            raise LeaklabError(
                f"`{key}` names {name!r}, which is too long for registers; a function returns a "
                "large struct through a pointer, which is its first argument"
            )
        return [*numbers]


def _refuse_floats(call: Call) -> None:
    if any(isinstance(entry, float | Double) for entry in call.args):
        raise LeaklabError(
            "this firmware was built with hard float, so its floating-point arguments go in "
            "`floats`, not in `args`; for a variadic function write their bits as integers"
        )


def _passed(words: list[int | _Loaded], is_float: bool) -> list[dict[str, Any]]:
    return [
        {"index": index, "float": is_float, **word._asdict()}
        for index, word in enumerate(words)
        if isinstance(word, _Loaded)
    ]
