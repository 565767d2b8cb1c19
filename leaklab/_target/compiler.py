"""Cross-compile firmware into a content-addressed cache of objects and ELF files."""

from __future__ import annotations

import importlib.util
import os
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from leaklab._support.cache import cached, digest
from leaklab._target.cores import find_core
from leaklab._target.objects import Unit, bundle_digest, bundle_folder, run_tool
from leaklab.errors import LeaklabError

COMPILERS = ("clang", "gcc")
OPTIMISATIONS = ("O0", "O1", "O2", "O3", "Os", "Oz", "Og")

_CODE_FLAGS = ("-mthumb", "-g", "-ffreestanding", "-fno-unwind-tables", "-fno-stack-protector")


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
    is_bundled: bool = False,
) -> Path:
    """Build C and assembly `sources` and return the path of the cached ELF.

    No section is discarded, so a manifest may name any function or label; `call` also pulls
    its symbols out of libraries.
    """
    level = opt.removeprefix("-")
    if level not in OPTIMISATIONS:
        raise LeaklabError(f"unknown optimisation {opt!r}; choose from {', '.join(OPTIMISATIONS)}")
    tools = find_toolchain(compiler, core)
    common = bundle_folder() / "common"
    base = [*tools.compile, *_CODE_FLAGS, "-idirafter", str(common / "runtime" / "include")]
    search = [folder.resolve() for folder in includes]
    command = [
        *base,
        f"-{level}",
        *(f"-I{folder}" for folder in search),
        *(f"-D{name}={value}" for name, value in sorted(defines.items())),
    ]
    bundle = bundle_digest()
    units = [
        Unit(_checked(source), command, tools.identity, bundle=bundle if is_bundled else None)
        for source in sources
    ]
    units += [
        Unit(common / "runtime" / name, [*base, "-O2"], tools.identity, bundle=bundle)
        for name in tools.runtime
    ]
    try:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = [built for built, _ in pool.map(Unit.build, units)]
        return _link(objects, common / "link.ld", call, flash, tools)
    except OSError as error:
        raise LeaklabError(
            f"cannot build the firmware: {error}; LEAKLAB_CACHE_DIR sets where builds are kept"
        ) from error


def find_toolchain(compiler: str, core: str) -> Toolchain:
    """Locate `compiler` without running it, or say how to install it."""
    chosen = find_core(core)
    floats = (f"-mfpu={chosen.fpu}", "-mfloat-abi=hard") if chosen.fpu else ("-mfloat-abi=soft",)
    triple, cpu = chosen.triple, (f"-mcpu={chosen.cpu}", *floats)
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


def _link(
    objects: Sequence[Path], script: Path, call: Sequence[str], flash: int, tools: Toolchain
) -> Path:
    layout = f"FLASH_ORIGIN = {flash:#x};\n{script.read_text()}"
    command = [*tools.link, *(word for name in call for word in ("-u", name))]
    command += [*map(str, objects), *tools.libraries]

    def link(elf: Path) -> None:
        elf.with_name("link.ld").write_text(layout)
        files = ["-T", str(elf.with_name("link.ld")), "-o", str(elf)]
        run_tool([*command, *files], "cannot link the firmware")

    # Objects are named by their content. Any other input must go into the key by its bytes.
    return cached("firmware", digest(tools.identity, layout, *command), ".elf", link)


def _checked(source: Path) -> Path:
    if not source.is_file():
        raise LeaklabError(f"source file {source} does not exist")
    if source.suffix not in (".c", ".S", ".s"):
        raise LeaklabError(f"cannot compile {source}: sources must end in .c, .S or .s")
    return source.resolve()


def _installed_version(program: str) -> str:
    path = Path(program).resolve()
    return f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}"
