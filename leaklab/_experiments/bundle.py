"""The files that an experiment names. Each gets a name from its content, so none clashes."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomlkit

from leaklab._experiments.experiment_file import BUILD_KEYS, digest_of_file, mark_of_text
from leaklab._models import elmo_files
from leaklab._models.model import bundled_models
from leaklab._support.files import input_bytes, read_text, read_toml
from leaklab._target.manifest import Buffer
from leaklab._target.target import Target
from leaklab._tracefiles.names import split_source


def is_secret(buffer: Buffer) -> bool:
    return "secret" in (buffer.role, *(part.role for part in buffer.ranges))


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.texts: dict[str, str] = {}
        self.digests: dict[str, str] = {}
        self.copied: dict[str, Path] = {}
        self.elsewhere: dict[str, str] = {}

    def _name(self, path: Path, digest: str) -> str:
        return re.sub(r"[^\w.-]", "_", f"{digest[:8]}-{path.name[-100:]}", flags=re.ASCII)

    def text(self, path: Path, content: str) -> str:
        self.texts[name := self._name(path, mark_of_text(content))] = content
        return name

    def file(self, path: str | os.PathLike[str], *, copy: bool = True) -> str:
        path = Path(path).absolute()
        digest = digest_of_file(path)
        self.digests[name := self._name(path, digest)] = digest
        if copy:
            self.copied[name] = path
        else:
            place = path.parent.resolve() / path.name
            self.elsewhere[name] = Path(os.path.relpath(place, self.folder)).as_posix()
        return name

    def traces(self, source: str) -> str:
        path, detail = split_source(source)
        return self.file(path, copy=False) + f":{detail}" * bool(detail)

    def function(self, reference: str, folder: Path = Path()) -> str:
        place, _, name = reference.rpartition(":")
        if not place.endswith(".py"):
            return reference
        return f"{self.text(Path(place), read_text(folder / place, 'Python file'))}:{name}"

    def coefficients(self, name: str, folder: Path = Path()) -> str:
        return name if name.lower() in elmo_files.PUBLISHED else self.file(folder / name)

    def model(self, name: str) -> str:
        if name.lower() in bundled_models() or ".py:" in name:
            return self.function(name)
        content, folder = read_toml(Path(name), "model file"), Path(name).parent
        content.pop("fit", None)  # It says where the capture was, and decides nothing.
        if "python" in content:
            content["python"] = self.function(content["python"], folder)
        if "coefficients" in (elmo := content.get("elmo", {})):
            elmo["coefficients"] = self.coefficients(elmo["coefficients"], folder)
        return self.text(Path(name), tomlkit.dumps(content))

    def _described(self, target: Target) -> dict[str, Any]:
        unused = {*BUILD_KEYS, "oracle"}
        content = target.manifest.model_dump(mode="json", exclude_defaults=True, exclude=unused)
        return content | {"elf": self.file(target.elf)}

    def manifest(self, target: Target, overridden: set[str]) -> dict[str, Any]:
        """`overridden` names the buffers that an input set, in place of their `fixed` value."""
        content = self._described(target)
        if "generator" in content:
            content["generator"] = self.function(content["generator"])
        for name, buffer in content.get("buffers", {}).items():
            buffer |= {"file": self.file(buffer["file"])} if "file" in buffer else {}
            if name in overridden and not buffer.get("constant"):
                buffer.pop("fixed", None)
        return content

    def other_operation(self, target: Target) -> dict[str, Any]:
        """Without its own secrets and sources of inputs, since an attack brings those."""
        content = self._described(target)
        content.pop("generator", None)
        for name, buffer in content.get("buffers", {}).items():
            buffer.pop("file", None)
            if is_secret(target.manifest.buffers[name]):
                buffer.pop("fixed", None)
        return content

    def option(self, name: str, value: Any) -> Any:
        if name == "inputs":
            return {
                n: v if isinstance(v, str) else input_bytes(n, v).hex() for n, v in value.items()
            }
        if name == "fields":
            return {
                n: self.file(source, copy=False) if Path(source).is_file() else source
                for n, source in value.items()
            }
        stores: dict[str, Callable[[str], str]] = {
            "model": self.model,
            "coefficients": self.coefficients,
            "labels": self.function,
            "network": self.function,
            "load": self.file,
            "graph": self.file,
            "profile": self.traces,
        }
        return stores[name](os.fspath(value)) if name in stores else value
