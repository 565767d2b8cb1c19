"""Runs a draft, gives it what it turns out to need, and watches how it uses its buffers."""

from __future__ import annotations

import contextlib
import json
import random
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leaklab import _native
from leaklab._inputs.sharing import Bytes
from leaklab._starter.device import GUESSED_CORE, RICHEST_CORE
from leaklab._starter.draft import Draft, Invocation, Table
from leaklab._starter.parameters import GUESSED_SIZE
from leaklab._support.files import MIB
from leaklab._support.schema import validate
from leaklab._target.cores import DEFAULT_CORE
from leaklab._target.faults import describe_fault, described_faults
from leaklab._target.fields import MOST_RAM
from leaklab._target.firmware import Firmware
from leaklab._target.images import PERIPHERALS, SYSTEM
from leaklab._target.layout import Layout
from leaklab._target.manifest import Manifest
from leaklab._target.spans import overlap
from leaklab._target.starting import UnfilledMemoryError, lay_out, try_boot, try_call
from leaklab._target.startup import find_reset
from leaklab.errors import LeaklabError

#: Where STM32 families have their generator: F2, F4, F7, G4 and L4; L0 and G0; H7; L5 and U5; WB.
_GENERATORS = (0x5006_0800, 0x4002_5000, 0x4802_1800, 0x420C_0800, 0x520C_0800, 0x5800_1000)
_BLOCK, _MOST_REPAIRS = 0x400, 64
#: A loop that polls shows long before the manifest's own limit.
_SHORT_RUN = 200_000
#: Buffers of unknown size are watched here, each with this much room.
_SCRATCH, _ROOM = 0x7000_0000, 128 * 1024


class Use(NamedTuple):
    """How far into a buffer a run read before writing, and wrote."""

    read: int
    written: int


