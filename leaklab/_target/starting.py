"""Runs what comes before any trace, once, and keeps the memory that it leaves."""

from __future__ import annotations

import json
import random
from collections.abc import Iterable
from typing import Any

from leaklab import _native
from leaklab._target import startup
from leaklab._target.faults import describe_fault
from leaklab._target.firmware import Firmware
from leaklab._target.images import SYSTEM
from leaklab._target.layout import Layout
from leaklab._target.manifest import Manifest
from leaklab._target.spans import gaps, overlap
from leaklab.errors import LeaklabError

_SP = 13


class UnfilledMemoryError(LeaklabError):
    """The call reads RAM whose first content the image does not show."""


def lay_out(manifest: Manifest, firmware: Firmware, *, apart: bool = False) -> Layout:
    """Ready for traces. If start-up code faults, that fault is the cause of the error."""
    layout = Layout(manifest, firmware, apart=apart)
    layout.may_be_unfilled = manifest.startup and bool(firmware.unfilled)
    if manifest.boot is not None:
        _boot(layout, manifest.boot)
    elif manifest.startup:
        if routine := startup.data_initialiser(firmware):
            _keep(layout, _try(layout, [{"address": routine.address}], routine.until))
        _construct(layout)
        layout.may_be_unfilled &= not routine
    if manifest.stop is not None:
        layout.stop_at(firmware.code_address(manifest.stop, "stop"))
    if layout.may_be_unfilled:
        size = sum(len(piece) for pieces in layout.extents.values() for piece in pieces)
        refuse_unfilled(layout, random.Random(0).randbytes(size))
    return layout


def try_call(layout: Layout, given: bytes) -> _native.Trial:
    """Watch one trace, whose input is `given`."""
    return _watch(layout, {}, given)


def try_boot(layout: Layout, reset: startup.Reset, until: int | None) -> _native.Trial:
    registers = [*[0] * _SP, reset.sp, layout.return_address | 1]
    return _try(layout, [{"address": reset.handler, "resumed": registers}], until)


def refuse_unfilled(layout: Layout, given: bytes) -> None:
    trial = try_call(layout, given)
    # Far down the lab's stack lie the variables of an image that does not show them.
    known = [_frames(layout), *layout.own]
    known += [s.span for s in layout.firmware.segments if s.is_whole]
    unknown = [gap for span in layout.firmware.unfilled for gap in gaps(span, known)]
    if (address := _first_within(trial.read_first, unknown)) is not None:
        raise UnfilledMemoryError(
            f"the call reads RAM at {address:#010x}, which start-up code may fill, and the image "
            'does not show with what; run that code with `boot = "main"` (or a later point), or '
            "with `setup`. If zeros are right, say `startup = false`"
        )


def _watch(
    layout: Layout, changes: dict[str, Any], given: bytes, until: int | None = None
) -> _native.Trial:
    spec = layout.spec(seed=0, masks=True, window=None, outputs=False) | changes
    spec["window"] = None if until is None else {"start": until, "end": None, "nth": None}
    return _native.trial(json.dumps(spec), [bytes(r.image) for r in layout.regions], given, until)


def _try(layout: Layout, calls: list[dict[str, Any]], until: int | None = None) -> _native.Trial:
    changes = {"calls": calls, "further_calls": 0, "inputs": [], "serial": {}}
    return _watch(layout, changes, b"", until)


def _boot(layout: Layout, goal: int | str) -> None:
    assert layout.reset
    until = layout.firmware.code_address(goal, "boot")
    trial = try_boot(layout, layout.reset, until)
    if fault := trial.fault:
        raise LeaklabError(f"booting failed {describe_fault(fault, layout.firmware)}") from fault
    if not trial.arrived:
        raise LeaklabError(f"booting ended, or waited for input, before it came to {goal!r}")
    if name := _secret_read(layout, trial):
        raise LeaklabError(
            f"booting reads the secret {name!r}, but runs only once; `boot` to an earlier point, "
            "and list what reads it under `setup`"
        )
    _keep_memory(layout, trial)
    layout.own += [range(*stretch) for stretch in trial.written]
    layout.settings = [setting for setting in trial.settings if setting[0] in SYSTEM]
    frames = range(trial.registers[_SP], layout.reset.sp)
    layout.stack = max([*gaps(layout.stack, [frames]), layout.spare_stack], key=len)
    call = layout.calls[len(layout.manifest.setup)]
    if call["address"] == until and not (call["args"] or call["floats"]):
        call["resumed"] = trial.registers


def _construct(layout: Layout) -> None:
    listed = {call["address"] for call in layout.calls}
    calls = [{"address": at} for at in startup.constructors(layout.firmware) if at not in listed]
    if not calls or any(
        s.code_address in listed for s in layout.firmware.named("__libc_init_array")
    ):
        return
    trial = _try(layout, calls)
    if _secret_read(layout, trial):
        layout.calls[:0] = calls
    else:
        _keep(layout, trial)


def _keep(layout: Layout, trial: _native.Trial) -> None:
    if fault := trial.fault:
        raise LeaklabError(
            f"the start-up code failed {describe_fault(fault, layout.firmware)}. If the call does "
            "not need it, say `startup = false`"
        ) from fault
    _keep_memory(layout, trial)
    # Its frames would show in the samples of the first stores to the stack.
    for stretch in trial.written:
        used = overlap(range(*stretch), _frames(layout))
        layout.write(used.start, bytes(len(used)))


def _frames(layout: Layout) -> range:
    """The half of the stack that calls use first. A heap grows from the other end."""
    return layout.stack[len(layout.stack) // 2 :]


def _keep_memory(layout: Layout, trial: _native.Trial) -> None:
    ram = (region for region in layout.regions if region.writable)
    for region, image in zip(ram, trial.ram, strict=True):
        region.image[:] = image


def _secret_read(layout: Layout, trial: _native.Trial) -> str | None:
    for name, buffer in layout.manifest.buffers.items():
        is_secret = "secret" in (buffer.role, *(part.role for part in buffer.ranges))
        if is_secret and _first_within(trial.read, layout.extents[name]) is not None:
            return name
    return None


def _first_within(stretches: Iterable[tuple[int, int]], spans: Iterable[range]) -> int | None:
    used = [range(*stretch) for stretch in stretches]
    shared = (overlap(each, span) for span in spans for each in used)
    return next((both.start for both in shared if both), None)
