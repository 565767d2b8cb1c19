"""Running a verb, and writing down all that a replay of it needs."""

from __future__ import annotations

import hashlib
import importlib.metadata
import json
import os
import platform
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import tomlkit

from leaklab._experiments.experiment_file import FILE_NAME, digest_of_file, digest_of_result
from leaklab._models import elmo_files
from leaklab._models.model import bundled_models
from leaklab._support.files import read_text, read_toml, replacing, to_json, write_text
from leaklab._target.catalogue import operations_of
from leaklab._target.target import Target, TargetLike, build
from leaklab._tracefiles.reader import Stored, is_in_memory, is_stored, is_trace_file, open_traces
from leaklab._tracefiles.writer import write_traces
from leaklab.errors import LeaklabError

_PACKAGES = ("leaklab", "numpy", "scipy", "scalib", "keras", "jax", "unicorn", "ziglang")
_BUILD_OPTIONS = ("compiler", "opt", "core")
#: These change no result.
_UNRECORDED = ("threads", "progress", "save")
_OWN_OPERATION = "recorded"


class Result(Protocol):
    def to_json(self) -> dict[str, Any]: ...


R = TypeVar("R", bound=Result)


class _Bundle:
    """The files that an experiment names. Each gets a name from its content, so none clashes."""

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        self.digests: dict[str, str] = {}
        self.copied: dict[str, Path] = {}
        self.elsewhere: dict[str, str] = {}

    def _name(self, path: Path, digest: str) -> str:
        return re.sub(r"[^\w.-]", "_", f"{digest[:8]}-{path.name[-100:]}", flags=re.ASCII)

    def text(self, path: Path, content: str) -> str:
        self.texts[name := self._name(path, hashlib.sha256(content.encode()).hexdigest())] = content
        return name

    def file(self, path: str | os.PathLike[str], *, copy: bool = True) -> str:
        path = Path(path).absolute()
        digest = digest_of_file(path)
        self.digests[name := self._name(path, digest)] = digest
        if copy:
            self.copied[name] = path
        else:
            self.elsewhere[name] = str(path)
        return name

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
        if "python" in content:
            content["python"] = self.function(content["python"], folder)
        if "coefficients" in (elmo := content.get("elmo", {})):
            elmo["coefficients"] = self.coefficients(elmo["coefficients"], folder)
        return self.text(Path(name), tomlkit.dumps(content))

    def manifest(self, target: Target) -> dict[str, Any]:
        content = target.manifest.model_dump(
            mode="json", exclude_defaults=True, exclude={"sources", "includes", "oracle"}
        )
        if "generator" in content:
            content["generator"] = self.function(content["generator"])
        for buffer in content.get("buffers", {}).values():
            buffer |= {"file": self.file(buffer["file"])} if "file" in buffer else {}
        return content | {"elf": self.file(target.elf)}

    def option(self, name: str, value: Any) -> Any:
        if name == "inputs":
            return {n: each if isinstance(each, str) else each.hex() for n, each in value.items()}
        if name == "fields":
            return {
                n: self.file(source, copy=False) if source.lower().endswith(".npy") else source
                for n, source in value.items()
            }
        stores: dict[str, Callable[[str], str]] = {
            "model": self.model,
            "coefficients": self.coefficients,
            "labels": self.function,
            "network": self.function,
            "load": self.file,
            "profile": lambda path: self.file(path, copy=False),
        }
        return stores[name](os.fspath(value)) if name in stores else value


def record(
    out: str | os.PathLike[str],
    heading: Mapping[str, str],
    run: Callable[..., R],
    target: TargetLike | Stored,
    options: Mapping[str, Any],
) -> R:
    """`heading` names the verb, which `run` runs on a target and its options."""
    options = {name: value for name, value in options.items() if value is not None}
    if function := next(
        (n for n, v in options.items() if callable(v) and n not in _UNRECORDED), None
    ):
        raise LeaklabError(
            f"an experiment cannot hold a function; give `{function}` as FILE.py:NAME"
        )
    target = _saved(target, options, Path(out))
    kept = {name: value for name, value in options.items() if name not in _UNRECORDED}
    bundle, source = _Bundle(), dict[str, Any]()
    if is_trace_file(target):
        result = run(target, **options)
        source["trace_file"] = bundle.file(str(target), copy=False)
    else:
        built = build(
            cast(TargetLike, target), **{name: options.pop(name, None) for name in _BUILD_OPTIONS}
        )
        result = run(built, **options)
        source["build"] = _describe(built, bundle)
        kept = {"engine": "lockstep", "model": "transition", **kept}
    kept = {name: value for name, value in kept.items() if name not in _BUILD_OPTIONS}
    stored = {name: bundle.option(name, value) for name, value in {"seed": 0, **kept}.items()}
    printed = json.loads(to_json(result.to_json()))
    versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    content = {
        "format_version": 1,
        **heading,
        "versions": versions | {"python": platform.python_version()},
        **source,
        "options": stored,
        "texts": bundle.texts,
        "files": bundle.digests,
        "elsewhere": bundle.elsewhere,
        "result": printed,
        "result_sha256": digest_of_result(printed),
    }
    for name, path in bundle.copied.items():
        with replacing(Path(out, name)) as scratch:
            shutil.copyfile(path, scratch)
    write_text(Path(out, FILE_NAME), to_json(content))
    return result


def _saved(target: TargetLike | Stored, options: dict[str, Any], out: Path) -> TargetLike | Stored:
    """Arrays become files in the experiment's folder, and the options name those instead."""

    def saved(arrays: Stored, name: str) -> Path:
        with open_traces(arrays, fields=options.get("fields")) as file:
            write_traces(out / name, file)
        return out / name

    has_arrays = any(not isinstance(each, str) for each in options.get("fields", {}).values())
    profile = options.get("profile")
    if not (has_arrays or is_in_memory(target) or is_in_memory(profile)) or not is_stored(target):
        return target
    if profile is not None:
        options["profile"] = saved(profile, "profile.h5")
    target = saved(target, "traces.h5")
    options.pop("fields", None)
    return target


def _describe(target: Target, bundle: _Bundle) -> dict[str, Any]:
    """An attack may call on the manifest's other operations, as to prove a key."""
    operations = {_OWN_OPERATION: bundle.manifest(target)}
    for name in operations_of(target.path):
        try:
            operations.setdefault(name, bundle.manifest(target.with_operation(name)))
        except LeaklabError:
            continue  # It needs other firmware, so this run cannot have used it.
    return {
        "name": target.reference.spelled(),
        "compiler": target.compiler,
        "opt": target.opt,
        "operation": _OWN_OPERATION,
        "operations": operations,
    }
