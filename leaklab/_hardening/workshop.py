"""Builds drafts of the repair, and knows which instruction is at which address in each."""

from __future__ import annotations

import re
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from leaklab._hardening.assembly.instructions import Instruction
from leaklab._hardening.assembly.listing import Listing
from leaklab._hardening.assembly.writing import MAP_SECTION, Text, write
from leaklab._hardening.program import Program
from leaklab._simulation.setup import Setup
from leaklab._support.cache import digest
from leaklab._target.compiler import find_toolchain, machine_flags
from leaklab._target.starting import lay_out
from leaklab._target.target import Target, load_firmware
from leaklab.errors import LeaklabError

_ERROR = re.compile(r"(?im)^.*?:(\d+):(?:\d+:)? error: (.*)")
_WIDE_FROM = 0xE800


@dataclass(frozen=True)
class Build:
    setup: Setup
    texts: list[Text]
    numbers: Mapping[int, int]
    """By address: the instruction that is there, or on whose behalf it was inserted."""

    @property
    def code_bytes(self) -> int:
        read = self.setup.target.firmware.read
        return sum(
            2 + 2 * (int.from_bytes(read(a, 2), "little") >= _WIDE_FROM) for a in self.numbers
        )


def rebuilt(target: Target, opt: str | None = None, **changes: object) -> Target:
    manifest = target.manifest.model_copy(update=changes)
    firmware = load_firmware(manifest, target.path, target.compiler, opt or target.opt)
    return replace(target, manifest=manifest, firmware=firmware, layout=lay_out(manifest, firmware))


class Workshop:
    def __init__(self, setup: Setup, binaries: Sequence[Path], scratch: Path) -> None:
        """`binaries` are the objects and archives among the target's sources."""
        self._setup, self._binaries, self._scratch = setup, list(binaries), scratch
        target = setup.target
        tools = find_toolchain(target.compiler or "clang", target.core)
        self._assembler = [*tools.compile, "-mthumb", *machine_flags(target.manifest.cflags), "-c"]

    def build(self, program: Program, inserted: Mapping[int, Sequence[Instruction]]) -> Build:
        made = [self._assemble(program, listing, inserted) for listing in program.listings]
        sources = [*self._binaries, *(path for _, path in made)]
        target = rebuilt(self._setup.target, sources=sources)
        content = target.elf.read_bytes()
        # No later run could use this draft, so it should not fill the cache.
        target.elf.unlink(missing_ok=True)
        table = b"".join(
            content[each.offset : each.offset + each.size]
            for each in target.firmware.sections
            if each.name == MAP_SECTION
        )
        pairs = np.frombuffer(table, "<u4").reshape(-1, 2).tolist()
        numbers = {address & ~1: number for number, address in pairs if address}
        return Build(replace(self._setup, target=target), [text for text, _ in made], numbers)

    def _assemble(
        self, program: Program, listing: Listing, inserted: Mapping[int, Sequence[Instruction]]
    ) -> tuple[Text, Path]:
        far = Counter[int]()
        while True:
            text = write(listing, program.flow, inserted, far)
            mapped = text.with_map()
            if (path := self._scratch / f"{digest(mapped)}.o").exists():
                return text, path
            (self._scratch / "draft.s").write_text(mapped, encoding="utf-8")
            command = [*self._assembler, "draft.s", "-o", path.name]
            done = subprocess.run(command, cwd=self._scratch, capture_output=True, check=False)
            if not done.returncode:
                return text, path
            said = done.stderr.decode(errors="replace")
            errors = {
                min(int(line), len(text.lines)) - 1: why for line, why in _ERROR.findall(said)
            }
            for line, why in errors.items():
                if (owner := text.owners[line]) is None or not _has_target(program, owner):
                    shown = " ".join(text.lines[line].split())
                    if owner is None:
                        raise LeaklabError(f"cannot harden {listing.source}: `{shown}`: {why}")
                    raise listing.refusal(program.instructions[owner], f"`{shown}`: {why}")
            if not errors:
                raise LeaklabError(f"cannot assemble the repair of {listing.source}:\n{said}")
            far.update({owner for line in errors if (owner := text.owners[line]) is not None})


def _has_target(program: Program, number: int) -> bool:
    own = program.instructions[number]
    is_literal = own.name in ("ldr", "vldr") and not own.operands[1].startswith("[")
    return is_literal or own.name in ("b", "cbz", "cbnz", "tbb", "adr")
