"""The functions that the lab replaces, and the serial line that some of them stand for."""

from __future__ import annotations

import string
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from leaklab._support.files import suggest
from leaklab._target.excusing import RandomSource
from leaklab._target.firmware import Firmware
from leaklab._target.images import PERIPHERALS
from leaklab._target.manifest import Manifest, Stub
from leaklab._target.sections import Port
from leaklab._target.signatures import (
    Placed,
    Signature,
    is_hard_float,
    place_arguments,
    read_signatures,
)
from leaklab._target.spans import extent
from leaklab.errors import LeaklabError

_REGISTERS = 4
_LONGEST_TEXT = 1 << 20


@dataclass(frozen=True)
class Replacement:
    address: int
    action: str | dict[str, Any]
    returns: int | None = None
    wide: bool = False
    masking: bool = False
    feed: dict[str, int] | None = None

    def described(self, masks: bool) -> dict[str, Any]:
        returns = None if self.returns is None else self.returns % (1 << 64)
        fields = {"address": self.address, "action": self.action, "wide": self.wide}
        return fields | {
            "returns": returns,
            "zeroed": self.masking and not masks,
            "feed": self.feed,
        }


def feed_of(source: RandomSource, extents: Mapping[str, list[range]]) -> dict[str, int] | None:
    """The buffer whose bytes it hands out."""
    if (name := source.buffer) is None:
        return None
    if name not in extents:
        hint = suggest(name, extents)
        raise LeaklabError(f"`buffer` names {name!r}, which is not under `[buffers]`{hint}")
    if len(extents[name]) != 1:
        raise LeaklabError(f"{name!r} feeds randomness, so its bytes must lie one after another")
    return extent(extents[name][0])


def replacements(
    manifest: Manifest, firmware: Firmware, extents: Mapping[str, list[range]]
) -> list[Replacement]:
    """The stubs, and the serial line's functions."""
    functions = {key: port for key, port in manifest.ports.items() if not _register(port, firmware)}
    addresses = {name: firmware.code_address(name, "stubs") for name in manifest.stubs}
    addresses_of_ports = {
        key: firmware.code_address(p.at, f"serial.{key}") for key, p in functions.items()
    }
    needs_type = {a for name, a in addresses.items() if manifest.stubs[name] != Stub()}
    needs_type |= {*addresses_of_ports.values()}
    signatures = read_signatures(
        firmware, (f for f in firmware.functions if f.code_address in needs_type)
    )
    hard_float = is_hard_float(firmware)
    made = [
        replace(
            _stub(name, address, manifest.stubs[name], signatures.get(address), hard_float),
            feed=feed_of(manifest.stubs[name], extents),
        )
        for name, address in addresses.items()
    ]
    for key, address in addresses_of_ports.items():
        if address in addresses.values():
            raise LeaklabError(f"`serial.{key}` is also under `stubs`; remove it there")
        signature = signatures.get(address)
        placed = place_arguments(signature, hard_float) if signature else []
        made.append(_port(key, address, functions[key], placed))
    return made


def _stub(
    name: str, address: int, stub: Stub, signature: Signature | None, hard_float: bool
) -> Replacement:
    result = signature.result if signature else None
    is_wide = bool(result and result.is_integer and result.size == 8)
    is_wide |= not -(1 << 31) <= (stub.returns or 0) < 1 << 32
    if stub.action != "randombytes":
        action = "nothing" if stub.action == "return" else stub.action
        return Replacement(address, action, stub.returns, is_wide, stub.masking)
    placed = place_arguments(signature, hard_float) if signature else []
    pointer, length = _pointer_and_length(placed, is_written=True)
    if placed and (pointer is None or length is None) and stub.pointer is stub.length is None:
        raise LeaklabError(
            f"the type of the stub {name!r} has no address and length in r0 to r3; say which "
            "registers hold them with `pointer` and `length`"
        )
    registers = {
        "pointer": _first(stub.pointer, pointer, 0),
        "length": _first(stub.length, length, 1),
    }
    return Replacement(
        address, {"random_bytes": registers}, stub.returns or 0, is_wide, stub.masking
    )


def _first(*choices: int | None) -> int | None:
    return next((choice for choice in choices if choice is not None), None)


def _pointer_and_length(placed: list[Placed], *, is_written: bool) -> tuple[int | None, int | None]:
    """The registers of the bytes' address and of their number, past any handle before them."""
    pointers, lengths = [], []
    for _, kind, is_float, first in placed:
        if is_float or first >= _REGISTERS:
            continue
        if kind.is_integer:
            lengths.append(first)
        elif target := kind.pointee:
            if target.kind != "aggregate" and not (is_written and target.is_const):
                pointers.append(first)
        elif [member.name for member in kind.scalars] == ["data_ptr", "length"]:
            return first, first + 1
    followed = [(p, n) for n in lengths for p in reversed(pointers) if p < n]
    return followed[0] if followed else (_first(*reversed(pointers)), _first(*reversed(lengths)))


def _port(key: str, address: int, port: Port, placed: list[Placed]) -> Replacement:
    pointer, length = _pointer_and_length(placed, is_written=key == "receive")
    if (pointer := _first(port.pointer, pointer)) is not None:
        registers = {"pointer": pointer, "length": _first(port.length, length)}
        return Replacement(address, {f"{key}_bytes": registers}, port.returns)
    if key == "receive":
        return Replacement(address, "receive_byte")
    return Replacement(address, {"send_byte": {"register": length or 0}}, port.returns)


def _register(port: Port, firmware: Firmware) -> int | None:
    address = firmware.symbol(port.at, "serial").value
    return address if address in PERIPHERALS else None


def serial_line(
    manifest: Manifest, firmware: Firmware, extents: Mapping[str, list[range]]
) -> dict[str, Any]:
    if not (serial := manifest.serial):
        return {}
    if serial.output and not serial.send:
        raise LeaklabError("`serial.output` needs `serial.send`")
    return {
        "input": _characters(serial.input, "serial.input", extents),
        "output": _characters(serial.output, "serial.output", extents),
        "rx": _register(serial.receive, firmware),
        "tx": serial.send and _register(serial.send, firmware),
    }


def _characters(text: str, key: str, extents: Mapping[str, list[range]]) -> list[dict[str, int]]:
    try:
        parts = [
            (plain.encode("latin-1"), name, form, conversion)
            for plain, name, form, conversion in string.Formatter().parse(text)
        ]
    except ValueError as error:
        raise LeaklabError(
            f"`{key}` takes characters up to \\u00ff, {{NAME}}, {{NAME:hex}} and doubled "
            f"braces: {error}"
        ) from error
    characters: list[dict[str, int]] = []
    for plain, name, form, conversion in parts:
        characters += [{"literal": byte} for byte in plain]
        if name is None:
            continue
        if name not in extents:
            hint = suggest(name, extents)
            raise LeaklabError(f"`{key}` names {name!r}, which is not under `[buffers]`{hint}")
        halves = {"": ("raw",), "hex": ("high", "low")}.get(str(form).strip().lower())
        if not halves or conversion:
            raise LeaklabError(f"in `{key}`, write {{{name}}} or {{{name}:hex}}")
        if len(characters) + len(halves) * sum(map(len, extents[name])) > _LONGEST_TEXT:
            raise LeaklabError(f"`{key}` comes to more than {_LONGEST_TEXT:,} bytes")
        addresses = sorted(address for extent in extents[name] for address in extent)
        characters += [{half: address} for address in addresses for half in halves]
    return characters
