"""Turns a source into assembly without macros, in one spelling that GCC and Clang both take."""

from __future__ import annotations

import os
import re
from pathlib import Path

from leaklab._target.compiler import Settings, find_toolchain
from leaklab._target.objects import run_tool
from leaklab._target.target import Target
from leaklab.errors import LeaklabError

_FOR_BOTH = {"clang": ("-fno-addrsig",), "gcc": ("-gno-variable-location-views",)}
_VIEW = re.compile(rb"(?m)^(\s*\.loc\s.*?)\s+view\s+(\S+)")
#: Its old syntax, its marks for the stabs format, and its name for a Cortex-M33's instructions.
_GNU_ONLY = re.compile(
    rb"(?m)^[ \t]*\.(?:syntax\s+divided|func[ \t]+[\w.$, \t]+|endfunc\b"
    rb"|arch[ \t]+armv8-m\.main\b|arch_extension[ \t]+dsp\b)"
)
_POOL = re.compile(rb"(?m)^(\.L\d+):\n((?:\t\.word\t[^,\n]*\n)+)")
_PAST_A_LABEL = re.compile(rb"(?m)^(\tldr\tr[0-7], )(\.L\d+)\+(\d+)$")
_NUMBERED_FILE = re.compile(rb"(?m)^\s*\.file\s+\d")
_FOLDER_AND_FILE = re.compile(r'(?m)^(\t\.file\s+\d+ ")((?:[^"\\]|\\.)*)" "(/?)')
#: Debuggers find a line table only through a unit, and Clang makes none for a file with `.loc`.
_UNIT = """\t.section\t.debug_abbrev,"",%progbits
.Lunit_abbreviations:
\t.byte\t1, 0x11, 0, 0x10, 0x17, 0x03, 0x08, 0x13, 0x05, 0, 0, 0
\t.section\t.debug_info,"",%progbits
\t.long\t.Lunit_end-.Lunit_start
.Lunit_start:
\t.short\t4
\t.long\t.Lunit_abbreviations
\t.byte\t4, 1
\t.long\t.Lunit_lines
\t.asciz\t"{name}"
\t.short\t0x8001
.Lunit_end:
\t.section\t.debug_line,"",%progbits
.Lunit_lines:
"""


def is_assembly(source: Path) -> bool:
    return source.suffix in (".s", ".S")


def translate(target: Target, source: Path, scratch: Path) -> str:
    manifest, compiler = target.manifest, target.compiler or "clang"
    tools, home = find_toolchain(compiler, target.core), target.path.resolve().parent
    settings = Settings(
        tools, manifest.includes, manifest.defines, target.opt or "O3", manifest.cflags, home
    )
    unit = settings.unit(source)
    if source.suffix == ".s":
        text = b'# 1 "%s"\n%s' % (_escaped(source).encode(), source.read_bytes())
    elif source.suffix == ".S":
        text = unit.run("-E")
    else:
        text = unit.run("-S", "-gdwarf-4", *_FOR_BOTH[compiler], "-o", "-")
    has_lines = bool(_NUMBERED_FILE.search(text))
    # LLVM knows neither GNU's view numbers nor some of its directives.
    views = sorted({view for _, view in _VIEW.findall(text) if view.startswith(b".L")})
    text = _GNU_ONLY.sub(b"", _VIEW.sub(rb"\1", text))
    text = _with_a_label_for_each_literal(text)
    (given := scratch / f"{source.stem}.s").write_bytes(
        b"".join(b".set %s, 0\n" % view for view in views) + text
    )
    folders = [source.parent, *manifest.includes, home]
    command = [
        *find_toolchain("clang", target.core).compile,
        *(flag for flag in manifest.cflags if flag.startswith(("-mf", "-mcpu", "-Wa,", "-I"))),
        *(f"-I{folder.resolve()}" for folder in folders),
        *["-gdwarf-4"] * (not has_lines),
        *("-w", "-c", str(given), "-Xclangas", "-filetype", "-Xclangas", "asm", "-o", "-"),
    ]
    failure = f"cannot harden {source}, as it is not in the unified syntax that Clang reads"
    flat = run_tool(command, failure, home).decode(errors="replace")
    if re.search(r"(?m)^\t\.code\s+32", flat):
        raise LeaklabError(f"cannot harden {source}: it has Arm code, which no Cortex-M runs")
    if not has_lines:
        flat = flat.partition("\t.section\t.debug_info")[0]
        flat += _UNIT.format(name=_escaped(source)) * ("\t.loc\t" in flat)
    if not re.search(r"(?m)^\t\.file\s+0 ", flat):
        # Before DWARF 5, GNU as takes no folder beside a file's name.
        flat = _FOLDER_AND_FILE.sub(lambda m: f"{m[1]}{m[2] * (not m[3])}/", flat)
    return f"\t.syntax\tunified\n\t.thumb\n{flat}"


def _with_a_label_for_each_literal(text: bytes) -> bytes:
    """GCC loads from `.L3+4`, which LLVM refuses on a core without 32-bit loads."""
    labelled: set[bytes] = set()

    def pool(found: re.Match[bytes]) -> bytes:
        words = found[2].splitlines(keepends=True)
        labels = [b"%s.%d" % (found[1], 4 * index) for index in range(len(words))]
        labelled.update(labels)
        return found[1] + b":\n" + b"".join(map(b":".join, zip(labels, words, strict=True)))

    def load(found: re.Match[bytes]) -> bytes:
        label = b"%s.%s" % (found[2], found[3])
        return found[1] + label if label in labelled else found[0]

    used = {name for _, name, _ in _PAST_A_LABEL.findall(text)}
    return _PAST_A_LABEL.sub(load, _POOL.sub(lambda f: pool(f) if f[1] in used else f[0], text))


def _escaped(path: Path) -> str:
    """For a string in assembly."""
    return "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(path)
    )
