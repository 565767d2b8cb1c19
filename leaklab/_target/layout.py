"""Resolves a manifest against its image into the memory and addresses that engines run."""

from __future__ import annotations

import re
from typing import Any

from leaklab._target import memory_map
from leaklab._target.apart import Surroundings, around_globals, set_apart
from leaklab._target.arguments import Arguments
from leaklab._target.fields import MOST_RAM
from leaklab._target.firmware import Firmware
from leaklab._target.manifest import Manifest
from leaklab._target.placement import blocks_of, pinned_spans, stacked_below
from leaklab._target.spans import extent, gaps, union, words
from leaklab._target.startup import Reset, find_reset
from leaklab._target.stubs import Replacement, feed_of, replacements, serial_line
from leaklab.errors import LeaklabError

_BX_LR = b"\x70\x47"
_LEAST_STACK = 256


class Layout:
    """As the image is loaded; `starting.lay_out` also runs its start-up code.

    `buffers` gives each buffer's address, `extents` all its bytes, share after share, and `own`
    the memory that the lab or booting has filled.
    """

    def __init__(self, manifest: Manifest, firmware: Firmware, *, apart: bool = False) -> None:
        self.manifest, self.firmware = manifest, firmware
        self.reset = self._find_reset() if manifest.boot is not None else None
        starts = self._place(apart)
        arguments = Arguments(firmware, manifest.buffers, starts, self.extents)
        self.calls = [arguments.resolve(call, "setup") for call in manifest.setup]
        self.calls.append(arguments.resolve(manifest, "call"))
        self.calls += [arguments.resolve(call, "then") for call in manifest.then]
        self._stubs = replacements(manifest, firmware, self.extents)
        self.serial = serial_line(manifest, firmware, self.extents)
        self.return_address = self._free_word()
        # Renode can be redirected only by a jump, so it needs one at the return address too.
        for address in (*(stub.address for stub in self._stubs), self.return_address):
            self.write(address, _BX_LR)
        self._left_out = [self.span(text, "leave_out") for text in manifest.leave_out]
        #: What booting wrote to the core's own registers.
        self.settings: list[tuple[int, int]] = []

    def stop_at(self, address: int) -> None:
        self._stubs.append(Replacement(address, "stop"))
        self.write(address, _BX_LR)

    def spec(self, *, seed: int, masks: bool, window: str | None, outputs: bool) -> dict[str, Any]:
        """The engines' description of a run."""
        manifest, firmware, memory = self.manifest, self.firmware, self.manifest.memory
        buffers = [extent(piece) for pieces in self.extents.values() for piece in pieces]
        rngs = [memory.rng] if memory.rng else []
        return {
            "core": manifest.core,
            "regions": [
                {**extent(region.span), "writable": region.writable, "is_flash": region.is_flash}
                for region in self.regions
            ],
            # The engines take the first that holds an address, so a register beats its block.
            "peripherals": [
                p.model_dump() for p in sorted(memory.peripherals, key=lambda p: p.size)
            ],
            "rngs": [
                {
                    "start": rng.start,
                    "zeroed": rng.masking and not masks,
                    "feed": feed_of(rng, self.extents),
                }
                for rng in rngs
            ],
            "accelerators": [
                {"model": each.model, "start": each.start, "zeroed": each.masking and not masks}
                for each in memory.accelerators
            ],
            "device_settings": self.settings,
            "serial": self.serial,
            "stubs": [stub.described(masks) for stub in self._stubs],
            "calls": self.calls,
            "further_calls": len(manifest.then),
            "stack": extent(self.stack),
            "return_address": self.return_address,
            "inputs": buffers,
            "outputs": buffers if outputs else [],
            "code": [{"start": s.address, "size": len(s.content)} for s in firmware.segments],
            "window": self.span(window, "window") if window else None,
            "leave_out": self._left_out,
            "functions": [{"start": f.code_address, "size": f.size} for f in firmware.functions],
            "max_instructions": manifest.max_instructions,
            "seed": seed,
        }

    def span(self, text: str, key: str) -> dict[str, int | None]:
        """Parse `function` or `start..end`, either with `#n` after it."""
        found = re.fullmatch(r"(.+?)(?:\.\.(.+?))?(?:#\s*([1-9]\d{0,8}))?", text.strip())
        if not found:
            raise LeaklabError(f"`{key}` must be a function or start..end, not {text!r}")
        start = self.firmware.code_address(found[1], key)
        end = self.firmware.code_address(found[2], key, may_end=True) if found[2] else None
        if start == end:
            raise LeaklabError(f"`{key}` = {text!r} is empty: both ends are at {start:#010x}")
        return {"start": start, "end": end, "nth": int(found[3]) if found[3] else None}

    def write(self, address: int, content: bytes) -> None:
        memory_map.write(self.regions, address, content)

    def _find_reset(self) -> Reset:
        if reset := find_reset(self.firmware):
            return reset
        raise LeaklabError(f"`boot` needs a vector table, and {self.firmware.path} shows none")

    def _place(self, apart: bool) -> dict[str, int]:
        """Put buffers at the top of the largest free stretch of RAM; the rest is the stack."""
        firmware, declared = self.firmware, self.manifest.memory.ram
        blocks = blocks_of(self.manifest)
        pinned = pinned_spans(blocks, firmware)
        ram, flash = memory_map.declared_spans(self.manifest.memory, firmware)
        for name, span in pinned.items():
            if gaps(span, ram + flash):
                raise LeaklabError(
                    f"the buffer {name!r} is at {span.start:#010x}, which is not in RAM or flash"
                )
        whole = range(declared.start, declared.start + declared.size)
        if self.reset and 0 < self.reset.sp - whole.stop < MOST_RAM:
            whole = range(whole.start, self.reset.sp)
        taken = [
            words(span.start, len(span))
            for span in (*(s.span for s in firmware.segments), *pinned.values())
        ]
        free = max(gaps(whole, taken), key=len, default=range(0))
        top = free.stop
        if self.reset:
            # The firmware's own stack and heap may reach anywhere, so the buffers get new RAM.
            needed = _LEAST_STACK + 8 - min(stacked_below(0, blocks).values(), default=0)
            room = next(
                g for g in gaps(range(whole.stop, 1 << 33), ram + flash) if len(g) >= needed
            )
            ram, top = union([*ram, whole, room[:needed]]), room.start + needed
            self.spare_stack = room[:_LEAST_STACK]
        starts = stacked_below(top, blocks)
        lowest = min(starts.values(), default=top) & ~7
        self.stack = free if self.reset else range(free.start, lowest)
        if len(self.stack) < _LEAST_STACK and not self.reset:
            raise LeaklabError(
                f"too little RAM: {len(free)} bytes are free for {free.stop - lowest} bytes of "
                "buffers and a stack; give the device more with `ram` under `[memory]` in the "
                "manifest"
            )
        self.own = [range(lowest, top), *pinned.values()]
        #: Whether the image may hide what some variables start as.
        self.may_be_unfilled = False
        self.regions = memory_map.map_memory(ram, flash, pinned.values(), firmware)
        self.surroundings: dict[str, Surroundings] = around_globals(blocks, pinned, firmware)
        if apart and starts:
            sizes = {name: block.size for name, block in blocks.items() if name in starts}
            room, moved = set_apart(sizes, self.manifest.memory, (r.span for r in self.regions))
            self.regions.append(memory_map.Region(room.start, True, bytearray(len(room))))
            self.surroundings |= moved
            self.own.append(room)
        starts |= {name: each.span.start for name, each in self.surroundings.items()}
        pieces = {
            buffer: (starts[name], offsets)
            for name, block in blocks.items()
            for buffer, offsets in block.pieces.items()
        }
        self.extents: dict[str, list[range]] = {}
        for name in self.manifest.buffers:
            start, offsets = pieces[name]
            self.extents[name] = [range(start + o.start, start + o.stop) for o in offsets]
        self.buffers = {
            n: each[0].start if each else pieces[n][0] for n, each in self.extents.items()
        }
        return starts | self.buffers

    def _free_word(self) -> int:
        """The last word of flash that the image leaves free."""
        flash = self.manifest.memory.flash
        used = [
            words(start, size)
            for s in self.firmware.segments
            for start, size in ((s.address, s.size), (s.load_address, len(s.content)))
        ]
        used += [region.span for region in self.regions if region.writable]
        free = gaps(range(flash.start, flash.start + flash.size), used)
        if not free:
            raise LeaklabError("the lab needs one free word of flash; enlarge `memory.flash`")
        return free[-1].stop - 4
