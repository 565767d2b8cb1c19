"""One instruction as LLVM spells it, and the registers and flags that it reads and writes."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

REGISTERS = (*(f"r{number}" for number in range(13)), "sp", "lr", "pc")
#: Sets of registers and flags are masks. N and Z are always written together.
SP, LR, PC, NZ, CARRY, OVERFLOW, GE = (1 << bit for bit in range(13, 20))
NZCV = NZ | CARRY | OVERFLOW
LOW, GENERAL, EVERYTHING = 0xFF, 0x1FFF | LR, (1 << 20) - 1
_OPPOSITES = ("eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le")
INVERSE = {name: _OPPOSITES[index ^ 1] for index, name in enumerate(_OPPOSITES)}

REGISTER = re.compile(r"(?<![\w.$])(r1[0-2]|r\d|sp|lr|pc)(?![\w.$])")
_OPERAND = re.compile(r'(?:\[[^]]*\]|\{[^}]*\}|"[^"]*"|[^,])+')
#: With two operands, the first is a source too.
BINARY = re.compile(r"(ad[dc]|sub|sbc|rsb|and|or[rn]|eor|bic|ls[lr]|asr|ror|mul)s?")
_COMPUTING = re.compile(
    r"(mov|mvn|rrx)s?|movw|addw|subw|adr|[su]div|[su]xta?(b|h|b16)|rev(16|sh)?|rbit|clz|[su]bfx"
    r"|ml[as]|smul[btw][bt]|smla[btw][bt]|sm(u[as]|l[as])dx?|smm(ul|la|ls)r?|pkh(bt|tb)|sel"
    r"|[su](q|h|)(add8|add16|sub8|sub16|asx|sax)|q(add|sub)(8|16)?"
)
_SETTING_GE = re.compile(r"[su](add8|add16|sub8|sub16|asx|sax)")
_SINGLE = re.compile(r"ldr(s?[bh])?|str[bh]?")
_ARITHMETIC = ("adds", "adcs", "subs", "sbcs", "rsbs", "cmp", "cmn")

Kind = Literal["data", "load", "store", "branch", "other"]


def mask_of(*texts: str) -> int:
    """The registers that these operands name."""
    names = {name for text in texts for name in REGISTER.findall(text)}
    return sum(1 << REGISTERS.index(name) for name in names)


def names_in(mask: int) -> list[str]:
    return [name for bit, name in enumerate(REGISTERS) if mask >> bit & 1]


class Effects(NamedTuple):
    kind: Kind
    reads: int
    writes: int
    """All that it may change."""
    kills: int
    """What it is sure to overwrite."""
    results: int = 0
    """The registers that it loads or computes, without a base that it moves on."""


@dataclass(frozen=True)
class Instruction:
    name: str
    """Without its condition and suffix, but with the `s` that sets flags."""
    operands: tuple[str, ...] = ()
    suffix: str = ""
    """Such as `.w` or `.f32`."""
    condition: str = ""
    in_block: bool = False
    """Whether an `it` gives it that condition."""
    opens_block: bool = False
    number: int = -1
    """Names it across builds. What is inserted on its behalf has the same."""
    location: str = ""
    """File number, line and column, as `.loc` takes them."""
    is_pinned: bool = False
    """Nothing may come before it: it is only a number, or in a run that computes with the PC."""
    note: tuple[str, str] | None = None
    """What was done here and why, if it is not the original."""

    def __str__(self) -> str:
        return f"{self.name}{self.condition}{self.suffix}\t{', '.join(self.operands)}".rstrip()

    @functools.cached_property
    def effects(self) -> Effects:
        own = _effects(self.name, self.operands)
        return own._replace(reads=own.reads | NZCV, kills=0) if self.condition else own

    @property
    def is_single_transfer(self) -> bool:
        return bool(_SINGLE.fullmatch(self.name))

    def beside(self, text: str, *, is_conditional: bool = False) -> Instruction:
        """Another instruction for the same place in the source, if asked under its condition."""
        made = replace(parse(text), number=self.number, location=self.location)
        if is_conditional and self.in_block:
            return replace(made, condition=self.condition, in_block=True)
        return made


def parse(text: str, is_in_block: bool = False) -> Instruction:
    mnemonic, rest = [*text.split(None, 1), ""][:2]
    operands = tuple(each.strip() for each in _OPERAND.findall(rest))
    if mnemonic.startswith("."):
        return Instruction(mnemonic, operands)
    name, dot, suffix = mnemonic.partition(".")
    has_condition = name[-2:] in INVERSE and (is_in_block or name[:-2] == "b")
    name, condition = (name[:-2], name[-2:]) if has_condition else (name, "")
    return Instruction(name, operands, dot + suffix, condition, is_in_block and has_condition)


def written_by(instructions: Iterable[Instruction]) -> int:
    return functools.reduce(int.__or__, (each.effects.writes for each in instructions), 0)


@functools.cache
def _effects(name: str, operands: tuple[str, ...]) -> Effects:
    named = mask_of(*operands)
    if name in ("b", "bl", "bx", "blx", "cbz", "cbnz", "tbb", "tbh"):
        link = LR * (name in ("bl", "blx"))
        return Effects("branch", named, PC | link, link)
    if effects := _transfer(name, operands) or _computation(name, operands):
        return effects._replace(kind="branch") if effects.writes & PC else effects
    # What is not understood is never moved, and may use all that it could.
    is_opaque = name.startswith(".") or name in ("svc", "bkpt", "udf")
    reads = EVERYTHING if is_opaque else named | NZCV | GE | SP
    return Effects("other", reads, reads & ~PC, 0)


def _transfer(name: str, operands: tuple[str, ...]) -> Effects | None:
    if name in ("push", "pop"):
        data, address, moved = mask_of(*operands), SP, SP
    elif name in ("ldm", "ldmdb", "stm", "stmdb"):
        data, address = mask_of(operands[1]), mask_of(operands[0])
        moved = address * operands[0].endswith("!")
    elif name in ("ldrd", "strd") or _SINGLE.fullmatch(name):
        count = 1 + name.endswith("d")
        data, (place, *after) = mask_of(*operands[:count]), operands[count:]
        address = mask_of(place)
        moved = address * bool(after or place.endswith("!"))
    else:
        return None
    if name.startswith(("ld", "pop")):
        return Effects("load", address, data | moved, data, data)
    return Effects("store", address | data, moved, 0)


def _computation(name: str, operands: tuple[str, ...]) -> Effects | None:
    is_from_fpu = name == "vmov" and len(operands) == 2 and operands[0] in REGISTERS
    if name in ("cmp", "cmn", "tst", "teq"):
        count, is_updating = 0, False
    elif BINARY.fullmatch(name):
        count, is_updating = 1, len(operands) == 2
    elif _COMPUTING.fullmatch(name) or is_from_fpu or name in ("movt", "bfi", "bfc"):
        count, is_updating = 1, name in ("movt", "bfi", "bfc")
    elif name in ("umull", "smull", "umlal", "smlal", "umaal"):
        count, is_updating = 2, not name.endswith("ull")
    else:
        return None
    results, reads = mask_of(*operands[:count]), mask_of(*operands[count * (not is_updating) :])
    if name.startswith(("adc", "sbc", "rrx")) or operands[-1] == "rrx":
        reads |= CARRY
    writes = kills = results | GE * bool(_SETTING_GE.fullmatch(name))
    if name in _ARITHMETIC:
        writes = kills = results | NZCV
    elif not count or (name.endswith("s") and not name.endswith("mls")):
        writes, kills = results | NZ | CARRY, results | NZ
    return Effects("data", reads | GE * (name == "sel"), writes, kills, results)
