"""The firmware build: clean on every core, cached by content, and plain about failures."""

from __future__ import annotations

import functools
import random
import re
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from conftest import missing
from elftools.elf.elffile import ELFFile

import leaklab
from leaklab._target.catalogue import find_manifest
from leaklab._target.compiler import COMPILERS, compile_firmware, find_toolchain
from leaklab.errors import LeaklabError

TARGETS = Path(__file__).parents[2] / "targets"
COMMON = TARGETS / "common"


@pytest.fixture(params=COMPILERS)
def compiler(request: pytest.FixtureRequest) -> str:
    try:
        find_toolchain(request.param, "cortex-m4")
    except LeaklabError:
        missing(request.param)
    return str(request.param)


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Give a test an empty cache and a project whose path has a space."""
    monkeypatch.setenv("LEAKLAB_CACHE_DIR", str(tmp_path / "cache"))
    project = tmp_path / "my project"
    project.mkdir()
    (project / "answer.h").write_text("#define ANSWER 1\n")
    (project / "main.c").write_text('#include "answer.h"\nint entry(void) { return ANSWER; }\n')
    return project


def build(*sources: Path, **changes: Any) -> Path:
    options: dict[str, Any] = {"includes": [], "defines": {}, "call": [], "core": "cortex-m4"}
    options |= {"compiler": "clang", "opt": "O2", **changes}
    return compile_firmware(sources, **options)


def symbols(elf: Path) -> dict[str, int]:
    with elf.open("rb") as stream:
        table: Any = ELFFile(stream).get_section_by_name(".symtab")
        return {symbol.name: symbol["st_value"] for symbol in table.iter_symbols()}


@functools.cache
def words_in(source: Path, includes: tuple[Path, ...]) -> set[str]:
    """With those of every header that it might include. No other macro can change it."""
    files = [source]
    for file in files:
        for name in re.findall(r'#\s*include\s*["<](.*)[">]', file.read_text()):
            places = {(folder / name).resolve() for folder in (file.parent, *includes)}
            files += filter(Path.is_file, places - {*files})
    return {word for file in files for word in re.findall(r"\w+", file.read_text())}


@pytest.mark.parametrize("core", ["cortex-m0+", "cortex-m4"])
def test_bundled_sources_compile_without_warnings(compiler: str, core: str) -> None:
    manifests = [find_manifest(listing.name)[1] for listing in leaklab.targets()]
    units = {
        (source.resolve(), tuple(manifest.includes), tuple(sorted(manifest.defines.items())))
        for manifest in manifests
        for source in manifest.sources
        if source.suffix == ".c"
    }
    assert {source for source, *_ in units} >= {
        source.resolve() for source in TARGETS.rglob("*.c") if "runtime" not in source.parts
    }
    runtime = COMMON / "runtime"
    by_options = {((), ()): set(runtime.glob("*.c"))}
    for source, includes, defines in units:
        folders = tuple(folder.resolve() for folder in includes)
        named = tuple(each for each in defines if each[0] in words_in(source, folders))
        by_options.setdefault((folders, named), set()).add(source)
    for (includes, defines), sources in by_options.items():
        command = [*find_toolchain(compiler, core).compile, "-mthumb", "-ffreestanding"]
        command += ["-fsyntax-only", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
        command += [f"-I{folder}" for folder in (*includes, runtime / "include")]
        command += [f"-D{name}={value}" for name, value in defines]
        done = subprocess.run([*command, *sources], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("variant", ["shuffled", "masked"])
def test_the_documented_windows_exist(compiler: str, variant: str) -> None:
    steps = ["tomsg", "frommsg", "add", "sub", "compress", "ntt", "invntt"]
    windows = {"indcpa_dec", "indcpa_enc", *(f"poly_{step}" for step in steps)}
    assert (
        windows
        <= symbols(leaklab.build(f"mlkem768/{variant}:decaps", compiler=compiler).elf).keys()
    )


def test_assembly_keeps_labels_and_tracks_includes(folder: Path, compiler: str) -> None:
    (folder / "code.s").write_text('.thumb\ninner:\n.include "body.inc"\n')
    (folder / "body.inc").write_text("nop\n")
    first = build(folder / "code.s", compiler=compiler, flash=0x10000)
    assert symbols(first)["inner"] & ~1 == 0x10000
    (folder / "body.inc").write_text("nop\nnop\n")
    assert build(folder / "code.s", compiler=compiler, flash=0x10000) != first


def test_integer_helpers_on_a_core_without_long_arithmetic(folder: Path) -> None:
    (folder / "main.c").write_text(
        """#include <stdint.h>
        void entry(int64_t *io) {
            int64_t a = io[0], b = io[1];
            io[0] = a / b, io[1] = a % b, io[2] = (uint64_t)a * b, io[3] = a >> (b & 63);
            io[4] = (uint32_t)a / (uint32_t)b, io[5] = (uint64_t)a << (b & 63);
            io[6] = __builtin_clz(b);
        }"""
    )
    (folder / "main.toml").write_text(
        'sources = ["main.c"]\ncore = "cortex-m0"\ncall = "entry"\nargs = ["io"]\n'
        '[buffers]\nio = { size = 56, role = "secret" }\n'
    )
    draw = random.Random(0)
    for bits in (8, 20, 33, 50, 62):
        a, b = -draw.getrandbits(63), draw.getrandbits(bits) | 1
        inputs = {"io": struct.pack("<2q40x", a, b)}
        io = leaklab.exec(str(folder / "main.toml"), inputs=inputs).buffers["io"]
        expected = [
            -(-a // b),
            -(-a % b),
            a * b,
            a >> b % 64,
            a % 2**32 // (b % 2**32),
            a << b % 64,
        ]
        expected.append(32 - (b % 2**32).bit_length())
        assert list(struct.unpack("<7Q", io)) == [value % 2**64 for value in expected]


def test_concurrent_builds_agree(folder: Path) -> None:
    with ThreadPoolExecutor(4) as pool:
        built = set(pool.map(build, [folder / "main.c"] * 4))
    assert len(built) == 1
    assert "entry" in symbols(built.pop())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("int entry(void) { return missing_name; }", r"(?s)main\.c:1.*missing_name"),
        ('__asm__(".global far; .text; .byte far; .bss; far: .word 0");', "cannot link"),
    ],
)
def test_failures_quote_the_tool(folder: Path, compiler: str, text: str, message: str) -> None:
    (folder / "main.c").write_text(text)
    with pytest.raises(LeaklabError, match=message):
        build(folder / "main.c", compiler=compiler)


@pytest.mark.parametrize("option", ["core", "compiler", "opt"])
def test_unknown_options_list_the_choices(folder: Path, option: str) -> None:
    with pytest.raises(LeaklabError, match="'other'; choose from"):
        build(folder / "main.c", **{option: "other"})
