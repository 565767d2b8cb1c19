"""Other ways to write an instruction, or a few, that compute the same."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

from leaklab._hardening.assembly.instructions import (
    BINARY,
    GE,
    GENERAL,
    LOW,
    NZCV,
    PC,
    REGISTER,
    REGISTERS,
    SP,
    Instruction,
    mask_of,
    names_in,
)
from leaklab._hardening.program import Program, Rewrite

_COMMUTATIVE = re.compile(r"(add|adc|and|orr|eor|mul)s?")
_HAS_WIDE_FORM = re.compile(r"(mov|mvn)s?|[su]xt[bh]|rev(16|sh)?|cmp|tst")
_PLACE = re.compile(r"\[(\w+)(?:, #(-?\d+))?\](!?)")
_FURTHEST_MOVE, _LONGEST_VALUE = 6, 24


def _noted(made: Instruction, action: str, why: str) -> Instruction:
    return replace(made, note=(action, why))


def _is_plain(own: Instruction) -> bool:
    """Whether it is understood, and leaves SP and PC alone."""
    kind, reads, writes, *_ = own.effects
    is_known = kind in ("data", "load", "store") and own.name != "adr"
    return is_known and not own.is_pinned and not writes & SP and not reads & PC


def widened(own: Instruction) -> Instruction | None:
    """In 32 bits, with every operand spelled out, so that it can name any register."""
    name, operands = own.name, own.operands
    if (
        not _is_plain(own)
        or name == "muls"
        or (own.effects.kind == "data" and own.effects.reads & SP)
    ):
        return None
    if BINARY.fullmatch(name) and len(operands) == 2:
        operands = operands[0], *operands
    is_offset = own.is_single_transfer and len(operands) == 2 and not re.search("#-|!", operands[1])
    has_two_forms = BINARY.fullmatch(name) and not name.startswith(("mul", "orn"))
    if has_two_forms or is_offset or _HAS_WIDE_FORM.fullmatch(name):
        return replace(own, operands=operands, suffix=".w")
    return own


def widen(program: Program, number: int, why: str) -> Rewrite | None:
    """A 32-bit encoding does not read its destination, and uses other ports."""
    own = program.instructions[number]
    made = widened(own) if program.is_wide else None
    return {number: [_noted(made, "widened", why)]} if made and made.suffix != own.suffix else None


def swap(program: Program, number: int, why: str) -> Rewrite | None:
    own = widened(program.instructions[number]) if program.is_wide else None
    if not own or not _COMMUTATIVE.fullmatch(own.name) or len(own.operands) != 3:
        return None
    result, first, second = own.operands
    if second not in REGISTERS or first == second:
        return None
    return {number: [_noted(replace(own, operands=(result, second, first)), "swapped", why)]}


def _substituted(
    own: Instruction, old: str, new: str, start: int, stop: int | None = None
) -> Instruction:
    operands = list(own.operands)
    operands[start:stop] = (
        REGISTER.sub(lambda found: new if found[0] == old else found[0], each)
        for each in operands[start:stop]
    )
    return replace(own, operands=tuple(operands))


def _has_one_result(own: Instruction) -> bool:
    """Whether its first operand names its result, and is not a source as well."""
    if not _is_plain(own) or not (own.effects.kind == "data" or own.is_single_transfer):
        return False
    is_updating = own.name in ("movt", "bfi", "bfc", "muls")
    is_updating |= own.operands[1:] == ("sp", own.operands[0])
    is_updating |= bool(BINARY.fullmatch(own.name)) and len(own.operands) == 2
    return not is_updating and own.effects.writes & GENERAL == own.effects.results == mask_of(
        own.operands[0]
    )


def rename(program: Program, number: int, why: str, prefer: int, choice: int) -> Rewrite | None:
    """Keep an instruction's result in a dead register, as far as its last use."""
    own = program.instructions[number]
    first = widened(own) if program.is_wide else own
    if not first or own.condition or not _has_one_result(first):
        return None
    old, run = own.effects.results, [own]
    for other in program.flow.run_from(number, 1, _LONGEST_VALUE):
        if program.dead_after(run[-1].number) & old:
            break
        run.append(other)
    if not program.dead_after(run[-1].number) & old or len(run) == 1:
        return None
    users = [each for each in run[1:] if (each.effects.reads | each.effects.writes) & old]
    free = (GENERAL if program.is_wide else LOW) & ~old if old & LOW or program.is_wide else 0
    for each in run:
        free &= program.dead_after(each.number) & ~each.effects.writes
    names = names_in(free & prefer) + names_in(free & ~prefer)
    # Lists of registers must ascend, and would be a different list.
    if choice >= len(names) or not all(_is_plain(each) and "{" not in str(each) for each in users):
        return None
    before, after = names_in(old)[0], names[choice]
    is_narrow = bool(old & LOW and mask_of(after) & LOW)
    head = own if is_narrow and _has_one_result(own) and not own.effects.reads & old else first
    made = [_substituted(head, before, after, 0, 1)]
    for user in users:
        if not (form := user if is_narrow else widened(user)):
            return None
        made.append(_substituted(form, before, after, 0))
    rewrite = {each.number: [each] for each in run}
    return rewrite | {each.number: [_noted(each, "renamed", why)] for each in made}


