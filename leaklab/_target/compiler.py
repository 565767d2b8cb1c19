"""Cross-compile firmware into a content-addressed cache of objects and ELF files."""

from __future__ import annotations

import hashlib
import importlib.resources
import importlib.util
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from leaklab.errors import LeaklabError

COMPILERS = ("clang", "gcc")
OPTIMISATIONS = ("O0", "O1", "O2", "O3", "Os", "Oz", "Og")

_SOFT_FLOAT = ("-mfloat-abi=soft",)
_CORES = {
    "cortex-m0": ("thumbv6m-none-eabi", ("-mcpu=cortex-m0", *_SOFT_FLOAT)),
    "cortex-m0+": ("thumbv6m-none-eabi", ("-mcpu=cortex-m0plus", *_SOFT_FLOAT)),
    "cortex-m3": ("thumbv7m-none-eabi", ("-mcpu=cortex-m3", *_SOFT_FLOAT)),
    "cortex-m4": (
        "thumbv7em-none-eabihf",
        ("-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"),
    ),
}
_CODE_FLAGS = ("-mthumb", "-g", "-ffreestanding", "-fno-unwind-tables", "-fno-stack-protector")
_ASSEMBLER_INCLUDE = re.compile(rb'\.(?:include|incbin)\s+\\?"([^"\\]+)')


@dataclass(frozen=True)
class Toolchain:
    """The commands that build for one core; `identity` changes with the installed version."""

    compile: tuple[str, ...]
    link: tuple[str, ...]
    libraries: tuple[str, ...]
    runtime: tuple[str, ...]
    identity: str


def compile_firmware(
    sources: Sequence[Path],
    *,
    includes: Sequence[Path],
    defines: Mapping[str, str | int],
    call: Sequence[str],
    core: str,
    compiler: str,
    opt: str,
    flash: int = 0x08000000,
) -> Path:
    """Build C and assembly `sources` and return the path of the cached ELF.

    No section is discarded, so a manifest may name any function or label; `call` also pulls
    its symbols out of libraries. A hit starts no program.
    """
    level = opt.removeprefix("-")
    if level not in OPTIMISATIONS:
        raise LeaklabError(f"unknown optimisation {opt!r}; choose from {', '.join(OPTIMISATIONS)}")
    tools = find_toolchain(compiler, core)
    common = Path(str(importlib.resources.files("leaklab._targets").joinpath("common"))).resolve()
    base = [*tools.compile, *_CODE_FLAGS, "-idirafter", str(common / "runtime" / "include")]
    search = [folder.resolve() for folder in includes]
    command = [
        *base,
        f"-{level}",
        *(f"-I{folder}" for folder in search),
        *(f"-D{name}={value}" for name, value in sorted(defines.items())),
    ]
    units = [_Unit(_checked(source), command, search, tools) for source in sources]
    units += [_Unit(common / "runtime" / name, [*base, "-O2"], [], tools) for name in tools.runtime]
    try:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(_Unit.build, units))
        return _link(objects, common / "link.ld", call, flash, tools)
    except OSError as error:
        raise LeaklabError(
            f"cannot build the firmware: {error}; LEAKLAB_CACHE_DIR sets where builds are kept"
        ) from error


def find_toolchain(compiler: str, core: str) -> Toolchain:
    """Locate `compiler` without running it, or say how to install it."""
    if core not in _CORES:
        raise LeaklabError(f"unknown core {core!r}; choose from {', '.join(_CORES)}")
    triple, cpu = _CORES[core]
    if compiler == "clang":
        package = importlib.util.find_spec("ziglang")
        zig = package and package.origin and shutil.which("zig", path=Path(package.origin).parent)
        if not zig:
            raise LeaklabError("Clang is missing; install it with `pip install ziglang`")
        # The bare Clang and LLD inside zig: `zig cc` would first build its own run-time library.
        headers = str(Path(zig).parent / "lib" / "include")
        return Toolchain(
            compile=(zig, "clang", f"--target={triple}", *cpu, "-nostdinc", "-isystem", headers),
            link=(zig, "ld.lld"),
            libraries=(),
            runtime=("memory.c", "integer.c", "divide64.S"),
            identity=_installed_version(zig),
        )
    if compiler == "gcc":
        gcc = shutil.which("arm-none-eabi-gcc")
        if not gcc:
            raise LeaklabError(
                "arm-none-eabi-gcc is not on the PATH; install it or use --compiler clang"
            )
        return Toolchain(
            compile=(gcc, *cpu),
            link=(gcc, *cpu, "-mthumb", "-nostdlib"),
            libraries=("-lgcc",),
            runtime=("memory.c",),
            identity=_installed_version(gcc),
        )
    raise LeaklabError(f"unknown compiler {compiler!r}; choose from {', '.join(COMPILERS)}")


