"""Flash and RAM, with what they hold when a trace starts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from leaklab._support.files import MIB
from leaklab._target.fields import MOST_FLASH, MOST_RAM
from leaklab._target.firmware import Firmware
from leaklab._target.manifest import Memory
from leaklab._target.spans import gaps, overlap, union, words
from leaklab.errors import LeaklabError


@dataclass
class Region:
    start: int
    writable: bool
    image: bytearray
    is_flash: bool = False
    """For a part of flash that is `writable` only so that each trace can have its own key there."""

    @property
    def end(self) -> int:
        return self.start + len(self.image)

    @property
    def span(self) -> range:
        return range(self.start, self.end)


def declared_spans(memory: Memory, firmware: Firmware) -> tuple[list[range], list[range]]:
    """RAM and flash, as the manifest and the image ask for them."""
    declared = [(memory.flash, False), (memory.ram, True)]
    declared += [(region, region.writable) for region in memory.regions]
    spans: dict[bool, list[range]] = {False: [], True: []}
    for extent, writable in declared:
        spans[writable].append(range(extent.start, extent.start + extent.size))
    for segment in firmware.segments:
        spans[segment.writable].append(words(segment.address, segment.size))
        spans[False].append(words(segment.load_address, len(segment.content)))
    ram = union(spans[True])
    return ram, [gap for span in union(spans[False]) for gap in gaps(span, ram)]


def map_memory(
    ram: list[range], flash: list[range], buffers: Iterable[range], firmware: Firmware
) -> list[Region]:
    """The image loaded. Where `buffers` lie in flash, that part is cut out to vary like RAM."""
    keys = union(overlap(words(b.start, len(b)), span) for b in buffers for span in flash)
    flash = [gap for span in flash for gap in gaps(span, keys)]
    for kind, parts, most in (("RAM", ram + keys, MOST_RAM), ("flash", flash, MOST_FLASH)):
        if sum(map(len, parts)) > most or any(part.stop >= 1 << 32 for part in parts):
            raise LeaklabError(
                f"the manifest and ELF ask for more {kind} than the limit of {most // MIB} "
                "MiB, or for memory at the very end of the address space"
            )
    regions = [Region(span.start, True, bytearray(len(span))) for span in ram]
    regions += [Region(span.start, False, bytearray(len(span))) for span in flash]
    regions += [Region(span.start, True, bytearray(len(span)), True) for span in keys]
    # Start-up code copies .data from its load address.
    for segment in firmware.segments:
        write(regions, segment.load_address, segment.content)
    for segment in firmware.segments:
        write(regions, segment.address, segment.content)
    return regions


def write(regions: Iterable[Region], address: int, content: bytes) -> None:
    for region in regions:
        if part := overlap(range(address, address + len(content)), region.span):
            bytes_there = content[part.start - address : part.stop - address]
            region.image[part.start - region.start : part.stop - region.start] = bytes_there
