"""What goes where in memory, from any linker's ELF, an Intel HEX file or a raw binary."""

from __future__ import annotations

from typing import NamedTuple

from leaklab import _native

#: The build gives an address in this section to each symbol that nothing defines.
MISSING_SECTION = ".leaklab.missing"
#: From the architecture's memory map.
SRAM = range(0x2000_0000, 0x4000_0000)
PERIPHERALS = range(0x4000_0000, 0x6000_0000)
SYSTEM = range(0xE000_0000, 1 << 32)

_PF_W = 2
_SHF_WRITE, _SHF_ALLOC, _SHF_EXECINSTR = 1, 2, 4
_PROGBITS, _NOBITS = 1, 8
#: SHT_PREINIT_ARRAY and SHT_INIT_ARRAY, in the order in which they run.
CONSTRUCTOR_TABLES = (16, 14)


class Segment(NamedTuple):
    address: int
    load_address: int
    size: int
    writable: bool
    content: bytes

    @property
    def span(self) -> range:
        return range(self.address, self.address + self.size)

    @property
    def is_whole(self) -> bool:
        """Whether `content` fills it, but for padding."""
        return bool(self.content) and self.size < len(self.content) + 8


class Section(NamedTuple):
    name: str
    kind: int
    flags: int
    address: int
    offset: int
    size: int

    @property
    def span(self) -> range:
        return range(self.address, self.address + self.size)

    @property
    def holds_variables(self) -> bool:
        is_data = self.flags & (_SHF_WRITE | _SHF_EXECINSTR) == _SHF_WRITE
        return (is_data and self.kind in (_PROGBITS, _NOBITS)) or self.name == ".data"


class Image(NamedTuple):
    segments: list[Segment]
    unfilled: list[range]
    """Where start-up code may put data that the file does not show."""


def is_unlinked(content: bytes) -> bool:
    """Whether it is an archive, or an ELF of the type ET_REL."""
    is_object = content.startswith(b"\x7fELF") and content[16:18] == b"\1\0"
    return is_object or content.startswith(b"!<arch>\n")


def sections_of(elf: _native.Elf) -> list[Section]:
    return [Section(name, *fields) for name, fields in elf.sections]


def read_elf(elf: _native.Elf, content: bytes) -> Image:
    allocated = [s for s in sections_of(elf) if s.flags & _SHF_ALLOC and s.size]
    missing = {s.address for s in allocated if s.name == MISSING_SECTION}
    sections = [s for s in allocated if s.name != MISSING_SECTION]
    segments, unfilled = [], [] if sections else [SRAM]
    for address, load_address, size, flags, offset, stored in elf.segments:
        if not size or address in missing:
            continue
        held = [s for s in sections if s.kind != _NOBITS and 0 <= s.offset - offset < stored]
        if any(s.address - address != s.offset - offset for s in held):
            # Arm's linker has one segment for each place that it loads from, and says only in
            # the section headers where the parts go.
            segments += [_from_section(s, load_address - offset, content, sections) for s in held]
            unfilled += [s.span for s in segments[-len(held) :] if not s.is_whole]
            continue
        # A table of constructors makes the segment of flash that holds it writable.
        is_flash = sections and address == load_address and address not in SRAM
        is_flash = is_flash and not _holds_variables(address, size, sections)
        writable = bool(flags & _PF_W) and not is_flash
        segments.append(
            Segment(address, load_address, size, writable, content[offset : offset + stored])
        )
    loaded = [segment.span for segment in segments]
    has_data = any(segment.writable and segment.content for segment in segments)
    for section in (s for s in sections if s.kind == _NOBITS and s.flags & _SHF_WRITE):
        address = section.address
        is_outside = not any(address in span for span in (*loaded, PERIPHERALS, SYSTEM))
        if is_outside:
            segments.append(Segment(address, address, section.size, True, b""))
        # IAR's linker keeps no data but in its start-up code's own packed tables.
        if section.name == ".data" or (is_outside and not has_data and section.name != ".bss"):
            unfilled.append(section.span)
    return Image(segments, unfilled)


def _holds_variables(address: int, size: int, sections: list[Section]) -> bool:
    return any(s.holds_variables and 0 <= s.address - address < size for s in sections)


def _from_section(section: Section, shift: int, content: bytes, every: list[Section]) -> Segment:
    """`shift` leads from its offset in the file to its load address."""
    # Compressed data is shorter than its place, which ends where the zeroed part begins.
    ends = [s.address for s in every if s.name == section.name and s.address > section.address]
    return Segment(
        section.address,
        section.offset + shift,
        max(min(ends, default=0) - section.address, section.size),
        bool(section.flags & _SHF_WRITE) and section.address != section.offset + shift,
        content[section.offset : section.offset + section.size],
    )


def read_hex(text: str) -> Image:
    """Raises ValueError with what is wrong."""
    import bincopy

    records = bincopy.BinFile()
    try:
        records.add_ihex(text)
    except (bincopy.Error, ValueError, IndexError) as error:
        raise ValueError(f"is a damaged Intel HEX file: {error}") from error
    # Option bytes and fuses lie among the registers.
    parts = [(part.address, bytes(part.data)) for part in records.segments]
    return read_raw([part for part in parts if part[0] not in PERIPHERALS])


def read_raw(parts: list[tuple[int, bytes]]) -> Image:
    if not any(content for _, content in parts):
        raise ValueError("is empty")
    segments = [Segment(at, at, len(part), at in SRAM, part) for at, part in parts]
    return Image(segments, [range(1 << 32)])
