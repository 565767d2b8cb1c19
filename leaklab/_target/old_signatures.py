"""What an ELF's build attributes and DWARF say about its core and its functions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from leaklab.errors import LeaklabError

#: Tag_CPU_arch, from the Addenda to the ABI for the Arm Architecture.
_CORES = {10: "cortex-m3", 11: "cortex-m0", 12: "cortex-m0", 13: "cortex-m4"}
_TRANSPARENT = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type")
_DEEPEST_TYPE = 32
_MOST_CHILDREN = 256


@dataclass(frozen=True)
class Parameter:
    name: str
    is_pointer: bool
    is_read_only: bool = False
    size: int | None = None
    """Of the value, or of what it points to."""
    is_whole: bool = False
    """Whether that is an array or structure, rather than perhaps the first of many elements."""


def read_core(path: Path) -> str | None:
    with path.open("rb") as stream:
        try:
            section: Any = ELFFile(stream).get_section_by_name(".ARM.attributes")
            # Arm's own attributes come first. Past them, a damaged length makes pyelftools loop.
            part = next(next(section.iter_subsections()).iter_subsubsections())
            tags = {each.tag: each.value for each in part.iter_attributes()}
        except Exception:  # Absent or damaged attributes leave the core a guess.
            return None
    core = _CORES.get(tags.get("TAG_CPU_ARCH", 13))
    if core is None or tags.get("TAG_CPU_ARCH_PROFILE", ord("M")) != ord("M"):
        name = tags.get("TAG_CPU_NAME", "another core")
        raise LeaklabError(
            f"{path} was built for {name}; the lab runs ARMv6-M, ARMv7-M and ARMv7E-M"
        )
    is_plus = str(tags.get("TAG_CPU_NAME")).lower() in ("cortex-m0plus", "cortex-m0+")
    return "cortex-m0+" if is_plus else core if "TAG_CPU_ARCH" in tags else None


def read_signatures(path: Path) -> dict[int, list[Parameter]]:
    """Each described function's parameters, by its address."""
    signatures = {}
    with path.open("rb") as stream:
        try:
            for unit in ELFFile(stream).get_dwarf_info(follow_links=False).iter_CUs():
                for entry in unit.iter_DIEs():
                    if entry.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in entry.attributes:
                        children = _children(origin(entry))
                        parameters = [c for c in children if c.tag == "DW_TAG_formal_parameter"]
                        address = entry.attributes["DW_AT_low_pc"].value & ~1
                        signatures[address] = [
                            _parameter(origin(c), i) for i, c in enumerate(parameters)
                        ]
        except Exception:  # Debug data is a help, and pyelftools fails in many ways on damage.
            return signatures
    return signatures


def _children(entry: Any) -> Iterator[Any]:
    """Bounded, because damaged links between siblings may form a circle."""
    return itertools.islice(entry.iter_children(), _MOST_CHILDREN)


def _follow(entry: Any, attribute: str) -> Any:
    return (
        entry.get_DIE_from_attribute(attribute) if entry and attribute in entry.attributes else None
    )


def origin(entry: Any) -> Any:
    return _follow(entry, "DW_AT_abstract_origin") or entry


def _value(entry: Any, attribute: str) -> Any:
    return entry.attributes[attribute].value if entry and attribute in entry.attributes else None


def _type_of(entry: Any) -> tuple[Any, bool]:
    """Past typedefs and qualifiers, and whether one of them was `const`."""
    kind, is_const = _follow(entry, "DW_AT_type"), False
    for _ in range(_DEEPEST_TYPE):
        if not kind or kind.tag.removeprefix("DW_TAG_") not in _TRANSPARENT:
            break
        is_const |= kind.tag == "DW_TAG_const_type"
        kind = _follow(kind, "DW_AT_type")
    return kind, is_const


def _size(kind: Any) -> int | None:
    if not kind or kind.tag != "DW_TAG_array_type":
        return 4 if kind and kind.tag in _POINTERS else _value(kind, "DW_AT_byte_size")
    size = _size(_type_of(kind)[0]) or 0
    for dimension in _children(kind):
        last = _value(dimension, "DW_AT_upper_bound")
        size *= _value(dimension, "DW_AT_count") or (last + 1 if isinstance(last, int) else 0)
    return size or None


def _parameter(entry: Any, index: int) -> Parameter:
    name = (_value(entry, "DW_AT_name") or b"").decode("utf-8", "replace") or f"arg{index}"
    kind, _ = _type_of(entry)
    if not kind or kind.tag not in _POINTERS:
        return Parameter(name, is_pointer=False, size=_size(kind))
    pointee, is_const = _type_of(kind)
    # Rust marks what may be written, in the pointer type's name.
    spelling = _value(kind, "DW_AT_name")
    is_const |= bool(spelling) and b"mut " not in spelling
    is_whole = bool(pointee) and pointee.tag in ("DW_TAG_array_type", "DW_TAG_structure_type")
    return Parameter(name, True, is_const, _size(pointee), is_whole)