class Trials:
    def __init__(self, draft: Draft, firmware: Firmware) -> None:
        self.draft, self.firmware = draft, firmware
        self._reset = find_reset(firmware)

    def run(
        self, invocation: Invocation, given: Mapping[str, Bytes], *, zeros: bool = False
    ) -> _native.Trial:
        """With the first row of what is `given`. Raises LeaklabError unless the call returns."""

        def attempt(limit: Table) -> _native.Trial:
            layout, draw = self._layout(invocation, limit), random.Random(0).randbytes
            inputs = (
                given[name][0].tobytes()
                if name in given
                else (bytes if zeros else draw)(buffer["size"])
                for name, buffer in invocation.buffers.items()
            )
            return try_call(layout, b"".join(inputs))

        try:
            trial = self._settle(attempt)
        except UnfilledMemoryError:
            trial = self._boot(invocation, attempt)
        if trial.fault:
            raise LeaklabError(describe_fault(trial.fault, self.firmware))
        return trial

    def measure(self, invocation: Invocation, given: Mapping[str, Bytes]) -> dict[str, Use]:
        """Set the unknown sizes to what the call uses, and say how it uses those buffers."""
        places = {name: _SCRATCH + 2 * _ROOM * i for i, name in enumerate(invocation.unsized)}
        roomy = {
            n: invocation.buffers[n] | {"size": _ROOM, "symbol": at} for n, at in places.items()
        }
        regions = [{"start": start, "size": _ROOM} for start in places.values()]
        keys = invocation.keys | {"regions": regions}
        watched = replace(invocation, keys=keys, buffers=invocation.buffers | roomy)
        runs = [self.run(watched, given)]
        # Inputs that are all alike take a comparison to its end.
        keys["max_instructions"] = 4 * runs[0].instructions + _SHORT_RUN // 2

        def is_input(name: str) -> bool:
            return bool(invocation.buffers[name]["role"] != "output")

        with contextlib.suppress(LeaklabError):
            runs += [self.run(watched, given, zeros=True)] if any(map(is_input, places)) else []
        uses = {}
        for name, start in places.items():
            seen = [Use(_reach(run.read_first, start), _reach(run.written, start)) for run in runs]
            uses[name] = Use(*map(max, zip(*seen, strict=True)))
            if size := max(uses[name]):
                if len({max(use) for use in seen}) > 1:
                    size = max(1 << (size - 1).bit_length(), GUESSED_SIZE)
                unit = invocation.unsized.pop(name)
                invocation.buffers[name]["size"] = -(-size // unit) * unit
                invocation.remarks[name] = "the size is what a trial run used; the role is a guess"
        return uses

    def execute(
        self, invocation: Invocation, given: Mapping[str, Bytes], count: int
    ) -> dict[str, Bytes]:
        """The buffers after each of `count` calls. Inputs that are not `given` are random."""
        layout, draw = self._layout(invocation, {}), np.random.default_rng(0)
        sizes = {name: buffer["size"] for name, buffer in invocation.buffers.items()}
        drawn = {
            name: draw.integers(0, 256, (count, size), np.uint8) for name, size in sizes.items()
        }
        inputs = np.hstack([given.get(name, rows) for name, rows in drawn.items()])
        spec = json.dumps(layout.spec(seed=0, masks=True, window=None, outputs=True))
        images = [bytes(region.image) for region in layout.regions]
        emulator = _native.Emulator(spec, images, json.dumps({"name": "lockstep"}), 1)
        with described_faults(self.firmware):
            outputs, _ = emulator.execute((np.arange(count, dtype=np.uint32), inputs))
        return dict(zip(sizes, np.hsplit(outputs, np.cumsum([*sizes.values()])), strict=False))

    def _layout(self, invocation: Invocation, changes: Table) -> Layout:
        return lay_out(self._manifest(invocation, changes), self.firmware)

    def _manifest(self, invocation: Invocation, changes: Table) -> Manifest:
        table = self.draft.table(invocation)
        regions = [*table["memory"].get("regions", []), *table.pop("regions", [])]
        table |= {"memory": table["memory"] | {"regions": regions}, **changes}
        return validate(Manifest, table, self.firmware.path)

    def _settle(
        self, attempt: Callable[[Table], _native.Trial], *, is_short: bool = False
    ) -> _native.Trial:
        """Try again for as long as each fault shows something that the draft lacks."""
        limit = {"max_instructions": _SHORT_RUN}
        for left in reversed(range(_MOST_REPAIRS)):
            try:
                trial = attempt(limit)
                fault = trial.fault
            except LeaklabError as error:
                # Start-up code faults while the layout is made.
                fault = error.__cause__ if isinstance(error.__cause__, _native.Fault) else None
                if not (
                    fault and left and (self._repair(fault) or (fault.kind == "endless" and limit))
                ):
                    raise
            else:
                is_cut_short = fault and fault.kind == "endless" and limit and not is_short
                if not (fault and left and (is_cut_short or self._repair(fault))):
                    break
            limit = {} if fault.kind == "endless" else limit
        return trial

    def _repair(self, fault: _native.Fault) -> bool:
        draft, memory, target = self.draft, self.draft.memory, fault.target or 0
        if fault.kind == "unmapped" and target & -16 in _GENERATORS and "rng" not in memory:
            memory["rng"] = target & -16
            draft.remarks["rng"] = "the STM32's generator, which a trial run used"
        elif fault.kind == "unmapped" and (target in PERIPHERALS or target in SYSTEM[:-_BLOCK]):
            self._add_peripheral({"start": target & -_BLOCK, "size": _BLOCK})
        elif fault.kind == "polling":
            return self._add_peripheral({"start": target, "size": 4, "reads": fault.release})
        elif fault.kind == "unmapped" and self._reset and 0 < self._reset.sp - target <= MIB:
            start = target & -0x1_0000
            memory.setdefault("regions", []).append(
                {"start": start, "size": self._reset.sp - start}
            )
        elif fault.kind == "stub_overrun" and "randombytes" in draft.stubs.values():
            draft.stubs = {name: {"action": "randombytes", "length": 2} for name in draft.stubs}
        elif fault.kind == "stack_overflow" and memory["ram"]["size"] <= MOST_RAM // 8:
            memory["ram"]["size"] *= 4
        elif fault.kind == "unsupported" and draft.remarks.get("core") == GUESSED_CORE:
            was_tried = draft.keys["core"] == RICHEST_CORE
            draft.keys["core"] = DEFAULT_CORE if was_tried else RICHEST_CORE
            return not was_tried
        else:
            return False
        return True

    def _add_peripheral(self, added: Table) -> bool:
        known = self.draft.memory.get("peripherals", [])
        others = [p for p in known if (p["start"], p["size"]) != (added["start"], added["size"])]
        self.draft.memory["peripherals"] = sorted([*others, added], key=lambda p: p["start"])
        self.draft.remarks["peripherals"] = "what a trial run used, and values that end its waits"
        return added not in known

    def _boot(
        self, invocation: Invocation, attempt: Callable[[Table], _native.Trial]
    ) -> _native.Trial:
        """Find a place to boot to, after which the call reads no RAM that is still unfilled."""
        if not (reset := self._reset):
            return attempt({})
        goals: list[int | str] = ["main"]
        if not self.firmware.named("main"):
            idle = self._settle(
                lambda limit: try_boot(
                    Layout(self._manifest(invocation, limit), self.firmware), reset, None
                ),
                is_short=True,
            )
            stopped_at = idle.fault.address if idle.fault else None
            goals = [*idle.entered, *([stopped_at] if stopped_at else [])]
        self.draft.remarks["boot"] = "the start-up code fills RAM that the call reads"
        for goal in goals:
            self.draft.keys["boot"] = goal
            with contextlib.suppress(UnfilledMemoryError):
                return self._settle(attempt)
        return attempt({})


def _reach(stretches: list[tuple[int, int]], start: int) -> int:
    inside = (overlap(range(*stretch), range(start, start + _ROOM)) for stretch in stretches)
    return max((each.stop - start for each in inside if each), default=0)
