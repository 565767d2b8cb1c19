"""Which registers and flags are still needed at each instruction, over all the files at once.

Calls are followed into their callees and back, as GCC and hand-written code both keep values in
registers that the calling convention would give up.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from leaklab._hardening.assembly.instructions import (
    EVERYTHING,
    PC,
    SP,
    Instruction,
)
from leaklab._hardening.assembly.listing import LABEL, SECTION, Listing, symbols_in

_ARGUMENTS = 0xF
#: What an unknown caller needs: a result in r0 and r1, and the registers that a callee saves.
_AFTER_RETURN = 0x0FF3 | SP
_DATA = re.compile(r"\t\.(byte|short|long|quad|asci[iz]|zero|fill|space|[us]leb128)\b")
_ALIAS = re.compile(r"\t?\.(?:set|thumb_set)\s|\S+ = ")
_EXPORT = re.compile(r"\t\.(?:globl|weak)\s+(\S+)")
_RETURN = re.compile(r"bx\tlr|mov\tpc, lr|pop\t.*|ldm\tsp!.*|ldr\tpc, \[sp\], #\d+")


@dataclass(eq=False)
class Node:
    instruction: Instruction | None
    """None for data among the code, and for the end of a section."""
    file: int
    below: Node | None = None
    above: Node | None = None
    is_join: bool = False
    """Whether it has a label that code or a manifest could name."""
    successors: list[Node] = field(default_factory=list)
    needed_outside: int = 0
    live: int = 0
    live_after: int = 0

    @property
    def goes_on(self) -> bool:
        """Whether the line below may run next, or after a call."""
        own = self.instruction
        if not own or own.effects.kind != "branch":
            return True
        return bool(own.condition) or own.name in ("bl", "blx", "cbz", "cbnz")


class Flow:
    def __init__(self, listings: Sequence[Listing]) -> None:
        self.nodes: dict[int, Node] = {}
        self._all: list[Node] = []
        self._labels: dict[tuple[int, str], Node] = {}
        self._exported: dict[str, list[Node]] = defaultdict(list)
        #: By file: the nodes whose address is taken, or could be by another file.
        self._taken: dict[int, list[Node]] = defaultdict(list)
        for file, listing in enumerate(listings):
            self._read(file, listing)
        self._connect()
        self._solve()

    def _read(self, file: int, listing: Listing) -> None:
        section, exported, taken, named = "text", set[str](), set[str](), set[str]()
        ends: dict[str, Node] = {}

        def end() -> Node:
            """The node that the section's next instruction or datum will fill."""
            if section not in ends:
                self._all.append(ends.setdefault(section, Node(None, file)))
            return ends[section]

        def fill(instruction: Instruction | None) -> None:
            node = end()
            node.instruction = instruction
            node.below = ends[section] = Node(None, file, above=node)
            self._all.append(node.below)
            if instruction:
                self.nodes[instruction.number] = node

        labels: dict[str, Node] = {}
        for line in listing.lines:
            if isinstance(line, Instruction):
                fill(line)
                is_branch = line.name in ("b", "bl", "cbz", "cbnz")
                (named if is_branch else taken).update(symbols_in(" ".join(line.operands)))
            elif found := SECTION.match(line):
                section = (found[1] or found[2]).strip('".')
            elif section.startswith("debug"):
                continue
            elif found := LABEL.fullmatch(line):
                labels[found[1]] = end()
            elif found := _EXPORT.match(line):
                exported.add(found[1])
            elif (is_data := _DATA.match(line)) or _ALIAS.match(line):
                taken.update(symbols_in(line))
                above, is_labelled = end().above, next(reversed(labels.values()), None) is end()
                if is_data and (is_labelled or not above or above.instruction):
                    fill(None)
        for name, node in labels.items():
            self._labels[file, name] = node
            node.is_join |= not name.startswith(".L") or name in named or name in taken
            if name in exported:
                self._exported[name].append(node)
            if name in taken or name in exported:
                self._taken[file].append(node)

    def _targets(self, node: Node) -> list[Node]:
        """Where a branch to a label may lead. Empty if that is in no listing."""
        assert node.instruction
        name = node.instruction.operands[-1]
        own = self._labels.get((node.file, name))
        return ([own] if own else []) + self._exported.get(name, [])

    def _connect(self) -> None:
        callers: dict[Node, list[Node]] = defaultdict(list)
        #: Where control may go without entering a function or leaving one.
        within: dict[Node, list[Node]] = {}
        returns, indirect = set[Node](), list[Node]()
        for node in self._all:
            own = node.instruction
            onward = [node.below] if node.below and node.goes_on else []
            within[node], node.successors = list(onward), list(onward)
            if own and own.effects.kind != "branch":
                continue
            if own and own.name in ("b", "bl", "cbz", "cbnz"):
                targets, is_near = self._targets(node), own.operands[-1].startswith(".L")
                node.successors += targets
                # A stub, or another definition of a weak symbol, may read any argument.
                node.needed_outside = _ARGUMENTS * (not is_near) if targets else EVERYTHING
                if own.name != "bl" or is_near:
                    within[node] += targets
                for target in targets if own.name == "bl" else ():
                    callers[target] += onward
            elif own and _RETURN.fullmatch(f"{own.name}\t{', '.join(own.operands)}"):
                returns.add(node)
            else:
                node.needed_outside = EVERYTHING
                if own and own.name == "blx":
                    indirect += onward
                elif own or (node.above and "_case_" in str(node.above.instruction)):
                    # A jump through a table, in the second case by one of GCC's helpers.
                    within[node] += self._taken[node.file]
        exposed = {node for taken in self._taken.values() for node in taken}
        owned = set[Node]()
        for entry in {*callers, *exposed}:
            for node in _reachable(entry, within) & returns:
                owned.add(node)
                node.successors += callers.get(entry, [])
                if entry in exposed:
                    node.successors += indirect
                    node.needed_outside |= _AFTER_RETURN
        for node in returns - owned:
            node.needed_outside = EVERYTHING

    def _solve(self) -> None:
        predecessors = defaultdict(list)
        for node in self._all:
            for successor in set(node.successors):
                predecessors[successor].append(node)
        waiting = dict.fromkeys(self._all)
        while waiting:
            node, _ = waiting.popitem()
            after = node.needed_outside | SP | PC
            for successor in node.successors:
                after |= successor.live
            live = node.live_after = after
            if own := node.instruction:
                live = after & ~own.effects.kills | own.effects.reads | SP | PC
            if live != node.live:
                node.live = live
                waiting.update(dict.fromkeys(predecessors[node]))

    def run_from(self, number: int, step: int, most: int) -> list[Instruction]:
        """The instructions that always run straight after this one, or with `step` -1 before it."""
        node, found = self.nodes[number], list[Instruction]()
        while len(found) < most and (other := node.below if step > 0 else node.above):
            first, second = (node, other)[::step]
            if second.is_join or not first.instruction or not other.instruction:
                break
            if first.instruction.effects.kind == "branch":
                break
            found.append(other.instruction)
            node = other
        return found


def _reachable(start: Node, edges: dict[Node, list[Node]]) -> set[Node]:
    seen, waiting = {start}, [start]
    while waiting:
        new = set(edges[waiting.pop()]) - seen
        seen |= new
        waiting += new
    return seen
