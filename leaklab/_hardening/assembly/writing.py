"""Writes a listing as text, with what is inserted, and with long forms where a reach is short."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from leaklab._hardening.assembly.flow import Flow
from leaklab._hardening.assembly.instructions import INVERSE, LR, Instruction
from leaklab._hardening.assembly.listing import LABEL, LOCATION, Line, Listing

MARK = "@ harden:"
#: Pairs of words, in trial builds alone: an instruction's number and its address.
MAP_SECTION = ".leaklab.map"
_LITERAL = re.compile(r"([^+\s\[]+)(?:\+(\d+))?")


@dataclass(frozen=True)
class Text:
    lines: list[str]
    owners: list[int | None]
    """For each line, the instruction that it is of. The entries of a table are of its jump."""

    def plain(self) -> str:
        return "\n".join(self.lines) + "\n"

    def with_map(self) -> str:
        """With the same line numbers."""
        lines, entries = list(self.lines), [f'\t.section {MAP_SECTION},"",%progbits']
        for index, owner in enumerate(self.owners):
            if owner is not None and re.match(r"\t(\w|\.inst)", lines[index]):
                lines[index] = f".Lmapped{index}:{lines[index]}"
                entries.append(f"\t.long {owner}, .Lmapped{index}")
            elif owner is not None and lines[index].startswith("\t.byte"):
                # Clang cuts a jump table's entry to a byte in silence, but refuses negative space.
                room = f".space 255 - ({lines[index].split(None, 1)[1]})"
                lines[index] += f'; .pushsection .leaklab.room,"",%progbits; {room}; .popsection'
        return "\n".join(lines + entries) + "\n"


def write(
    listing: Listing,
    flow: Flow,
    inserted: Mapping[int, Sequence[Instruction]],
    far: Mapping[int, int],
) -> Text:
    """`far` says of some instructions how often they have been out of reach."""
    text, location, last = Text([], []), "", None
    lines = list(_expanded(listing, flow, inserted, far))
    blocks = _blocks(lines)

    def add(line: str, owner: int | None = None) -> None:
        text.lines.append(line)
        text.owners.append(owner)

    for index, line in enumerate(lines):
        if isinstance(line, str):
            if found := LOCATION.match(line):
                location = found[1]
            is_entry = last and last.name == "tbb" and line.startswith("\t.byte")
            add(line, last.number if last and is_entry else None)
            continue
        if line.location and line.location != location:
            add(f"\t.loc\t{(location := line.location)}")
        if index in blocks:
            add(blocks[index], line.number)
        add(f"\t{line}" + (f"\t{MARK} {': '.join(line.note)}" if line.note else ""), line.number)
        last = line
    return text


def _blocks(lines: Sequence[Line]) -> dict[int, str]:
    """The `it` instructions, by the line that each comes before."""
    groups: list[list[tuple[int, Instruction]]] = []
    is_open = False
    for index, line in enumerate(lines):
        if isinstance(line, Instruction):
            if line.in_block:
                group = groups[-1] if is_open and not line.opens_block else []
                first = group[0][1].condition if group else None
                if len(group) == 4 or first not in (line.condition, INVERSE[line.condition]):
                    groups.append([])
                groups[-1].append((index, line))
            is_open = line.in_block and line.effects.kind != "branch"
    made = {}
    for (index, head), *rest in groups:
        pattern = "".join("t" if each.condition == head.condition else "e" for _, each in rest)
        made[index] = f"\tit{pattern}\t{head.condition}"
    return made


def _expanded(
    listing: Listing,
    flow: Flow,
    inserted: Mapping[int, Sequence[Instruction]],
    far: Mapping[int, int],
) -> Iterator[Line]:
    is_wide_table, spelled = False, {line for line in listing.lines if isinstance(line, str)}
    # A file that was hardened before has such labels already.
    labels = (name for n in itertools.count() if f"{(name := f'.Lreach{n}')}:" not in spelled)
    for line in listing.lines:
        if isinstance(line, str):
            yield line.replace("\t.byte", "\t.short", 1) if is_wide_table else line
            is_wide_table &= not line.startswith("\t.section")
            continue
        before = list(inserted.get(line.number, ()))
        if before and line.opens_block:
            # A label may stand here, so the block must not run on from the one above.
            before[0] = replace(before[0], opens_block=True)
        yield from before
        is_wide_table = line.name == "tbb" and line.number in far
        if line.number in far:
            yield from _long_form(listing, flow, line, far[line.number], labels)
        else:
            yield line


def _long_form(
    listing: Listing, flow: Flow, own: Instruction, tries: int, labels: Iterator[str]
) -> Sequence[Line]:
    target, skip = own.operands[-1], next(labels)

    def made(text: str, *, is_conditional: bool = False) -> Instruction:
        note = "lengthened", "its target was out of reach"
        return replace(own.beside(text, is_conditional=is_conditional), note=note)

    if own.name == "tbb" and tries == 1:
        return [made(f"tbh {target[:-1]}, lsl #1]")]
    if own.name in ("b", "cbz", "cbnz") and not own.in_block:
        opposite = {"cbz": f"cbnz {own.operands[0]},", "cbnz": f"cbz {own.operands[0]},"}
        around = f"b{INVERSE[own.condition]}" if own.condition else opposite.get(own.name)
        # Thumb-1 has no longer branch than a call.
        is_call = tries > bool(around)
        if tries <= 1 + bool(around) and not (is_call and flow.nodes[own.number].live_after & LR):
            jump = made(f"{'bl' if is_call else 'b'} {target}")
            return [made(f"{around} {skip}"), jump, f"{skip}:"] if around else [jump]
    value = target if own.name == "adr" else _literal(listing, target)
    if own.name in ("ldr", "vldr", "adr") and value and tries == 1 and own.operands[0][0] != "d":
        pool, name = next(labels), "vldr" if own.name == "vldr" else "ldr"
        load = made(f"{name} {own.operands[0]}, {pool}", is_conditional=True)
        data = ["\t.p2align\t2", f"{pool}:", f"\t.long\t{value}", f"{skip}:"]
        return [load, made(f"b {skip}"), *data]
    raise listing.refusal(own, "with the repairs in between, its target is out of reach")


def _literal(listing: Listing, operand: str) -> str | None:
    """The word at a label, or at so many bytes after it."""
    found = _LITERAL.fullmatch(operand)
    if not found or f"{found[1]}:" not in listing.lines:
        return None
    after = map(str, listing.lines[listing.lines.index(f"{found[1]}:") :])
    data = (line for line in after if not LABEL.fullmatch(line))
    words = list(itertools.takewhile(lambda line: line.startswith("\t.long"), data))
    index, rest = divmod(int(found[2] or 0), 4)
    return words[index].split(None, 1)[1] if index < len(words) and not rest else None
