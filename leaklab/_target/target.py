"""A manifest with its firmware built and laid out."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from leaklab._support.arguments import public_verb
from leaklab._support.files import input_bytes, read_bytes
from leaklab._target.catalogue import Reference, find_manifest, read_manifest
from leaklab._target.cores import find_core
from leaklab._target.firmware import MOST_IMAGE_BYTES, Firmware
from leaklab._target.images import is_unlinked
from leaklab._target.layout import Layout
from leaklab._target.manifest import Manifest
from leaklab._target.starting import lay_out
from leaklab.errors import LeaklabError


@dataclass(frozen=True, repr=False)
class Target:
    """Firmware ready to run. `leaklab.build` makes one, and every verb takes one."""

    name: str
    core: str
    compiler: str | None
    """None, like `opt`, for an ELF that the user built."""
    opt: str | None
    reference: Reference
    manifest: Manifest
    firmware: Firmware
    layout: Layout
    consulted: dict[str, Target] = field(default_factory=dict, compare=False)
    """What `with_operation` has given out, which an experiment must then hold too."""

    def __repr__(self) -> str:
        return f"Target({self.name!r}, core={self.core!r})"

    @property
    def path(self) -> Path:
        """Of the manifest."""
        return self.reference.path

    @property
    def elf(self) -> Path:
        return self.firmware.path

    def to_json(self) -> dict[str, Any]:
        return {
            "target": self.name,
            "core": self.core,
            "compiler": self.compiler,
            "opt": self.opt,
            "elf_sha256": self.firmware.digest,
        }

    def altered(self, **changes: Any) -> Target:
        """The same firmware under other keys of the manifest."""
        manifest = self.manifest.model_copy(update=changes)
        return replace(self, manifest=manifest, layout=lay_out(manifest, self.firmware))

    def with_buffers_apart(self) -> Target:
        """With room around each buffer. Addresses show in samples, so this is not for power."""
        return replace(self, layout=lay_out(self.manifest, self.firmware, apart=True))

    def sized_for(self, inputs: Mapping[str, bytes | str]) -> Target:
        """With each buffer of variable length as long as its input."""
        buffers, growth = self.manifest.buffers, {}
        for name, value in inputs.items():
            if name in buffers and (most := buffers[name].max_size):
                if (size := len(input_bytes(name, value))) > most:
                    raise LeaklabError(
                        f"the input {name!r} has {size:,} bytes; the limit is {most:,}"
                    )
                growth[name] = size - buffers[name].size
        resized = {
            name: buffer.model_copy(update={"size": max(buffer.size + more, 0), "fixed": None})
            for name, buffer in buffers.items()
            if (more := growth.get(buffer.grows_with or name))
        }
        return self.altered(buffers=buffers | resized) if resized else self

    def with_operation(self, operation: str) -> Target:
        """The same firmware under another operation of the manifest's file."""
        manifest = read_manifest(replace(self.reference, operation=operation))
        other = replace(self, consulted={}).altered(**dict(manifest) | {"core": self.core})
        self.consulted[operation] = other
        return other


TargetLike: TypeAlias = Target | str | os.PathLike[str]


@public_verb
def build(
    target: TargetLike,
    *,
    compiler: str | None = None,
    opt: str | None = None,
    core: str | None = None,
) -> Target:
    """Load a manifest or `scheme/variant:operation`, compiling its sources if they changed.

    Sources are built by Clang at O3 for the manifest's core, unless told otherwise.
    """
    if isinstance(target, Target):
        if compiler or opt or core:
            raise LeaklabError("this target is already built; pass the options to leaklab.build")
        return target
    reference, manifest = find_manifest(target)
    return build_manifest(os.fspath(target), reference, manifest, compiler, opt, core)


def build_manifest(
    name: str,
    reference: Reference,
    manifest: Manifest,
    compiler: str | None,
    opt: str | None,
    core: str | None,
) -> Target:
    path = reference.path
    if core:
        manifest = manifest.model_copy(update={"core": find_core(core).name})
    if manifest.elf and (compiler or opt):
        raise LeaklabError(f"{path} names an ELF, so --compiler and --opt have nothing to build")
    if not manifest.elf:
        compiler = (compiler or "clang").lower()
        levels = [flag for flag in manifest.cflags if flag.startswith("-O")]
        opt = opt or (levels[-1] if levels else "O3")
        opt = "O" + (opt.lower().removeprefix("-").removeprefix("o") or "1")
    firmware = load_firmware(manifest, path, compiler, opt)
    try:
        layout = lay_out(manifest, firmware)
    except LeaklabError as error:
        raise LeaklabError(f"{path}: {error}") from error
    return Target(name, manifest.core, compiler, opt, reference, manifest, firmware, layout)


def load_firmware(
    manifest: Manifest, path: Path, compiler: str | None = None, opt: str | None = None
) -> Firmware:
    """The image that the manifest at `path` names, built or linked if need be."""
    content = read_bytes(manifest.elf, "ELF file", MOST_IMAGE_BYTES) if manifest.elf else b""
    if manifest.elf and not is_unlinked(content):
        return Firmware(manifest.elf, content, manifest.base)

    from leaklab._target.compiler import compile_firmware
    from leaklab._target.objects import bundle_folder

    calls = (manifest, *manifest.setup, *manifest.then)
    elf = compile_firmware(
        [manifest.elf] if manifest.elf else manifest.sources,
        includes=manifest.includes,
        defines=manifest.defines,
        call=[each.call for each in calls if isinstance(each.call, str)],
        core=manifest.core,
        compiler=compiler or "clang",
        opt=opt or "O3",
        flash=manifest.memory.flash.start,
        is_bundled=path.resolve().is_relative_to(bundle_folder()),
        flags=manifest.cflags,
        folder=path.resolve().parent,
        stubs=[*manifest.stubs, *(port.at for port in manifest.ports.values())],
    )
    return Firmware(elf)
