"""A placement with room around each buffer, in which an overrun touches nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from leaklab._target.firmware import Firmware
from leaklab._target.manifest import Memory
from leaklab._target.placement import Block
from leaklab._target.spans import gaps

_MARGIN, _MOST_MARGIN, _PAGE = 256, 1 << 16, 1 << 12


class Surroundings(NamedTuple):
    span: range
    around: range
    """It holds `span`, and nothing else lies in it."""
    is_global: bool = False


def set_apart(
    sizes: Mapping[str, int], memory: Memory, mapped: Iterable[range]
) -> tuple[range, dict[str, Surroundings]]:
    """New RAM past the device's own, and the place of each block in it."""
    # Each side has room for a buffer that is thrice as long as declared.
    margins = {n: min(_MARGIN + 2 * size, _MOST_MARGIN) + 7 & ~7 for n, size in sizes.items()}
    widths = {name: (size + 7 & ~7) + 2 * margins[name] for name, size in sizes.items()}
    taken = [*mapped, *(range(each.start, each.start + each.size) for each in memory.peripherals)]
    taken += [range(e.start, e.start + _PAGE) for e in (*memory.accelerators, memory.rng) if e]
    free = [*gaps(range(memory.ram.start, 1 << 32), taken), *gaps(range(memory.ram.start), taken)]
    total = sum(widths.values())
    first = start = next(gap for gap in free if len(gap) >= total + 2 * _PAGE).start + _PAGE & ~7
    placed = {}
    for name, size in sizes.items():
        own = start + margins[name]
        placed[name] = Surroundings(
            range(own, own + size), range(start, start := start + widths[name])
        )
    return range(first, start), placed


def around_globals(
    blocks: Mapping[str, Block], pinned: Mapping[str, range], firmware: Firmware
) -> dict[str, Surroundings]:
    """Each block that has a place of its own, in the global that it is the start of."""
    found = {}
    for name, span in pinned.items():
        size = max(firmware.symbol(blocks[name].symbol or 0, "symbol").size, len(span))
        found[name] = Surroundings(span, range(span.start, span.start + size), is_global=True)
    return found
