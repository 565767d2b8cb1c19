"""Resolves a manifest against its image into the memory and addresses that engines run."""

from __future__ import annotations

import random
import re
from typing import Any

from leaklab import _native
from leaklab._target import memory_map, startup
from leaklab._target.apart import Surroundings, around_globals, set_apart
from leaklab._target.arguments import Arguments
from leaklab._target.faults import describe_fault
from leaklab._target.fields import MOST_RAM
from leaklab._target.firmware import Firmware
from leaklab._target.images import SYSTEM
from leaklab._target.manifest import Manifest
from leaklab._target.placement import blocks_of, pinned_spans, stacked_below
from leaklab._target.spans import extent, gaps, overlap, union, words
from leaklab._target.stubs import Replacement, feed_of, replacements, serial_line
from leaklab.errors import LeaklabError

_BX_LR = b"\x70\x47"
_LEAST_STACK = 256
_SP = 13


class Layout:
    """`buffers` gives each buffer's address, and `extents` all its bytes, share after share."""

    def __init__(
        self, manifest: Manifest, firmware: Firmware, *, start_up: bool = True, apart: bool = False
    ) -> None:
        self._manifest, self._firmware = manifest, firmware
        self._reset = self._find_reset() if manifest.boot is not None else None
        starts = self._place(apart)
        arguments = Arguments(firmware, manifest.buffers, starts, self.extents)
        self._calls = [arguments.resolve(call, "setup") for call in manifest.setup]
        self._calls.append(arguments.resolve(manifest, "call"))
        self._calls += [arguments.resolve(call, "then") for call in manifest.then]
        self._stubs = replacements(manifest, firmware, self.extents)
        self.serial = serial_line(manifest, firmware, self.extents)
        self._return_address = self._free_word()
        # Renode can be redirected only by a jump, so it needs one at the return address too.
        for address in (*(stub.address for stub in self._stubs), self._return_address):
            self.write(address, _BX_LR)
        self._left_out = [self.span(text, "leave_out") for text in manifest.leave_out]
        self._settings: list[tuple[int, int]] = []
        if not start_up:
            return
        if manifest.boot is not None:
            self._boot(manifest.boot)
        elif manifest.startup:
            self._initialise()
        if manifest.stop is not None:
            self._stubs.append(Replacement(firmware.code_address(manifest.stop, "stop"), "stop"))
            self.write(self._stubs[-1].address, _BX_LR)

    def spec(self, *, seed: int, masks: bool, window: str | None, outputs: bool) -> dict[str, Any]:
        """The engines' description of a run."""
        manifest, firmware, memory = self._manifest, self._firmware, self._manifest.memory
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
            "device_settings": self._settings,
            "serial": self.serial,
            "stubs": [stub.described(masks) for stub in self._stubs],
            "calls": self._calls,
            "further_calls": len(manifest.then),
            "stack": extent(self._stack),
            "return_address": self._return_address,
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
        start = self._firmware.code_address(found[1], key)
        end = self._firmware.code_address(found[2], key, may_end=True) if found[2] else None
        if start == end:
            raise LeaklabError(f"`{key}` = {text!r} is empty: both ends are at {start:#010x}")
        return {"start": start, "end": end, "nth": int(found[3]) if found[3] else None}

    def write(self, address: int, content: bytes) -> None:
        memory_map.write(self.regions, address, content)

    def try_call(self, given: bytes) -> _native.Trial:
        """Watch one trace, whose input is `given`."""
        spec = self.spec(seed=0, masks=True, window=None, outputs=False)
        return startup.run_once(spec, self.regions, given=given)

    def try_boot(self, reset: startup.Reset, until: int | None) -> _native.Trial:
        registers = [*[0] * _SP, reset.sp, self._return_address | 1]
        return self._try([{"address": reset.handler, "resumed": registers}], until)

    def unfilled_read(self, trial: _native.Trial) -> int | None:
        """An address that the trace read, and where the image may hide data."""
        # Far down the lab's stack lie the variables of an image that does not show them.
        known = [self._stack[len(self._stack) // 2 :], *self._own]
        known += [
            segment.span[: len(segment.content)]
            for segment in self._firmware.segments
            if segment.size < len(segment.content) + 8
        ]
        unknown = [gap for span in self._firmware.unfilled for gap in gaps(span, known)]
        return startup.first_within(trial.read_first, unknown)

    def _find_reset(self) -> startup.Reset:
        if reset := startup.find_reset(self._firmware):
            return reset
        raise LeaklabError(f"`boot` needs a vector table, and {self._firmware.path} shows none")

    def _place(self, apart: bool) -> dict[str, int]:
        """Put buffers at the top of the largest free stretch of RAM; the rest is the stack."""
        firmware, declared = self._firmware, self._manifest.memory.ram
        blocks = blocks_of(self._manifest)
        pinned = pinned_spans(blocks, firmware)
        ram, flash = memory_map.declared_spans(self._manifest.memory, firmware)
        for name, span in pinned.items():
            if gaps(span, ram + flash):
                raise LeaklabError(
                    f"the buffer {name!r} is at {span.start:#010x}, which is not in RAM or flash"
                )
        whole = range(declared.start, declared.start + declared.size)
        if self._reset and 0 < self._reset.sp - whole.stop < MOST_RAM:
            whole = range(whole.start, self._reset.sp)
        taken = [
            words(span.start, len(span))
            for span in (*(s.span for s in firmware.segments), *pinned.values())
        ]
        free = max(gaps(whole, taken), key=len, default=range(0))
        top = free.stop
        if self._reset:
            # The firmware's own stack and heap may reach anywhere, so the buffers get new RAM.
            needed = _LEAST_STACK + 8 - min(stacked_below(0, blocks).values(), default=0)
            room = next(
                g for g in gaps(range(whole.stop, 1 << 33), ram + flash) if len(g) >= needed
            )
            ram, top = union([*ram, whole, room[:needed]]), room.start + needed
            self._spare_stack = room[:_LEAST_STACK]
        starts = stacked_below(top, blocks)
        lowest = min(starts.values(), default=top) & ~7
        self._stack = free if self._reset else range(free.start, lowest)
        if len(self._stack) < _LEAST_STACK and not self._reset:
            raise LeaklabError(
                f"too little RAM: {len(free)} bytes are free for {free.stop - lowest} bytes of "
                "buffers and a stack; give the device more with `ram` under `[memory]` in the "
                "manifest"
            )
        self._own = [range(lowest, top), *pinned.values()]
        self.regions = memory_map.map_memory(ram, flash, pinned.values(), firmware)
        self.surroundings: dict[str, Surroundings] = around_globals(blocks, pinned, firmware)
        if apart and starts:
            sizes = {name: block.size for name, block in blocks.items() if name in starts}
            room, moved = set_apart(sizes, self._manifest.memory, (r.span for r in self.regions))
            self.regions.append(memory_map.Region(room.start, True, bytearray(len(room))))
            self.surroundings |= moved
            self._own.append(room)
        starts |= {name: each.span.start for name, each in self.surroundings.items()}
        pieces = {
            buffer: (starts[name], offsets)
            for name, block in blocks.items()
            for buffer, offsets in block.pieces.items()
        }
        self.extents: dict[str, list[range]] = {}
        for name in self._manifest.buffers:
            start, offsets = pieces[name]
            self.extents[name] = [range(start + o.start, start + o.stop) for o in offsets]
        self.buffers = {
            n: each[0].start if each else pieces[n][0] for n, each in self.extents.items()
        }
        return starts | self.buffers

    def _free_word(self) -> int:
        """The last word of flash that the image leaves free."""
        flash = self._manifest.memory.flash
        used = [
            words(start, size)
            for s in self._firmware.segments
            for start, size in ((s.address, s.size), (s.load_address, len(s.content)))
        ]
        used += [region.span for region in self.regions if region.writable]
        free = gaps(range(flash.start, flash.start + flash.size), used)
        if not free:
            raise LeaklabError("the lab needs one free word of flash; enlarge `memory.flash`")
        return free[-1].stop - 4

    def _try(self, calls: list[dict[str, Any]], until: int | None = None) -> _native.Trial:
        spec = self.spec(seed=0, masks=True, window=None, outputs=False)
        spec |= {"calls": calls, "further_calls": 0, "inputs": [], "serial": {}}
        return startup.run_once(spec, self.regions, until)

    def _secret_read(self, trial: _native.Trial) -> str | None:
        for name, buffer in self._manifest.buffers.items():
            is_secret = "secret" in (buffer.role, *(part.role for part in buffer.ranges))
            if is_secret and startup.first_within(trial.read_first, self.extents[name]) is not None:
                return name
        return None

    def _boot(self, goal: int | str) -> None:
        assert self._reset
        until = self._firmware.code_address(goal, "boot")
        trial = self.try_boot(self._reset, until)
        if trial.fault:
            raise LeaklabError(f"booting failed {describe_fault(trial.fault, self._firmware)}")
        if not trial.arrived:
            raise LeaklabError(f"booting ended, or waited for input, before it came to {goal!r}")
        if name := self._secret_read(trial):
            raise LeaklabError(
                f"booting reads the secret {name!r}, but runs only once; `boot` to an earlier "
                "point, and list what reads it under `setup`"
            )
        startup.keep_memory(trial, self.regions)
        self._settings = [setting for setting in trial.settings if setting[0] in SYSTEM]
        frames = range(trial.registers[_SP], self._reset.sp)
        self._stack = max([*gaps(self._stack, [frames]), self._spare_stack], key=len)
        call = self._calls[len(self._manifest.setup)]
        if call["address"] == until and not (call["args"] or call["floats"]):
            call["resumed"] = trial.registers

    def _initialise(self) -> None:
        firmware = self._firmware
        if routine := startup.data_initialiser(firmware):
            self._keep(self._try([{"address": routine.address}], routine.until))
        listed = {call["address"] for call in self._calls}
        listed_walker = any(s.code_address in listed for s in firmware.named("__libc_init_array"))
        calls = [{"address": a} for a in startup.constructors(firmware) if a not in listed]
        if calls and not listed_walker:
            trial = self._try(calls)
            if self._secret_read(trial):
                self._calls[:0] = calls
            else:
                self._keep(trial)
        if firmware.unfilled and not routine:
            size = sum(len(piece) for pieces in self.extents.values() for piece in pieces)
            address = self.unfilled_read(self.try_call(random.Random(0).randbytes(size)))
            if address is not None:
                raise LeaklabError(
                    f"the call reads RAM at {address:#010x}, which start-up code may fill, and the "
                    'image does not show with what; run that code with `boot = "main"` (or an '
                    "address), or with `setup`. If zeros are right, say `startup = false`"
                )

    def _keep(self, trial: _native.Trial) -> None:
        if trial.fault:
            raise LeaklabError(
                f"the start-up code failed {describe_fault(trial.fault, self._firmware)}. "
                "If the call does not need it, say `startup = false`"
            )
        startup.keep_memory(trial, self.regions)
        # Its frames would show in the first stores to the stack. A heap grows from the far end.
        for stretch in trial.written:
            frames = overlap(range(*stretch), self._stack[len(self._stack) // 2 :])
            self.write(frames.start, bytes(len(frames)))
