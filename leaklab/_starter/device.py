"""What an image says, or lets one guess, of the chip that it was built for."""

from __future__ import annotations

import re

from leaklab._starter.draft import Table
from leaklab._support.files import MIB
from leaklab._target.cores import CORES, DEFAULT_CORE
from leaklab._target.fields import MOST_FLASH, MOST_RAM
from leaklab._target.firmware import Firmware
from leaklab._target.images import SRAM
from leaklab._target.startup import find_reset
from leaklab.errors import LeaklabError

#: From the Addenda to the ABI for the Arm Architecture.
_TAG_NAME, _TAG_ARCHITECTURE, _TAG_PROFILE, _TAG_FPU = 5, 6, 7, 10
_V8_1_MAINLINE, _FIRST_FPV5 = 21, 7
_STACK_TOPS = ("_estack", "__StackTop", "_stack_start", "_stack", "__initial_sp")
_LEAST_RAM, _LEAST_STACK = 128 * 1024, 16 * 1024
GUESSED_CORE = "a guess: the image does not say"
#: It runs whatever any other does.
RICHEST_CORE = max(CORES.values(), key=lambda core: len(core.features)).name


def guess_core(firmware: Firmware) -> tuple[str, str | None]:
    """The core, and a remark if it is not simply what the image says."""
    tags = firmware.elf.attributes if firmware.elf else {}
    name, architecture = str(tags.get(_TAG_NAME, "")), tags.get(_TAG_ARCHITECTURE)
    if architecture is None:
        # Arm's linker drops the attributes, but keeps the compiler's command line.
        said = re.search(rb"cpu=(cortex-m\d+(?:\+|plus)?)", firmware.comment().lower())
        named = said[1].decode().replace("plus", "+") if said else ""
        return (named, None) if named in CORES else (DEFAULT_CORE, GUESSED_CORE)
    fitting = [core for core in CORES.values() if architecture in core.architecture_tags]
    if not (fitting or architecture == _V8_1_MAINLINE) or tags.get(_TAG_PROFILE, ord("M")) != ord(
        "M"
    ):
        kinds = ", ".join(dict.fromkeys(core.architecture for core in CORES.values()))
        raise LeaklabError(
            f"{firmware.path} was built for {name or 'another core'}; the lab runs {kinds}"
        )
    fpu = tags.get(_TAG_FPU)
    needs_fpv5 = isinstance(fpu, int) and fpu >= _FIRST_FPV5
    if not fitting or (needs_fpv5 and "fp_v5" not in fitting[0].features):
        return RICHEST_CORE, "the nearest to the Cortex-M7 or M55 that it was built for"
    exact = (core for core in fitting if name.lower() in (core.name, core.cpu))
    return next(exact, fitting[0]).name, None


def guess_memory(firmware: Firmware) -> Table:
    stored = [(s.load_address, len(s.content)) for s in firmware.segments if s.content]
    code = [s.address for s in firmware.segments if s.content and not s.writable]
    start = min(code, default=0x0800_0000) & -MIB
    ends = [at + size - start for at, size in stored if 0 <= at + size - start < MOST_FLASH]
    reset = find_reset(firmware)
    tops = [symbol.value for name in _STACK_TOPS for symbol in firmware.named(name)]
    tops += [reset.sp] if reset else []
    tops += [s.span.stop + _LEAST_STACK for s in firmware.segments if s.writable]
    ram = max(
        [_LEAST_RAM, *(top - SRAM.start for top in tops if top - SRAM.start <= MOST_RAM // 2)]
    )
    return {
        # The lab needs a free word past the end.
        "flash": {"start": start, "size": max(ends, default=0) + 4 + MIB & -MIB},
        "ram": {"start": SRAM.start, "size": ram + 1023 & ~1023},
    }
