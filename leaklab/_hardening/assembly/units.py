"""The command that compiles one of a target's sources."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from leaklab._target.compiler import _CODE_FLAGS, _CPP_FLAGS, _CPP_SUFFIXES, Toolchain, _is_text
from leaklab._target.objects import Unit, bundle_folder

is_source_text = _is_text


def source_unit(
    source: Path,
    tools: Toolchain,
    *,
    includes: Sequence[Path],
    defines: Mapping[str, str | int],
    opt: str,
    flags: Sequence[str],
    folder: Path,
) -> Unit:
    headers = bundle_folder() / "common" / "runtime" / "include"
    own = ("-ffreestanding",) if source.is_relative_to(bundle_folder()) else tools.hosted
    command = [*tools.compile, *_CODE_FLAGS, "-idirafter", str(headers), *own]
    command += [*_CPP_FLAGS * (source.suffix in _CPP_SUFFIXES), *flags, f"-{opt}"]
    command += [f"-I{each.resolve()}" for each in includes]
    command += [f"-D{name}={value}" for name, value in sorted(defines.items())]
    return Unit(source, command, tools.identity, folder if flags else None)
