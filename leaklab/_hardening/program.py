"""All the listings of a target, and the changes that are made to them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from leaklab._hardening.assembly.flow import Flow
from leaklab._hardening.assembly.instructions import Instruction
from leaklab._hardening.assembly.listing import Line, Listing, read_listing
from leaklab._hardening.assembly.translation import translate
from leaklab._target.cores import CORES
from leaklab._target.target import Target

#: What takes the place of some instructions. Any further ones get numbers of their own.
Rewrite = Mapping[int, Sequence[Instruction]]


@dataclass(frozen=True, eq=False)
class Program:
    listings: tuple[Listing, ...]
    is_wide: bool
    """Whether the core has Thumb-2's 32-bit data processing."""

    @functools.cached_property
    def flow(self) -> Flow:
        return Flow(self.listings)

    @functools.cached_property
    def instructions(self) -> dict[int, Instruction]:
        return {own.number: own for listing in self.listings for own in listing.instructions}

    @functools.cached_property
    def ranks(self) -> dict[int, int]:
        """Each instruction's place in the order of the text."""
        return {number: rank for rank, number in enumerate(self.instructions)}

    def dead_before(self, number: int) -> int:
        return ~self.flow.nodes[number].live

    def dead_after(self, number: int) -> int:
        return ~self.flow.nodes[number].live_after

    def rewritten(self, rewrites: Iterable[Rewrite]) -> Program:
        """The rewrites MUST NOT overlap."""
        merged = {number: made for rewrite in rewrites for number, made in rewrite.items()}
        numbers, seen = itertools.count(max(self.instructions, default=0) + 1), set[int]()

        def replaced(line: Line) -> Iterable[Line]:
            if isinstance(line, str) or line.number not in merged:
                yield line
                return
            for index, made in enumerate(merged[line.number]):
                number = next(numbers) if made.number in seen else made.number
                seen.add(number)
                yield replace(made, number=number, opens_block=line.opens_block and not index)

        listings = (
            replace(each, lines=tuple(new for line in each.lines for new in replaced(line)))
            if any(own.number in merged for own in each.instructions)
            else each
            for each in self.listings
        )
        return replace(self, listings=tuple(listings))


def read_program(target: Target, sources: Sequence[Path], scratch: Path) -> Program:
    numbers = itertools.count()
    program = Program(
        tuple(read_listing(each, translate(target, each, scratch), numbers) for each in sources),
        "mainline" in CORES[target.core].features,
    )
    for listing in program.listings:
        for own in listing.instructions:
            # An earlier repair loads from there, but only into a register that is dead.
            is_relative = own.operands and own.operands[-1].startswith("[pc") and not own.is_pinned
            if is_relative and (
                own.name != "ldr" or own.effects.results & ~program.dead_after(own.number)
            ):
                raise listing.refusal(
                    own, "its datum would move when code is inserted; use a label"
                )
    return program
