"""An ELF's segments, and the way between its names, addresses and source lines."""

from __future__ import annotations

import bisect
import functools
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from leaklab import _native
from leaklab._support.files import MIB, read_bytes, suggest
from leaklab.errors import LeaklabError


class Segment(NamedTuple):
    address: int
    load_address: int
    size: int
    writable: bool
    content: bytes


class Symbol(NamedTuple):
    name: str
    value: int
    size: int
    is_function: bool
    is_global: bool

    @property
    def code_address(self) -> int:
        return self.value & ~1


@dataclass(frozen=True)
class Frame:
    """A place in the source. `file` and `line` are None without debug data."""

    function: str
    file: str | None
    line: int | None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{self.function} ({place})" if place else self.function


class Firmware:
    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path = path
        self._content = content = content or read_bytes(path, "ELF file", 512 * MIB)
        self.digest = hashlib.sha256(content).hexdigest()
        try:
            self._elf = _native.Elf(content)
        except ValueError as error:
            raise LeaklabError(f"{path} {error}") from error
        self.segments = [Segment(*fields) for fields in self._elf.segments if fields[2]]
        self.symbols = [Symbol(*fields) for fields in self._elf.symbols]
        self.functions = sorted(
            (symbol for symbol in self.symbols if symbol.is_function),
            key=lambda symbol: (symbol.code_address, symbol.size, symbol.is_global),
        )
        self._frames: dict[int, tuple[Frame, ...]] = {}

    def __reduce__(self) -> tuple[type[Firmware], tuple[Path, bytes]]:
        """Results cross to another process, by which time the file may have changed."""
        return Firmware, (self.path, self._content)

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Symbol]]:
        names = defaultdict(list)
        for symbol in self.symbols:
            for name in {symbol.name, _native.Elf.demangle(symbol.name)}:
                names[name].append(symbol)
        return dict(names)

    def named(self, name: str) -> list[Symbol]:
        """The symbols of this name, and the clones that GCC makes such as `f.constprop.0`."""
        clones = (s for s in self.functions if s.name.startswith(f"{name}."))
        return [*self._by_name.get(name, []), *clones]

    def symbol(self, name: str | int, key: str) -> Symbol:
        """Resolve what the manifest's `key` says: a symbol, or an address in hex."""
        if isinstance(name, int) or re.fullmatch(r"0[xX][0-9a-fA-F]{1,8}", name.strip()):
            address = name if isinstance(name, int) else int(name, 16)
            return Symbol(f"{address:#x}", address, 0, False, False)
        found = self.named(name.strip())
        if not found:
            hint = (
                suggest(name, self._by_name)
                if self.symbols
                else "; it is stripped, so give an address"
            )
            raise LeaklabError(f"`{key}` names {name!r}, but {self.path} has no such symbol{hint}")
        if len({symbol.value for symbol in found}) > 1:
            places = ", ".join(f"{symbol.code_address:#010x}" for symbol in found)
            raise LeaklabError(f"`{key}` names {name!r}, which is at {places}; give one address")
        return found[0]

    def code_address(self, name: str | int, key: str, *, may_end: bool = False) -> int:
        address = self.symbol(name, key).code_address
        if not self.read(address, 2) and not (may_end and self.read(address - 2, 2)):
            raise LeaklabError(f"`{key}` names {name!r} at {address:#010x}, where there is no code")
        return address

    def read(self, address: int, size: int) -> bytes:
        for segment in self.segments:
            if 0 <= (offset := address - segment.address) < len(segment.content):
                return segment.content[offset : offset + size]
        return b""

    def enclosing(self, address: int) -> Symbol | None:
        """The function that holds `address`; for bare assembly, the label before it."""
        index = bisect.bisect_right(self.functions, address, key=lambda s: s.code_address)
        nearest = self.functions[index - 1] if index else None
        if nearest and address < nearest.code_address + nearest.size:
            return nearest
        floor = nearest.code_address + nearest.size if nearest else 0
        labels = [s for s in self.symbols if floor <= s.code_address <= address]
        labels = [s for s in labels if self.read(s.code_address, 2)]
        return max(labels, key=lambda s: (s.is_function, s.is_global, s.value), default=None)

    def locate(self, addresses: Iterable[int]) -> dict[int, tuple[Frame, ...]]:
        """Each address's frames: the innermost inlined function first, then its callers."""
        wanted = set(addresses)
        new = sorted(address for address in wanted if address not in self._frames)
        for address, frames in zip(new, self._elf.locate(new) if new else [], strict=True):
            self._frames[address] = tuple(
                Frame(function or self._name_at(address), file and os.path.normpath(file), line)
                for function, file, line in frames or [(None, None, None)]
            )
        return {address: self._frames[address] for address in wanted}

    def _name_at(self, address: int) -> str:
        symbol = self.enclosing(address)
        return _native.Elf.demangle(symbol.name) if symbol else "(unnamed)"

    def describe(self, address: int) -> str:
        frames = self.locate([address])[address]
        return f"{address:#010x} in " + ", inlined in ".join(map(str, frames))

    def disassemble(self, address: int) -> str:
        """The instruction's text. One in an IT block is shown as if it were outside."""
        found = next(_disassembler().disasm_lite(self.read(address, 4), address, 1), None)
        return f"{found[2]} {found[3]}".strip() if found else "(not an instruction)"


@functools.cache
def _disassembler() -> Any:
    import capstone

    return capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
