"""An image's segments, and the way between its names, addresses and source lines."""

from __future__ import annotations

import bisect
import functools
import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from leaklab import _native
from leaklab._support.files import MIB, read_bytes, suggest
from leaklab._target import images
from leaklab.errors import LeaklabError

MOST_IMAGE_BYTES = 512 * MIB
_IN_FILE = re.compile(r"(.*[^:]):([^:].*)")
_LISTED = 8


class Symbol(NamedTuple):
    name: str
    value: int
    size: int
    is_function: bool
    is_global: bool
    file: str | None = None
    """The source file of a local symbol."""

    @property
    def shown(self) -> str:
        """As its source spells it."""
        return _native.Elf.demangle(self.name)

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
    """An ELF, an Intel HEX file or, with `base`, a raw binary."""

    def __init__(self, path: Path, content: bytes | None = None, base: int | None = None) -> None:
        self.path, self._base = path, base
        self._content = content = content or read_bytes(path, "ELF file", MOST_IMAGE_BYTES)
        self.digest = hashlib.sha256(content).hexdigest()
        try:
            self.elf, image = _open(content, base)
        except ValueError as error:
            raise LeaklabError(f"{path} {error}") from error
        self.segments, self.unfilled = image
        self.sections = images.sections_of(self.elf) if self.elf else []
        self.symbols = [Symbol(*fields) for fields in self.elf.symbols] if self.elf else []
        self.functions = sorted(
            (s for s in self.symbols if s.is_function and not self._is_missing(s.value)),
            key=lambda symbol: (symbol.code_address, symbol.size, symbol.is_global),
        )
        self._frames: dict[int, tuple[Frame, ...]] = {}
        self._stacks: dict[tuple[int, ...], tuple[Frame, ...]] = {}

    def __reduce__(self) -> tuple[type[Firmware], tuple[Path, bytes, int | None]]:
        """Results cross to another process, by which time the file may have changed."""
        return Firmware, (self.path, self._content, self._base)

    @functools.cached_property
    def _missing(self) -> range:
        spans = (s.span for s in self.sections if s.name == images.MISSING_SECTION)
        return next(spans, range(0))

    def _is_missing(self, address: int) -> bool:
        return address in self._missing

    def missing_at(self, address: int) -> str | None:
        """The symbol that nothing defines, and for which this address stands."""
        before = (s for s in self.symbols if self._missing.start <= s.code_address <= address)
        nearest = max(before, key=lambda s: s.value) if self._is_missing(address) else None
        return nearest.shown if nearest else None

    def comment(self) -> bytes:
        """What the tools that built it noted about themselves."""
        notes = (section for section in self.sections if section.name == ".comment")
        return b"".join(self._content[s.offset : s.offset + s.size] for s in notes)

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Symbol]]:
        names = defaultdict(list)
        for symbol in self.symbols:
            # GCC names its clones of a function as in `f.constprop.0`.
            stem = (symbol.is_function and symbol.name.partition(".")[0]) or symbol.name
            spellings = {symbol.name, stem}
            if stem.startswith(("_Z", "_R")):
                forms = ((symbol.name, False), (stem, False), (stem, True))
                spellings |= {_native.Elf.demangle(*form).replace(" ", "") for form in forms}
            for name in spellings:
                names[name].append(symbol)
        return dict(names)

    def named(self, name: str) -> list[Symbol]:
        """The symbols of this name, mangled or not, with their clones; or of `file.c:name`."""
        if found := self._by_name.get(name) or self._by_name.get(name.replace(" ", "")):
            return found
        if not (parts := _IN_FILE.fullmatch(name)):
            return []
        file = PureWindowsPath(parts[1].strip()).name
        local = (s for s in self.named(parts[2].strip()) if s.file)
        return [s for s in local if PureWindowsPath(str(s.file)).name == file]

    def spelling(self, symbol: Symbol) -> str:
        """The plainest text that a manifest can use to name this symbol and no other."""
        local = f"{PureWindowsPath(symbol.file or '').name}:{symbol.shown}"
        texts = (symbol.shown, _native.Elf.demangle(symbol.name, True), local, symbol.name)
        unique = (text for text in texts if {s.value for s in self.named(text)} == {symbol.value})
        return next(unique, f"{symbol.code_address if symbol.is_function else symbol.value:#010x}")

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
            choices = ", ".join(dict.fromkeys(map(self.spelling, found[:_LISTED])))
            raise LeaklabError(
                f"`{key}` names {name!r}, of which there are several; write one of {choices}"
            )
        return found[0]

    def code_address(self, name: str | int, key: str, *, may_end: bool = False) -> int:
        address = self.symbol(name, key).code_address
        if missing := self.missing_at(address):
            raise LeaklabError(f"`{key}` names {missing!r}, which is an undefined symbol")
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

    def functions_of(self, addresses: Iterable[int]) -> list[str]:
        """The names of the functions that hold these addresses, the commonest first."""
        symbols = filter(None, map(self.enclosing, addresses))
        return [name for name, _ in Counter(symbol.shown for symbol in symbols).most_common()]

    def locate(self, addresses: Iterable[int]) -> dict[int, tuple[Frame, ...]]:
        """Each address's frames: the innermost inlined function first, then its callers."""
        wanted = set(addresses)
        new = sorted(address for address in wanted if address not in self._frames)
        located = self.elf.locate(new) if new and self.elf else [[] for _ in new]
        for address, frames in zip(new, located, strict=True):
            self._frames[address] = tuple(
                Frame(function or self._name_at(address), file and os.path.normpath(file), line)
                for function, file, line in frames or [(None, None, None)]
            )
        return {address: self._frames[address] for address in wanted}

    def stack(self, addresses: tuple[int, ...]) -> tuple[Frame, ...]:
        """Their frames, one after another. Many findings share a chain of calls."""
        if addresses not in self._stacks:
            frames = self.locate(addresses)
            self._stacks[addresses] = tuple(f for address in addresses for f in frames[address])
        return self._stacks[addresses]

    def _name_at(self, address: int) -> str:
        symbol = self.enclosing(address)
        return symbol.shown if symbol else "(unnamed)"

    def describe(self, address: int) -> str:
        frames = self.locate([address])[address]
        return f"{address:#010x} in " + ", inlined in ".join(map(str, frames))

    def disassemble(self, address: int) -> str:
        """The instruction's text. One in an IT block is shown as if it were outside."""
        found = next(_disassembler().disasm_lite(self.read(address, 4), address, 1), None)
        return f"{found[2]} {found[3]}".strip() if found else "(not an instruction)"


def _open(content: bytes, base: int | None) -> tuple[_native.Elf | None, images.Image]:
    is_elf = content.startswith(b"\x7fELF")
    # A raw image starts with its stack pointer, whose first byte is no colon.
    is_hex = bool(re.match(rb"(\xef\xbb\xbf)?\s*:[0-9a-fA-F]{10}", content))
    if base is not None and (is_elf or is_hex):
        raise ValueError("says where it is loaded, so it takes no `base`")
    if base is not None:
        return None, images.read_raw([(base, content)])
    if is_hex:
        return None, images.read_hex(content.decode("utf-8-sig"))
    if not is_elf:
        raise ValueError(
            "is not an ELF file or Intel HEX; for a raw binary give its address, as `base` in the "
            "manifest or with `init --base`"
        )
    elf = _native.Elf(content)
    return elf, images.read_elf(elf, content)


@functools.cache
def _disassembler() -> Any:
    import capstone

    mode = capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS | capstone.CS_MODE_V8
    return capstone.Cs(capstone.CS_ARCH_ARM, mode)
