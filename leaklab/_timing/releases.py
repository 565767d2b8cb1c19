"""The manifest's excuses for values: what is public from a function's entry or return on."""

from __future__ import annotations

from typing import Any, NamedTuple

from leaklab._findings.code import all_code, code_named
from leaklab._support.files import suggest
from leaklab._target.excusing import Declassified, PublicValue
from leaklab._target.target import Target
from leaklab.errors import LeaklabError


class Release(NamedTuple):
    what: str
    reason: str
    described: dict[str, Any]
    """For the tracker."""


def releases(target: Target) -> list[Release]:
    return [
        _release(target, name, entry, entry.public)
        for name, entries in target.manifest.declassify.items()
        for entry in entries
        if entry.public
    ]


def _release(target: Target, name: str, entry: Declassified, value: PublicValue) -> Release:
    firmware = target.firmware
    code_named(name, firmware, "declassify")
    symbols = firmware.named(name)
    # A compiler's clone of a function may take other arguments.
    if not any("." not in symbol.name for symbol in symbols):
        raise LeaklabError(
            f"`declassify` makes a value of {name!r} public, but that is no function with code of "
            "its own; mark it noinline (noipa for GCC), or use VALGRIND_MAKE_MEM_DEFINED"
        )
    own = {symbol.code_address for symbol in symbols if "." not in symbol.name}
    function = own.pop() if len(own) == 1 else firmware.code_address(name, "declassify")
    through = None
    if entry.called_from:
        caller = code_named(entry.called_from, firmware, "called_from")
        through = sorted(a for a, frames in all_code(firmware).items() if caller.holds(a, frames))
    on_entry = value.argument is not None or value.at == "entry"
    what, described = _value(target, value)
    what = f"{what} {'on entry to' if on_entry else 'on return from'} {name}"
    return Release(
        what + f", called from {entry.called_from}" * bool(entry.called_from),
        entry.reason,
        {"function": function, "what": described, "on_entry": on_entry, "through": through},
    )


def _value(target: Target, value: PublicValue) -> tuple[str, dict[str, Any]]:
    if value.result:
        return "the result", {"result": value.result}
    if value.argument is not None:
        return f"argument {value.argument}", {"argument": value.argument}
    if value.pointer is not None:
        place, start, size = (
            f"argument {value.pointer}",
            {"argument": int(value.pointer)},
            value.size,
        )
    else:
        place = value.buffer or value.symbol or ""
        address, room = _global(target, value)
        start, size = {"value": address}, value.size or room - value.offset
        if size <= 0 or 0 < room < value.offset + size:
            raise LeaklabError(f"`public` needs an `offset` and a `size` that lie within {place!r}")
    count = {"value": size} if value.length is None else {"argument": value.length}
    amount = f"{size} bytes" if value.length is None else "the bytes"
    text = f"{amount} at {place}" + f" + {value.offset}" * bool(value.offset)
    return text, {"memory": {"start": start, "offset": value.offset, "size": count}}


def _global(target: Target, value: PublicValue) -> tuple[int, int]:
    if value.symbol:
        symbol = target.firmware.symbol(value.symbol, "public.symbol")
        return symbol.value, symbol.size
    buffers, name = target.manifest.buffers, value.buffer or ""
    if name not in buffers:
        hint = suggest(name, buffers)
        raise LeaklabError(f"`public` names {name!r}, which is not under `[buffers]`{hint}")
    return target.layout.buffers[name], buffers[name].size * buffers[name].shares
