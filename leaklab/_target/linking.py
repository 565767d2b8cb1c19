"""Links objects and archives, and gives what they leave undefined an address that faults."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from leaklab import _native
from leaklab._support.cache import cached, digest
from leaklab._support.files import read_bytes
from leaklab._target.firmware import MOST_IMAGE_BYTES
from leaklab._target.images import MISSING_SECTION
from leaklab._target.objects import bundle_folder, run_tool

_FAILURE = "cannot link the firmware"
#: Shared out among the missing symbols, so that an index into a missing table still names it.
_MISSING_BYTES = 1 << 20
_DECLARATION = re.compile(r"^declare .*?(\w+) @([\w.$]+)\((.*?)\)(?: |$)", re.MULTILINE)
_C_TYPES = {"void": "void", "ptr": "unsigned char *", "i64": "long long", "float": "float"}
_C_TYPES |= dict.fromkeys(("i1", "i8", "i16", "i32"), "int") | {"double": "double"}


@dataclass(frozen=True)
class Linker:
    command: Sequence[str]
    prefix: str
    libraries: Sequence[str]
    assemble: Sequence[str]
    identity: str
    declarations: Callable[[], str]
    """LLVM's text for the sources, or nothing. Clang's debug data omits what is only declared."""

    def link(
        self,
        objects: Sequence[Path],
        given: Sequence[Path],
        wanted: Sequence[str],
        stubs: Sequence[str | int],
        flash: int,
    ) -> Path:
        """`objects` are the cache's, and `given` the user's. `wanted` pulls from libraries."""
        script = (bundle_folder() / "common" / "link.ld").read_text()
        script = f"FLASH_ORIGIN = {flash:#x};\n{script}"
        before, after = f"{self.prefix}--whole-archive", f"{self.prefix}--no-whole-archive"
        # Every member of an archive is linked, since a manifest may name any function.
        inputs = [before, *map(str, given), after] if given else []
        command = [*self.command, *inputs, *map(str, objects)]
        command += [word for name in wanted for word in ("-u", name)]

        def make(elf: Path) -> None:
            elf.with_name("link.ld").write_text(script)
            output = [*self.libraries, "-T", str(elf.with_name("link.ld")), "-o", str(elf)]
            lenient = f"{self.prefix}--unresolved-symbols=ignore-all"
            keep_names = f"{self.prefix}--emit-relocs"
            run_tool([*command, lenient, keep_names, *output], _FAILURE)
            undefined = set(_native.Elf(elf.read_bytes()).undefined) - {*wanted, ""}
            extra = self._define(sorted(undefined), stubs, elf.parent) if undefined else []
            run_tool([*command, *extra, *output], _FAILURE)

        # Cached objects are named by their content, and the user's go into the key by theirs.
        contents = [read_bytes(path, "object file", MOST_IMAGE_BYTES) for path in given]
        key = digest(self.identity, script, *command, *self.libraries, *map(str, stubs), *contents)
        return cached("firmware", key, ".elf", make)

    def _define(self, names: Sequence[str], stubs: Sequence[str | int], folder: Path) -> list[str]:
        stubbed = {name for name in names if name in stubs or _native.Elf.demangle(name) in stubs}
        typed = _bodies(self.declarations(), stubbed) if stubbed else {}
        lines, room = [".syntax unified", ".thumb"], max(_MISSING_BYTES // len(names) & ~7, 8)
        for name in (name for name in names if name not in typed):
            label, is_stub = json.dumps(name), name in stubbed
            lines.append(".text" if is_stub else f'.section {MISSING_SECTION}, "ax", %nobits')
            lines += [".balign 8", f".global {label}", f".type {label}, %function", f"{label}:"]
            lines += ["udf #0", f".size {label}, 2"] if is_stub else [f".space {room}"]
        texts = {"undefined.s": lines} | ({"stubs.c": [*typed.values()]} if typed else {})
        for name, text in texts.items():
            (folder / name).write_text("\n".join(text) + "\n")
            debug = ["-O0", "-fdebug-compilation-dir=."] if name == "stubs.c" else ["-g0"]
            run_tool([*self.assemble, *debug, "-c", name, "-o", f"{name}.o"], _FAILURE, folder)
        return [str(folder / f"{name}.o") for name in texts]


def _bodies(declarations: str, names: set[str]) -> dict[str, str]:
    """C for each of these functions whose type is plain, so that the stub can be read off it."""
    bodies = {}
    for result, name, parameters in _DECLARATION.findall(declarations):
        kinds = [result, *(each.split()[0] for each in parameters.split(",") if each)]
        if name in names and _C_TYPES.keys() >= {*kinds}:
            listed = ", ".join(f"{_C_TYPES[kind]} p{i}" for i, kind in enumerate(kinds[1:]))
            bodies[name] = f"{_C_TYPES[result]} {name}({listed}) {{ __builtin_trap(); }}"
    return bodies
