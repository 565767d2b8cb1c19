"""A file of assembly without macros, as instructions among lines that are kept as they are."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from leaklab._hardening.assembly.instructions import PC, Instruction, parse
from leaklab.errors import LeaklabError

Line = str | Instruction
LABEL = re.compile(r'("[^"]*"|[^\s:]+):')
SECTION = re.compile(r"\t\.(?:section\s+([^,\s]+)|(text|data|bss)$)")
LOCATION = re.compile(r"\t\.loc\s+(\d+ \d+ \d+)")
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|\s*@.*')
_FILE = re.compile(r'\t\.file\s+(\d+) .*?"((?:[^"\\]|\\.)*)"(?: md5.*)?$')
_IT = re.compile(r"it[te]{0,3}")
_SYMBOL = re.compile(r'"[^"]*"|[A-Za-z_.$][\w.$]*')


@dataclass(frozen=True)
class Listing:
    source: Path
    lines: tuple[Line, ...]

    @property
    def instructions(self) -> Iterator[Instruction]:
        return (line for line in self.lines if isinstance(line, Instruction))

    def refusal(self, instruction: Instruction, why: str) -> LeaklabError:
        files = {found[1]: found[2] for line in self.lines if (found := _FILE.match(str(line)))}
        number, line, _ = (instruction.location or "0 0 0").split()
        place = f"{files[number]}:{line}" if number in files else str(self.source)
        return LeaklabError(f"{place}: cannot harden `{' '.join(str(instruction).split())}`: {why}")


def symbols_in(text: str) -> list[str]:
    return _SYMBOL.findall(text)


def read_listing(source: Path, text: str, numbers: Iterator[int]) -> Listing:
    """`text` MUST be as LLVM prints it. Each `it` becomes a property of what it governs."""
    lines: list[Line] = []
    location, block, opens, is_pinned = "", 0, False, False
    for raw in text.split("\n"):
        if not (line := _COMMENT.sub(lambda found: found[1] or "", raw).rstrip()):
            continue
        word = line.split()[0]
        if found := LOCATION.match(line):
            location = found[1]
        if word == ".thumb_func" and lines and LABEL.fullmatch(str(lines[-1])):
            # LLVM prints this after its label, but GNU as applies it to the next.
            lines.insert(-1, line)
        elif not line[0].isspace() or (word[0] == "." and not word.startswith(".inst")):
            lines.append(line)
        elif _IT.fullmatch(word):
            block, opens = len(word) - 1, True
        else:
            made = _alike_in_both_assemblers(parse(line, block > 0))
            is_pinned |= bool(made.effects.reads & PC) and made.effects.kind in ("data", "branch")
            made = replace(
                made,
                number=next(numbers),
                location=location,
                opens_block=opens,
                is_pinned=is_pinned or word.startswith(".inst"),
            )
            lines.append(made)
            if why := _unsupported(made, block > 0):
                raise Listing(source, tuple(lines)).refusal(made, why)
            block, opens = max(block - 1, 0), False
            is_pinned &= made.effects.kind != "branch"
    return Listing(source, tuple(lines))


def _alike_in_both_assemblers(made: Instruction) -> Instruction:
    if made.name == "trap":
        return parse("udf #254")
    # For `adds r0, r0, #1` they choose different encodings, which drive different read ports.
    if made.name in ("adds", "subs", "add", "sub") and not made.suffix and len(made.operands) == 3:
        result, first, second = made.operands
        if result == first and second.startswith("#"):
            return replace(made, operands=(result, second))
    return made


def _unsupported(made: Instruction, is_in_block: bool) -> str | None:
    if is_in_block and not made.in_block:
        return "in an IT block each instruction must be spelled out, with a condition"
    if made.name in ("b", "bl", "cbz", "cbnz") and not _SYMBOL.fullmatch(made.operands[-1]):
        return "its target would move when code is inserted; branch to a label"
    return None
