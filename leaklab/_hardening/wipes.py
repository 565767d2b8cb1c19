"""Instructions that put something harmless between two shares.

Each changes only dead registers, dead flags, the stack below SP, or a cell that is about to be
stored to. So any choice of them keeps what the program computes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from leaklab._hardening.assembly.instructions import (
    GENERAL,
    LOW,
    LR,
    NZCV,
    Instruction,
    mask_of,
    names_in,
    written_by,
)
from leaklab._hardening.profile import Profile
from leaklab._hardening.program import Program

#: By instruction: the kinds of wipe that come before it, each with its reason.
Wipes = Mapping[int, Mapping[str, str]]
#: A line that starts with this runs under the condition of the instruction that it serves.
_IF = "?"
_Lines = list[str] | None


@dataclass(frozen=True)
class _Room:
    """What a wipe has to work with."""

    own: Instruction
    is_wide: bool
    dead: int
    public: int

    def pick(self, registers: int, *, is_low: bool = False) -> str | None:
        allowed = LOW if is_low and not self.is_wide else GENERAL
        return next(iter(names_in(registers & allowed)), None)

    def with_public(self, body: Callable[[str], list[str]]) -> _Lines:
        """`body` gets a register that holds nothing secret, and that a store can name."""
        if public := self.pick(self.public, is_low=True):
            return body(public)
        if dead := self.pick(self.dead, is_low=True):
            # A read port sees the new value only one instruction later.
            return [self.clear(dead), "add sp, #0", *body(dead)]
        low = self.pick(~self.own.effects.reads & ~self.own.effects.writes, is_low=True)
        if not low or not (high := self.pick(self.dead)):
            return None
        lend = [f"mov {high}, sp", "add sp, #0", f"mov {high}, {low}", f"mov {low}, sp"]
        back = ["add sp, #0", f"mov {low}, {high}", f"mov {high}, sp"]
        return [*lend, "add sp, #0", *body(low), *back]

    def clear(self, register: str) -> str:
        return f"mov.w {register}, #0" if self.is_wide else f"mov {register}, sp"


def _cell(room: _Room) -> _Lines:
    own = room.own
    if own.name == "push" and "," not in own.operands[0]:
        return _store(room)
    if own.name == "stm" and "," not in own.operands[1]:
        name, place = "str", f"[{own.operands[0].rstrip('!')}]"
    elif own.effects.kind == "store" and own.is_single_transfer:
        name, place = own.name, own.operands[1].rstrip("!")
    elif own.name == "strd" and room.is_wide:
        pair = own.operands[2].rstrip("!")
        return room.with_public(lambda public: [f"{_IF}strd {public}, {public}, {pair}"])
    else:
        return None
    if room.is_wide and name == "str" and not room.pick(room.public):
        return [f"{_IF}str sp, {place}"]
    room = replace(room, dead=room.dead & ~mask_of(place))
    return room.with_public(lambda public: [f"{_IF}{name} {public}, {place}"])


def _register(room: _Room) -> _Lines:
    own = room.own
    if own.name in ("vmov", "vldr") and own.operands[0][0] == "s" and len(own.operands) == 2:
        if own.operands[0] == own.operands[1]:
            return None
        return room.with_public(lambda public: [f"{_IF}vmov {own.operands[0]}, {public}"])
    overwritten = own.effects.results & ~own.effects.reads & GENERAL
    return [_IF + room.clear(name) for name in names_in(overwritten)] or None


def _load(room: _Room) -> _Lines:
    # The code around it is a harmless word to load, and needs no pointer.
    choices = (room.dead & room.own.effects.results, room.dead & room.public, room.dead)
    if dead := next(filter(None, (room.pick(each, is_low=True) for each in choices)), None):
        return [f"ldr{'.w' * room.is_wide} {dead}, [pc, #0]"]
    return room.with_public(lambda public: [f"push {{{public}}}", f"pop {{{public}}}"])


def _store(room: _Room) -> _Lines:
    if room.is_wide:
        return [f"str {room.pick(room.public) or 'sp'}, [sp, #-4]"]
    if room.public & LR and not room.public & LOW:
        return ["push {lr}", "add sp, #4"]
    return room.with_public(lambda public: [f"push {{{public}}}", "add sp, #4"])


def _plain_store(room: _Room) -> _Lines:
    """Unlike `push`, it drives the third read port, and ELMO sees it."""
    if room.is_wide:
        return _store(room)
    return room.with_public(lambda public: ["sub sp, #4", f"str {public}, [sp]", "add sp, #4"])


def _operands(room: _Room) -> _Lines:
    public = room.pick(room.public)
    if public and room.dead & NZCV == NZCV:
        return [f"cmp {public}, {public}"]
    return [f"orr.w {public}, {public}, {public}"] if public and room.is_wide else None


def _first(room: _Room) -> _Lines:
    return ["add sp, #0"]


def _second(room: _Room) -> _Lines:
    public = room.pick(room.public) or "sp"
    return [f"mov {public}, {public}"]


#: In the order in which they are inserted. Those before `store` may read a stale share, from
#: which `guard` shields what came before, and the later ones what comes after.
KINDS: dict[str, Callable[[_Room], _Lines]] = {
    "guard": _first,
    "cell": _cell,
    "register": _register,
    "load": _load,
    "store": _store,
    "plain store": _plain_store,
    "operands": _operands,
    "first": _first,
    "second": _second,
}
#: Roughly, in cycles.
COSTS = dict.fromkeys(KINDS, 1) | {"cell": 2, "load": 2, "store": 2, "plain store": 3}


def instructions_for(
    program: Program, profile: Profile, number: int, kinds: Mapping[str, str]
) -> list[Instruction]:
    """What goes before one instruction. A kind for which there is no room gives nothing."""
    own, made = program.instructions[number], list[Instruction]()
    if own.is_pinned:
        return made
    public = profile.public.get(number, 0)
    # A port still shows what the last instruction overwrote.
    last = [each for each in program.flow.run_from(number, -1, 1) if each.effects.kind == "data"]
    for kind in (kind for kind in KINDS if kind in kinds):
        usable = public if made else public & ~written_by(last)
        lines = KINDS[kind](_Room(own, program.is_wide, program.dead_before(number), usable))
        for line in lines or ():
            wipe = own.beside(line.removeprefix(_IF), is_conditional=line.startswith(_IF))
            made.append(replace(wipe, note=("inserted", kinds[kind])))
    return made


def is_possible(program: Program, profile: Profile, number: int, kind: str) -> bool:
    return bool(instructions_for(program, profile, number, {kind: ""}))


def everywhere(program: Program, profile: Profile, kinds: frozenset[str]) -> Wipes:
    """Those of `kinds` that bear on it, before every instruction that handles changing data."""
    wipes = {}
    for number, varying in profile.varying.items():
        own = program.instructions[number]
        below = program.flow.run_from(number, 1, 1)
        after = profile.varying.get(below[0].number, 0) if below else 0
        if own.effects.reads & varying or own.effects.results & (varying | after):
            latches = "operands" if is_possible(program, profile, number, "operands") else "second"
            bus = {"load": ["load"], "store": ["store", "cell"]}.get(own.effects.kind, [])
            wanted = [kind for kind in ("register", *bus) if kind in kinds]
            wipes[number] = dict.fromkeys(wanted + [latches] * ("operands" in kinds), "")
    return wipes
