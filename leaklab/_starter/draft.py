"""A manifest in the making, with a remark on each guess, and its text."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from leaklab._support.files import printable

Table = dict[str, Any]
_IN_HEX = {"base", "call", "boot"}


@dataclass
class Invocation:
    """One call, and the buffers that it takes."""

    keys: Table
    buffers: dict[str, Table] = field(default_factory=dict)
    unsized: dict[str, int] = field(default_factory=dict)
    """The buffers whose size is a guess, and the least that each can be."""
    notes: list[str] = field(default_factory=list)
    remarks: dict[str, str] = field(default_factory=dict)
    """By buffer."""


@dataclass
class Draft:
    """What holds for the image, whichever function is called."""

    keys: Table
    memory: Table = field(default_factory=dict)
    stubs: Table = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    """By key, of any table."""

    def table(self, invocation: Invocation) -> Table:
        tables = {"buffers": invocation.buffers, "memory": self.memory, "stubs": self.stubs}
        return {**self.keys, **invocation.keys, **tables}

    def text(self, invocation: Invocation, offered: dict[str, Table]) -> str:
        """`offered` are further buffers, shown as comments."""
        keys = {key: value for key, value in invocation.keys.items() if key != "serial"}
        serial = invocation.keys.get("serial")
        lines = [
            "# A leaklab manifest. A wrong size or role can hide a leak, so check every guess.",
            *_entries(self.keys, self.remarks),
            "",
            *(f"# {printable(note)}" for note in invocation.notes),
            *_entries(keys, self.remarks),
            "",
            '# setup = ["init"]                   # functions to run first',
            *['# window = "start..end"              # or a function; by default the whole call']
            * ("window" not in keys),
            '# declassify = { name = "reason" }   # findings there are listed, but pass',
            "",
            "# Roles: secret (differs between the classes), public (the same in every trace),",
            "# random (fresh masks), output. `shares = 2` hands the firmware two fresh XOR shares.",
            "[buffers]",
            *_entries(invocation.buffers, invocation.remarks),
            *(f"# {line}" for line in _entries(offered, {})),
            *(["", "[serial]", *_entries(serial, {})] if serial else []),
            "",
            "# The image's own segments are mapped too.",
            "[memory]",
            *_entries(self.memory, self.remarks, in_hex=True),
            *["# rng = 0x50060800                   # an STM32 generator, fed from the seed"]
            * ("rng" not in self.memory),
            *["# peripherals = [{ start = 0x40000000, size = 0x10000, reads = 0 }]"]
            * ("peripherals" not in self.memory),
            "",
            "# Functions that the lab replaces.",
            "[stubs]",
            *_entries(self.stubs, self.remarks),
            '# uart_print = "return"',
        ]
        return "\n".join(lines) + "\n"


def _entries(table: Table, remarks: dict[str, str], *, in_hex: bool = False) -> list[str]:
    return [
        f"{_key(key)} = {_value(value, in_hex or key in _IN_HEX)}"
        + (f"  # {printable(remarks[key])}" if key in remarks else "")
        for key, value in table.items()
    ]


def _key(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z0-9_]+", text) else _value(text, False)


def _value(value: Any, in_hex: bool) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_entries(value, {}, in_hex=in_hex)) + " }"
    if isinstance(value, list):
        items = [_value(item, in_hex) for item in value]
        is_long = in_hex and len(items) > 1
        return "[\n  " + ",\n  ".join(items) + ",\n]" if is_long else f"[{', '.join(items)}]"
    if in_hex and type(value) is int:
        return f"{value:#010x}" if value >> 24 else f"{value:#x}"
    return str(tomlkit.item(value).as_string())