def _may_pass(moved: Instruction, other: Instruction, dead_flags: int) -> bool:
    a, b = moved.effects, other.effects
    if not _is_plain(other) or other.condition or other.name == "vmov":
        return False
    if a.kind != "data" and b.kind != "data":
        # Any other access may be to a device, for which the order matters.
        is_private = any(each.effects.reads == SP for each in (moved, other))
        if not (a.kind == b.kind == "load" and is_private):
            return False
    return not (a.writes & b.reads or b.writes & a.reads or a.writes & b.writes & ~dead_flags)


def reorderings(
    program: Program, number: int, why: str, scope: Callable[[int], Hashable]
) -> Iterator[Rewrite]:
    """Each brings another instruction to just before this one.

    None leaves its `scope`, since a manifest can excuse an inlined function.
    """
    own, flow = program.instructions[number], program.flow
    below = [own, *flow.run_from(number, 1, _FURTHEST_MOVE)]
    for run, step in ((below, 1), (flow.run_from(number, -1, _FURTHEST_MOVE), -1)):
        for index, moved in enumerate(run[1:], 1):
            passed, last = run[:index], moved if step > 0 else run[0]
            dead_flags = program.dead_after(last.number) & (NZCV | GE)
            if (
                not _is_plain(moved)
                or moved.condition
                or scope(moved.number) != scope(run[0].number)
            ):
                continue
            if all(_may_pass(moved, other, dead_flags) for other in passed):
                rewrite = {each.number: [each] for each in passed}
                rewrite[moved.number] = []
                yield rewrite | {run[0].number: [_noted(moved, "moved", why), run[0]][::step]}


def split(program: Program, number: int, why: str) -> Rewrite | None:
    """A transfer of several words as one for each, so that wipes can go between."""
    own = program.instructions[number]
    if own.is_pinned or own.name[:3] not in ("ldr", "str", "ldm", "stm", "pus", "pop"):
        return None
    lines = _pair(own) if own.name in ("ldrd", "strd") else _several(own, program.is_wide)
    if not lines or len(lines) < 2:
        return None
    return {number: [_noted(own.beside(line, is_conditional=True), "split", why) for line in lines]}


def _pair(own: Instruction) -> list[str] | None:
    name, (first, second, place, *after) = own.name[:3], own.operands
    if not (found := _PLACE.fullmatch(place)):
        return None
    base, offset = found[1], int(found[2] or (after[0][1:] if after else 0))
    if offset < -255 or (offset > 255 and (after or found[3])):
        return None
    if after:
        return [f"{name} {second}, [{base}, #4]", f"{name} {first}, [{base}], #{offset}"]
    if found[3]:
        return [f"{name} {first}, {place}", f"{name} {second}, [{base}, #4]"]
    lines = [f"{name} {first}, {place}", f"{name} {second}, [{base}, #{offset + 4}]"]
    return lines[::-1] if name == "ldr" and first == base else lines


