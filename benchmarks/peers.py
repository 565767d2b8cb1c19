"""The same ELF and inputs on Rainbow and on untraced Unicorn."""

from __future__ import annotations

import importlib
import os
import time
from typing import Any

import numpy as np

from leaklab import Target
from leaklab._inputs.population import FRESH, Population


def _load(machine: Any, target: Target) -> tuple[int, int]:
    """Lay one trace out in a Unicorn machine as the lab would; gives the entry and the exit."""
    from unicorn import arm_const

    layout = target.layout
    spec = layout.spec(seed=0, masks=True, window=None, outputs=False)
    for region in layout.regions:
        machine.mem_write(region.start, bytes(region.image))
    _, rows = Population(target.manifest, seed=0, masks=True).batch(np.zeros(1, np.uint32), FRESH)
    content = rows[0].tobytes()
    for extent in spec["inputs"]:
        machine.mem_write(extent["start"], content[: extent["size"]])
        content = content[extent["size"] :]
    (call,) = spec["calls"]
    stacked = np.array(call["args"][4:], "<u4").tobytes()
    stack = spec["stack"]["start"] + spec["stack"]["size"] - len(stacked) & ~7
    machine.mem_write(stack, stacked)
    for index, value in enumerate(call["args"][:4]):
        machine.reg_write(arm_const.UC_ARM_REG_R0 + index, value)
    machine.reg_write(arm_const.UC_ARM_REG_SP, stack)
    machine.reg_write(arm_const.UC_ARM_REG_LR, spec["return_address"] | 1)
    return call["address"] | 1, spec["return_address"]


def rainbow_trace(target: Target, **config: Any) -> tuple[list[dict[str, Any]], float]:
    """One whole call under Rainbow's `TraceConfig(**config)`: its events and its CPU seconds."""
    from rainbow import TraceConfig
    from rainbow.generics import rainbow_cortexm

    # Rainbow reads a register that Unicorn would warn of each time.
    os.environ["UC_IGNORE_REG_BREAK"] = "1"
    device = rainbow_cortexm(trace_config=TraceConfig(**config))
    for region in target.layout.regions:
        device.map_space(region.start, region.end - 1)
    device.setup()
    entry, end = _load(device.emu, target)
    started = time.process_time()
    device.start(entry, end)
    seconds = time.process_time() - started
    if device["pc"] != end:
        raise RuntimeError(f"Rainbow stopped at {device['pc']:#x}, before the call returned")
    return device.trace, seconds


def unicorn_seconds(target: Target, calls: int) -> float:
    """The CPU seconds of one call with no hook at all, once its code has been translated."""
    from unicorn import arm_const

    # Its own annotations are incomplete.
    unicorn: Any = importlib.import_module("unicorn")
    machine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
    machine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
    for region in target.layout.regions:
        machine.mem_map(region.start, len(region.image) + 1023 & ~1023)
    seconds = []
    for _ in range(calls + 1):
        entry, end = _load(machine, target)
        started = time.process_time()
        machine.emu_start(entry, end)
        seconds.append(time.process_time() - started)
    return sum(seconds[1:]) / calls
