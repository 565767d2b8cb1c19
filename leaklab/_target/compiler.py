"""Cross-compile firmware into a content-addressed cache of objects and ELF files."""

from __future__ import annotations

import importlib.util
import os
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from leaklab._support.files import read_bytes
from leaklab._support.installed import how_to_add
from leaklab._target.cores import find_core
from leaklab._target.firmware import MOST_IMAGE_BYTES
from leaklab._target.images import is_unlinked
from leaklab._target.linking import Linker
from leaklab._target.objects import Unit, bundle_digest, bundle_folder, marks_folder
from leaklab.errors import LeaklabError

COMPILERS = ("clang", "gcc")
OPTIMISATIONS = ("O0", "O1", "O2", "O3", "Os", "Oz", "Og")

_CODE_FLAGS = ("-mthumb", "-g", "-fno-unwind-tables", "-fno-stack-protector")
_CPP_FLAGS = ("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics")
_CPP_SUFFIXES = (".cpp", ".cc", ".cxx")


@dataclass(frozen=True)
class Toolchain:
    """The commands that build for one core; `identity` changes with the installed version."""

    compile: tuple[str, ...]
    hosted: tuple[str, ...]
    """Flags under which it knows `memcpy` and its like, as in a real build, but needs no libc."""
    link: tuple[str, ...]
    linker_prefix: str
    """What hands an option through `link` to the linker."""
    libraries: tuple[str, ...]
    runtime: tuple[str, ...]
    identity: str


@dataclass(frozen=True)
class Settings:
    """How a target's own sources are compiled."""

    tools: Toolchain
    includes: Sequence[Path]
    defines: Mapping[str, str | int]
    level: str
    flags: Sequence[str]
    folder: Path | None

    @property
    def base(self) -> list[str]:
        headers = bundle_folder() / "common" / "runtime" / "include"
        folders = ["-idirafter", str(headers), "-isystem", str(marks_folder())]
        return [*self.tools.compile, *_CODE_FLAGS, *folders]

    def unit(self, source: Path, bundle: str | None = None) -> Unit:
        # The bundled code keeps its shares apart only if the compiler adds no calls of its own.
        own = ("-ffreestanding",) if source.is_relative_to(bundle_folder()) else self.tools.hosted
        command = [
            *self.base,
            *own,
            *_CPP_FLAGS * (source.suffix in _CPP_SUFFIXES),
            *self.flags,
            f"-{self.level}",
            *(f"-I{each.resolve()}" for each in self.includes),
            *(f"-D{name}={value}" for name, value in sorted(self.defines.items())),
        ]
        place = self.folder if self.flags else None
        return Unit(source, command, self.tools.identity, place, bundle)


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
    is_bundled: bool = False,
    flags: Sequence[str] = (),
    folder: Path | None = None,
    stubs: Sequence[str | int] = (),
) -> Path:
    """Build `sources`, of which some may be objects or archives, and return the cached ELF.

    No section is discarded, so a manifest may name any function or label. `flags` are the
    user's, and relative to `folder`. Those of `stubs` that nothing defines are given a body.
    """
    level = opt.removeprefix("-")
    if level not in OPTIMISATIONS:
        raise LeaklabError(f"unknown optimisation {opt!r}; choose from {', '.join(OPTIMISATIONS)}")
    tools = find_toolchain(compiler, core)
    common, bundle = bundle_folder() / "common", bundle_digest()
    machine = machine_flags(flags)
    checked = [_checked(source) for source in sources]
    settings = Settings(tools, includes, defines, level, flags, folder)
    units = [settings.unit(s, bundle if is_bundled else None) for s in checked if is_source_text(s)]
    support = [*settings.base, *machine, "-ffreestanding", "-O2"]
    units += [
        Unit(common / "runtime" / name, support, tools.identity, bundle=bundle)
        for name in tools.runtime
    ]

    def declarations() -> str:
        in_c = (each for each in units if each.source.suffix.lower() != ".s" and not each.bundle)
        return "".join(each.as_llvm() for each in in_c) if compiler == "clang" else ""

    link = [*tools.link, *(machine if tools.linker_prefix else [])]
    linker = Linker(
        link, tools.linker_prefix, tools.libraries, support, tools.identity, declarations
    )
    try:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = [built for built, _ in pool.map(Unit.build, units)]
        given = [source for source in checked if not is_source_text(source)]
        return linker.link(objects, given, call, stubs, flash)
    except OSError as error:
        raise LeaklabError(
            f"cannot build the firmware: {error}; LEAKLAB_CACHE_DIR sets where builds are kept"
        ) from error


def machine_flags(flags: Sequence[str]) -> list[str]:
    """Those that say what the code runs on, and so hold for every file of a build."""
    return [flag for flag in flags if flag.startswith("-m") and flag != "-mllvm"]


def find_toolchain(compiler: str, core: str) -> Toolchain:
    """Locate `compiler` without running it, or say how to install it."""
    chosen = find_core(core)
    floats = (f"-mfpu={chosen.fpu}", "-mfloat-abi=hard") if chosen.fpu else ("-mfloat-abi=soft",)
    triple, cpu = chosen.triple, (f"-mcpu={chosen.cpu}", *floats)
    if compiler == "clang":
        package = importlib.util.find_spec("ziglang")
        zig = package and package.origin and shutil.which("zig", path=Path(package.origin).parent)
        if not zig:
            raise LeaklabError(f"Clang is missing; {how_to_add('ziglang')}")
        # The bare Clang and LLD inside zig: `zig cc` would first build its own run-time library.
        headers = str(Path(zig).parent / "lib" / "include")
        return Toolchain(
            compile=(zig, "clang", f"--target={triple}", *cpu, "-nostdinc", "-isystem", headers),
            hosted=(),
            link=(zig, "ld.lld"),
            linker_prefix="",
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
            hosted=("-ffreestanding", "-fbuiltin"),
            linker_prefix="-Wl,",
            libraries=("-lgcc",),
            runtime=("memory.c",),
            identity=_installed_version(gcc),
        )
    raise LeaklabError(f"unknown compiler {compiler!r}; choose from {', '.join(COMPILERS)}")


def is_source_text(source: Path) -> bool:
    return source.suffix in (".c", ".S", ".s", *_CPP_SUFFIXES)


def _checked(source: Path) -> Path:
    if not source.is_file():
        raise LeaklabError(f"source file {source} does not exist")
    if not is_source_text(source) and not is_unlinked(
        read_bytes(source, "source", MOST_IMAGE_BYTES)
    ):
        raise LeaklabError(
            f"cannot compile {source}: sources must end in .c, .S or .s, or for C++ in .cpp, .cc "
            "or .cxx, or be objects or archives"
        )
    return source.resolve()


def _installed_version(program: str) -> str:
    path = Path(program).resolve()
    return f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}"
