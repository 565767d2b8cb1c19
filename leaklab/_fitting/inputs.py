"""The inputs with which a file's traces were made, as the emulator takes them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from leaklab._inputs.population import FRESH, Batch, Numbers, Values
from leaklab._simulation.bench import population_of
from leaklab._simulation.setup import Setup
from leaklab._tracefiles.tracefile import TraceFile
from leaklab.errors import LeaklabError


def as_recorded(setup: Setup, source: TraceFile, window: str | None) -> Setup:
    """Shares and a stub's random bytes are not stored, but a simulation's seed gives them again."""
    made = source.provenance
    if not made:
        return setup
    if made.get("elf_sha256") != setup.target.firmware.digest:
        source.notes.append("Warning: the traces were simulated from another ELF than this one.")
    seed, recorded = made.get("seed"), made.get("window")
    return replace(
        setup,
        seed=seed if isinstance(seed, int) and 0 <= seed < 1 << 64 else setup.seed,
        masks=made.get("masks") != "off",
        window=window or (recorded if isinstance(recorded, str) else setup.window),
    )


def origin_of(setup: Setup, source: TraceFile) -> dict[str, Any]:
    """Call it after reading, so that it has the file's warnings."""
    about = {"window": setup.window, "file": str(source.path), "notes": source.to_json()["notes"]}
    return setup.target.to_json() | about


def batch_of(
    setup: Setup, source: TraceFile, rows: Numbers, stored: Values, draws_masks: bool = False
) -> Batch:
    """What the firmware saw in these rows. `draws_masks` makes up masks that are not stored."""
    first = source.provenance.get("first")
    first = first if isinstance(first, int) and 0 <= first <= (1 << 32) - source.traces else 0
    rows = rows if source.numbers is None else source.numbers[rows].astype(np.uint32)
    numbers, population = rows + np.uint32(first), population_of(setup)
    has_masks = draws_masks or not setup.masks or bool(source.provenance)
    buffers = setup.target.manifest.buffers
    values, shared = population.values(numbers, FRESH), {}
    for name, buffer in buffers.items():
        is_set = name in setup.inputs
        if buffer.role == "output" or (
            draws_masks and buffer.role == "random" and name not in stored
        ):
            continue
        if not is_set and name not in stored and buffer.fixed and not source.provenance:
            values[name], is_set = np.tile(population.pinned[name], (len(numbers), 1)), True
        size = buffer.size if is_set else source.require(name).width
        if buffer.shares > 1 and size == buffer.size * buffer.shares:
            shared[name] = stored[name]
        elif size != buffer.size or (buffer.shares > 1 and not has_masks):
            what = f"its {buffer.shares} shares, " * (buffer.shares > 1)
            raise LeaklabError(
                f"the field {name!r} of {source.path} must hold {what}"
                f"{buffer.size * buffer.shares} bytes, not {size}"
            )
        elif not is_set:
            values[name] = stored[name]
    _, packed = population.pack(numbers, values)
    ends = np.cumsum([buffer.size * buffer.shares for buffer in buffers.values()])
    for name, piece in zip(buffers, np.split(packed, ends, axis=1), strict=False):
        piece[...] = shared.get(name, piece)
    return numbers, packed
