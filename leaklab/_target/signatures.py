"""What an ELF's debug data says of its functions, and where the AAPCS then puts each argument."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from leaklab._target.firmware import Firmware, Symbol

_CORE_REGISTERS, _FLOAT_REGISTERS = 4, 16
_TAG_VFP_ARGS, _HARD_FLOAT_FLAG = 28, 0x400


@dataclass(frozen=True)
class Type:
    kind: str
    """`void`, `unsigned`, `signed`, `float`, `pointer` or `aggregate`."""
    size: int = 4
    alignment: int = 4
    is_const: bool = False
    by_reference: bool = False
    pointee: Type | None = None
    scalars: tuple[Member, ...] = ()
    """An aggregate's first numbers and pointers."""

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def float_size(self) -> int:
        """Of its numbers, if it is one to four floating-point numbers of a kind; else 0."""
        parts = self.scalars or (Member("", 0, self),)
        sizes = {part.type.size if part.type.kind == "float" else 0 for part in parts}
        size = sizes.pop()
        count = len({part.offset for part in parts})
        return size if not sizes and count <= 4 and count * size == self.size else 0


class Member(NamedTuple):
    name: str
    offset: int
    type: Type


@dataclass(frozen=True)
class Signature:
    parameters: tuple[Member, ...]
    result: Type
    is_variadic: bool = False
    is_rust: bool = False
    """Whether it follows Rust's own convention, not C's."""
    is_altered: bool = False
    """The compiler says that it changed how the function is called."""


class Placed(NamedTuple):
    name: str
    type: Type
    is_float: bool
    first: int
    """Its first word: among s0 to s15, or among r0 to r3 and then the stack."""


def is_hard_float(firmware: Firmware) -> bool:
    elf = firmware.elf
    return bool(elf and (elf.attributes.get(_TAG_VFP_ARGS) == 1 or elf.flags & _HARD_FLOAT_FLAG))


def read_signatures(firmware: Firmware, symbols: Iterable[Symbol]) -> dict[int, Signature]:
    """By address, for those that are described. A declaration serves where there is no body."""
    names = {symbol.name: symbol.code_address for symbol in symbols}
    if not firmware.elf or not names:
        return {}
    found = json.loads(firmware.elf.signatures([*names.values()], [*names]))
    signatures = {}
    for fields in sorted(found, key=lambda fields: fields["address"] is not None):
        name, address = fields.pop("name"), fields.pop("address")
        parameters = tuple(map(_member, fields["parameters"]))
        fields |= {"parameters": parameters, "result": _type(fields["result"])}
        signatures[names[name] if address is None else address] = Signature(**fields)
    return signatures


def _member(fields: dict[str, Any]) -> Member:
    return Member(fields["name"], fields["offset"], _type(fields["type"]))


def _type(fields: dict[str, Any]) -> Type:
    pointee = fields["pointee"] and _type(fields["pointee"])
    return replace(Type(**fields), pointee=pointee, scalars=tuple(map(_member, fields["scalars"])))


def pointer_to(pointee: Type) -> Type:
    return Type("pointer", pointee=pointee)


def result_place(signature: Signature, hard_float: bool) -> str:
    """`none`, `core` for r0 and r1, `float` for s0 onwards, or `memory` behind a hidden pointer."""
    result = signature.result
    if result.kind == "void" or not result.size:
        return "none"
    if result.by_reference:
        return "memory"
    is_pair = signature.is_rust and _is_scalars(result)
    if hard_float and not signature.is_variadic and result.float_size:
        return "float" if is_pair or not (signature.is_rust and result.scalars) else "memory"
    is_small = result.size <= 4 or (is_pair and result.size <= 8)
    return "core" if result.kind != "aggregate" or is_small else "memory"


def place_arguments(signature: Signature, hard_float: bool) -> list[Placed]:
    """In the order of the parameters, after the hidden pointer to the result if there is one."""
    allocator = _Allocator(hard_float and not signature.is_variadic)
    passed = [part for each in signature.parameters for part in _as_passed(each, signature.is_rust)]
    if result_place(signature, hard_float) == "memory":
        passed.insert(0, Member("result", 0, pointer_to(signature.result)))
    return [Placed(name, kind, *allocator.take(kind)) for name, _, kind in passed if kind.size]


def _is_scalars(kind: Type) -> bool:
    """Rust passes a structure of one or two numbers or pointers, such as a slice, as just those."""
    return 0 < len(kind.scalars) <= 2 and all(member.name for member in kind.scalars)


def _as_passed(parameter: Member, is_rust: bool) -> Iterator[Member]:
    name, _, kind = parameter
    if is_rust and _is_scalars(kind):
        for member in sorted(kind.scalars, key=lambda member: member.offset):
            is_whole = len(kind.scalars) == 1 or member.name == "data_ptr"
            yield Member(name if is_whole else f"{name}_{member.name}", 0, member.type)
    elif kind.by_reference or (is_rust and kind.kind == "aggregate" and kind.size > 4):
        yield Member(name, 0, pointer_to(replace(kind, is_const=True)))
    else:
        yield parameter


@dataclass
class _Allocator:
    """Stage C of the standard's rules for passing parameters."""

    uses_floats: bool
    next_core: int = 0
    next_stacked: int = 0
    free_floats: set[int] = field(default_factory=lambda: set(range(_FLOAT_REGISTERS)))

    def take(self, kind: Type) -> tuple[bool, int]:
        words, is_aligned = -(-kind.size // 4), kind.alignment >= 8
        if self.uses_floats and kind.float_size:
            for first in range(0, _FLOAT_REGISTERS, max(kind.float_size // 4, 1)):
                if self.free_floats >= (wanted := set(range(first, first + words))):
                    self.free_floats -= wanted
                    return True, first
            self.free_floats.clear()
        else:
            first = self.next_core + (is_aligned and self.next_core % 2)
            self.next_core = min(first + words, _CORE_REGISTERS)
            # An argument is split between registers and the stack only while the stack is empty.
            may_split = first < _CORE_REGISTERS and not self.next_stacked
            if first + words <= _CORE_REGISTERS or may_split:
                self.next_stacked += first + words - self.next_core
                return False, first
        first = self.next_stacked + (is_aligned and self.next_stacked % 2)
        self.next_stacked = first + words
        return False, _CORE_REGISTERS + first