def _several(own: Instruction, is_wide: bool) -> list[str] | None:
    if not own.operands[-1].startswith("{"):
        return None
    listed = names_in(mask_of(own.operands[-1]))
    if own.name in ("push", "pop"):
        return [f"{own.name} {{{each}}}" for each in listed[:: 1 if own.name == "pop" else -1]]
    name, base = own.name[:2] + "r", own.operands[0].rstrip("!")
    is_down, moves = own.name.endswith("db"), own.operands[0].endswith("!")
    if base in listed and (moves or "pc" in listed):
        return None
    if moves and is_down:
        lines = [f"{name} {each}, [{base}, #-4]!" for each in reversed(listed)]
        return None if "pc" in listed else lines
    if moves:
        form = f"{name} %s, [{base}], #4" if is_wide else f"{own.name} {base}!, {{%s}}"
        return [form % each for each in listed]
    offsets = {each: 4 * (index - len(listed) * is_down) for index, each in enumerate(listed)}
    ordered = sorted(listed, key=lambda each: name == "ldr" and each == base)
    return [f"{name} {each}, [{base}, #{offsets[each]}]" for each in ordered]


def _with_spare(
    program: Program, own: Instruction, body: Callable[[str], list[Instruction]]
) -> list[Instruction] | None:
    """`body` gets a register that `own` does not name: a dead one, or one saved on the stack."""
    allowed = GENERAL if program.is_wide and own.name != "muls" else LOW
    unnamed = allowed & ~own.effects.reads & ~own.effects.writes
    if dead := names_in(unnamed & program.dead_after(own.number)):
        return body(dead[0])
    if own.effects.reads & SP or not (spare := names_in(unnamed & LOW)):
        return None
    return [
        own.beside(f"push {{{spare[-1]}}}"),
        *body(spare[-1]),
        own.beside(f"pop {{{spare[-1]}}}"),
    ]


def detour(program: Program, number: int, why: str) -> Rewrite | None:
    """Compute elsewhere and then move, where a result overwrites one of its own sources."""
    own = program.instructions[number]
    form = (widened(own) if program.is_wide else None) or own
    if not _is_plain(own) or (own.condition and own.effects.writes & NZCV):
        return None
    result, sources = (
        own.operands[0],
        [each for each in own.operands[1:] if each != own.operands[0]],
    )

    def body(spare: str) -> list[Instruction]:
        back = own.beside(f"mov {result}, {spare}", is_conditional=True)
        if _has_one_result(form):
            return [_substituted(form, result, spare, 0, 1), back]
        computed = replace(own, operands=(spare, result, *[spare] * (own.name == "muls")))
        return [own.beside(f"mov {spare}, {sources[0]}"), computed, back]

    is_commutative = _COMMUTATIVE.fullmatch(own.name) and mask_of(*sources) & GENERAL
    made = _with_spare(program, own, body) if _has_one_result(form) or is_commutative else None
    return {number: [_noted(each, "computed elsewhere", why) for each in made]} if made else None


def add_index(program: Program, number: int, why: str) -> Rewrite | None:
    """A store's index and data pass one latch in turn, unless the address is added up first."""
    own = program.instructions[number]
    if not (own.effects.kind == "store" and own.is_single_transfer and _is_plain(own)):
        return None
    base, *index = own.operands[1].strip("[]!").split(", ")
    if not index or index[0] not in REGISTERS:
        return None

    def body(spare: str) -> list[Instruction]:
        wide = [f"add.w {spare}, {base}, {', '.join(index)}"]
        lines = wide if program.is_wide else [f"mov {spare}, {base}", f"add {spare}, {index[0]}"]
        return [*map(own.beside, lines), replace(own, operands=(own.operands[0], f"[{spare}]"))]

    made = _with_spare(program, own, body)
    return {number: [_noted(each, "address added first", why) for each in made]} if made else None
