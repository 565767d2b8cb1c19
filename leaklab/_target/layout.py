"""Resolves a manifest against its ELF into the memory image and addresses that engines run."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from leaklab._support.files import MIB, suggest
from leaklab._target.firmware import Firmware
from leaklab._target.manifest import MOST_FLASH, MOST_RAM, Call, Manifest
from leaklab.errors import LeaklabError

_BX_LR = b"\x70\x47"
_LEAST_STACK = 256


@dataclass
class Region:
    start: int
    writable: bool
    image: bytearray

    @property
    def end(self) -> int:
        return self.start + len(self.image)


def _extent(start: int, size: int) -> dict[str, int]:
    return {"start": start, "size": size}


def _union(spans: Iterable[range]) -> list[range]:
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        elif span:
            merged.append(span)
    return merged


def _gaps(span: range, taken: Iterable[range]) -> list[range]:
    edges = [span.start, *(edge for t in _union(taken) for edge in (t.start, t.stop)), span.stop]
    pairs = zip(edges[::2], edges[1::2], strict=True)
    return [
        gap for low, high in pairs if (gap := range(max(low, span.start), min(high, span.stop)))
    ]


def _words(start: int, size: int) -> range:
    return range(start & ~3, start + size + 3 & ~3)


class Layout:
    def __init__(self, manifest: Manifest, firmware: Firmware) -> None:
        self._manifest, self._firmware = manifest, firmware
        self.regions = self._map_memory()
        self._load_segments()
        self.buffers: dict[str, int] = {}
        self._stack = self._place_buffers()
        self._calls = [self._call(call, "setup") for call in manifest.setup]
        self._calls.append(self._call(manifest, "call"))
        self._stubs = {name: firmware.code_address(name, "stubs") for name in manifest.stubs}
        # Renode can be redirected only by a jump, so it needs one at the return address too.
        for address in (*self._stubs.values(), self._return_address()):
            self.write(address, _BX_LR)
        self._left_out = [self.span(text, "leave_out") for text in manifest.leave_out]

    def spec(self, *, seed: int, masks: bool, window: str | None, outputs: bool) -> dict[str, Any]:
        """The engines' description of a run."""
        manifest, firmware, memory = self._manifest, self._firmware, self._manifest.memory
        sizes = {name: buffer.size * buffer.shares for name, buffer in manifest.buffers.items()}
        buffers = [_extent(self.buffers[name], size) for name, size in sizes.items() if size]
        rngs = [memory.rng] if memory.rng else []
        return {
            "core": manifest.core,
            "regions": [
                {**_extent(region.start, len(region.image)), "writable": region.writable}
                for region in self.regions
            ],
            "peripherals": [peripheral.model_dump() for peripheral in memory.peripherals],
            "rngs": [{"start": rng.start, "zeroed": rng.masking and not masks} for rng in rngs],
            "accelerators": [
                {"model": each.model, "start": each.start, "zeroed": each.masking and not masks}
                for each in memory.accelerators
            ],
            "stubs": [self._stub(name, masks) for name in manifest.stubs],
            "calls": self._calls,
            "stack": _extent(self._stack.start, len(self._stack)),
            "return_address": self._return_address(),
            "inputs": buffers,
            "outputs": buffers if outputs else [],
            "code": [_extent(s.address, len(s.content)) for s in firmware.segments],
            "window": self.span(window, "window") if window else None,
            "leave_out": self._left_out,
            "functions": [_extent(f.code_address, f.size) for f in firmware.functions],
            "max_instructions": manifest.max_instructions,
            "seed": seed,
        }

    def span(self, text: str, key: str) -> dict[str, int | None]:
        """Parse `function` or `start..end`, either with `#n` after it."""
        found = re.fullmatch(r"(.+?)(?:\.\.(.+?))?(?:#\s*([1-9]\d{0,8}))?", text.strip())
        if not found:
            raise LeaklabError(f"`{key}` must be a function or start..end, not {text!r}")
        start = self._firmware.code_address(found[1], key)
        end = self._firmware.code_address(found[2], key, may_end=True) if found[2] else None
        if start == end:
            raise LeaklabError(f"`{key}` = {text!r} is empty: both ends are at {start:#010x}")
        return {"start": start, "end": end, "nth": int(found[3]) if found[3] else None}

    def _map_memory(self) -> list[Region]:
        memory, segments = self._manifest.memory, self._firmware.segments
        declared = [(memory.flash, False), (memory.ram, True)]
        declared += [(region, region.writable) for region in memory.regions]
        spans: dict[bool, list[range]] = {False: [], True: []}
        for extent, writable in declared:
            spans[writable].append(range(extent.start, extent.start + extent.size))
        for segment in segments:
            spans[segment.writable].append(_words(segment.address, segment.size))
            spans[False].append(_words(segment.load_address, len(segment.content)))
        ram = _union(spans[True])
        flash = [gap for span in _union(spans[False]) for gap in _gaps(span, ram)]
        for kind, parts, most in (("RAM", ram, MOST_RAM), ("flash", flash, MOST_FLASH)):
            if sum(map(len, parts)) > most or any(part.stop >= 1 << 32 for part in parts):
                raise LeaklabError(
                    f"the manifest and ELF ask for more {kind} than the limit of {most // MIB} "
                    "MiB, or for memory at the very end of the address space"
                )
        regions = [Region(span.start, True, bytearray(len(span))) for span in ram]
        return regions + [Region(span.start, False, bytearray(len(span))) for span in flash]

    def _load_segments(self) -> None:
        # Start-up code that a user lists under `setup` copies .data from its load address.
        for segment in self._firmware.segments:
            self.write(segment.load_address, segment.content)
        for segment in self._firmware.segments:
            self.write(segment.address, segment.content)

    def write(self, address: int, content: bytes) -> None:
        for region in self.regions:
            low, high = max(address, region.start), min(address + len(content), region.end)
            if low < high:
                part = content[low - address : high - address]
                region.image[low - region.start : high - region.start] = part

    def _place_buffers(self) -> range:
        """Put buffers at the top of the largest free stretch of RAM; the rest is the stack."""
        buffers, ram = self._manifest.buffers, self._manifest.memory.ram
        sizes = {name: buffer.size * buffer.shares for name, buffer in buffers.items()}
        for name, buffer in buffers.items():
            if buffer.symbol is not None:
                self.buffers[name] = self._global(name, buffer.symbol, sizes[name])
        for low, high in itertools.pairwise(sorted(self.buffers, key=self.buffers.__getitem__)):
            if self.buffers[low] + sizes[low] > self.buffers[high]:
                raise LeaklabError(f"the buffers {low!r} and {high!r} overlap; use `ranges` in one")
        taken = [_words(segment.address, segment.size) for segment in self._firmware.segments]
        taken += [_words(address, sizes[name]) for name, address in self.buffers.items()]
        whole = range(ram.start, ram.start + ram.size)
        free = max(_gaps(whole, taken), key=len, default=range(0))
        top = free.stop
        for name in reversed([name for name in buffers if name not in self.buffers]):
            top = self.buffers[name] = top - max(sizes[name], 1) & ~7
        top &= ~7
        if top - free.start < _LEAST_STACK:
            raise LeaklabError(
                f"too little RAM: {len(free)} bytes are free for {free.stop - top} bytes of "
                "buffers and a stack; give the device more with `ram` under `[memory]` in the "
                "manifest"
            )
        return range(free.start, top)

    def _global(self, name: str, symbol_name: str | int, size: int) -> int:
        symbol = self._firmware.symbol(symbol_name, f"buffers.{name}.symbol")
        if 0 < symbol.size < size:
            raise LeaklabError(
                f"the buffer {name!r} takes {size} bytes, but {symbol.name} has {symbol.size}"
            )
        ram = (region for region in self.regions if region.writable)
        if not any(region.start <= symbol.value <= region.end - size for region in ram):
            raise LeaklabError(
                f"the buffer {name!r} is at {symbol.value:#010x}, which is not in RAM; "
                "a `const` global cannot be an input"
            )
        return symbol.value

    def _call(self, call: Call, key: str) -> dict[str, Any]:
        def word(argument: int | str) -> int:
            if isinstance(argument, int):
                return argument % (1 << 32)
            if argument in self.buffers:
                return self.buffers[argument]
            if (named := re.fullmatch(r"len\((.+)\)", argument)) and named[1] in self.buffers:
                return self._manifest.buffers[named[1]].size
            if argument.startswith("&"):
                return self._firmware.symbol(argument[1:], "args").value
            raise LeaklabError(
                f"`args` names {argument!r}, which is not under `[buffers]`"
                + suggest(argument, self.buffers)
            )

        address = self._firmware.code_address(call.call, key)
        return {"address": address, "args": [word(argument) for argument in call.args]}

    def _stub(self, name: str, masks: bool) -> dict[str, Any]:
        stub = self._manifest.stubs[name]
        actions = {
            "return": "nothing",
            "random_word": "random_word",
            "randombytes": {"random_bytes": {"pointer": stub.pointer, "length": stub.length}},
        }
        returns = 0 if stub.returns is None and stub.action == "randombytes" else stub.returns
        return {
            "address": self._stubs[name],
            "action": actions[stub.action],
            "returns": None if returns is None else returns % (1 << 32),
            "zeroed": stub.masking and not masks,
        }

    def _return_address(self) -> int:
        """The last word of flash that the ELF leaves free."""
        flash = self._manifest.memory.flash
        used = [
            _words(start, size)
            for s in self._firmware.segments
            for start, size in ((s.address, s.size), (s.load_address, len(s.content)))
        ]
        used += [range(region.start, region.end) for region in self.regions if region.writable]
        free = _gaps(range(flash.start, flash.start + flash.size), used)
        if not free:
            raise LeaklabError("the lab needs one free word of flash; enlarge `memory.flash`")
        return free[-1].stop - 4