def cache_directory() -> Path:
    """Return the folder that holds built firmware."""
    root = os.environ.get("LEAKLAB_CACHE_DIR") or platformdirs.user_cache_dir("leaklab")
    return Path(root).resolve() / "firmware"


@dataclass(frozen=True)
class _Unit:
    """One source file and how to compile it."""

    source: Path
    command: Sequence[str]
    includes: Sequence[Path]
    tools: Toolchain

    def build(self) -> Path:
        """Return the object file, compiling unless every file last read is unchanged."""
        recipe = _digest(self.tools.identity, str(self.source), *self.command)
        record = cache_directory() / f"{recipe}.json"
        try:
            cached = self._object_path(recipe, json.loads(record.read_text()))
            if cached.exists():
                return cached
        except (OSError, ValueError):
            pass  # Never built, or a header has gone: compiling settles both.
        with _scratch() as scratch:
            output, rule = scratch / "unit.o", scratch / "unit.d"
            # The assembler looks for `.include` files only in the -I folders.
            command = [*self.command, f"-I{self.source.parent}", "-c", str(self.source)]
            if self.source.suffix != ".s":
                command += ["-MD", "-MT", "unit", "-MF", str(rule)]
            _run([*command, "-o", str(output)], f"cannot compile {self.source}")
            inputs = self._files_read(rule)
            built = self._object_path(recipe, inputs)
            output.replace(built)
            (scratch / "record").write_text(json.dumps(inputs))
            (scratch / "record").replace(record)
        return built

    def _files_read(self, rule: Path) -> list[str]:
        """List the source, the headers in its make rule and what the assembler included."""
        files = [self.source]
        if rule.exists():
            words = re.findall(r"(?:\\[ #]|\S)+", rule.read_text().replace("\\\n", " "))[1:]
            files += [Path(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")) for word in words]
        for file in files:  # Grows while it is walked, so nested includes are found.
            for name in _ASSEMBLER_INCLUDE.findall(file.read_bytes()) if file.is_file() else ():
                found = (folder / os.fsdecode(name) for folder in self._search_path())
                files += [path.resolve() for path in found if path.resolve() not in files]
        return sorted({str(file) for file in files if file.is_file()})

    def _object_path(self, recipe: str, inputs: Sequence[str]) -> Path:
        contents = [Path(name).read_bytes() for name in inputs]
        # A new header of the same name may hide the one that was read.
        namesakes = bytes(
            (folder / Path(name).name).exists() for name in inputs for folder in self._search_path()
        )
        return cache_directory() / f"{_digest(recipe, namesakes, *inputs, *contents)}.o"

    def _search_path(self) -> list[Path]:
        return [self.source.parent, *self.includes]


def _link(
    objects: Sequence[Path], script: Path, call: Sequence[str], flash: int, tools: Toolchain
) -> Path:
    layout = f"FLASH_ORIGIN = {flash:#x};\n{script.read_text()}"
    command = [*tools.link, *(word for name in call for word in ("-u", name))]
    command += [*map(str, objects), *tools.libraries]
    elf = cache_directory() / f"{_digest(tools.identity, layout, *command)}.elf"
    if not elf.exists():
        with _scratch() as scratch:
            (scratch / "link.ld").write_text(layout)
            command += ["-T", str(scratch / "link.ld"), "-o", str(scratch / "firmware.elf")]
            _run(command, "cannot link the firmware")
            (scratch / "firmware.elf").replace(elf)
    return elf


def _checked(source: Path) -> Path:
    if not source.is_file():
        raise LeaklabError(f"source file {source} does not exist")
    if source.suffix not in (".c", ".S", ".s"):
        raise LeaklabError(f"cannot compile {source}: sources must end in .c, .S or .s")
    return source.resolve()


def _installed_version(program: str) -> str:
    path = Path(program).resolve()
    return f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}"


def _digest(*parts: str | bytes) -> str:
    hashes = (hashlib.sha256(os.fsencode(part)).digest() for part in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:32]


@contextmanager
def _scratch() -> Iterator[Path]:
    """Yield a private folder inside the cache, from which renaming is atomic."""
    cache_directory().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_directory()) as folder:
        yield Path(folder)


def _run(command: Sequence[str], failure: str) -> None:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        message = f"{failure}:\n{(result.stderr or result.stdout).strip()}"
        if "undefined symbol: __aeabi_" in message:
            message += "\nClang builds have no software floating point; use --compiler gcc"
        raise LeaklabError(message)
