"""From a target's name to its manifest: bundled names, `extends` and `[operations]`."""

from __future__ import annotations

import importlib.resources
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leaklab._support.files import read_toml, suggest
from leaklab._support.schema import validate
from leaklab._target.manifest import Manifest
from leaklab.errors import LeaklabError

Table = dict[str, Any]
_DEEPEST_EXTENDS = 8


@dataclass(frozen=True)
class Listing:
    """A bundled target."""

    name: str
    description: str


def _bundled() -> dict[str, Path]:
    root = Path(str(importlib.resources.files("leaklab._targets")))
    paths = sorted(root.glob("*/*/[!_]*.toml"))
    return {f"{path.parent.name}/{path.stem}": path for path in paths}


def targets() -> list[Listing]:
    """List the bundled targets."""
    listings = []
    for name, path in _bundled().items():
        table = _read(path)
        for operation, own in table["operations"].items():
            parts = (own.get("description"), table.get("description"))
            listings.append(Listing(f"{name}:{operation}", ". ".join(filter(None, parts))))
    return listings


def operations_of(manifest: Path) -> list[str]:
    return list(_read(manifest).get("operations", {}))


@dataclass(frozen=True)
class Reference:
    """What `scheme/variant:operation`, `file.toml` or `file.toml:operation` says."""

    name: str
    """As typed, without the operation."""
    operation: str
    """Empty if none was given."""
    path: Path
    is_bundled: bool

    def spelled(self, folder: Path | None = None) -> str:
        """A text for the same target, with a file's path absolute, or relative to `folder`."""
        path = os.path.relpath(self.path.resolve(), folder) if folder else self.path.absolute()
        name = self.name if self.is_bundled else Path(path).as_posix()
        return f"{name}:{self.operation}" if self.operation else name


def split_file(text: str, folder: Path = Path()) -> tuple[str, str]:
    """`FILE` or `FILE:NAME` as its two parts. A file's own name may hold a colon."""
    name, colon, part = text.rpartition(":")
    return (name, part) if colon and not os.path.isfile(folder / text) else (text, "")  # noqa: PTH113


def find_manifest(target: str | os.PathLike[str]) -> tuple[Reference, Manifest]:
    if not isinstance(target, str | os.PathLike):
        raise LeaklabError(
            f"a {type(target).__name__} is no target; give a name or a path, or traces as an array"
        )
    name, operation = split_file(os.fspath(target))
    is_file = Path(name).is_file()
    path = Path(name) if is_file else _bundled().get(name.lower())
    if path is None:
        raise LeaklabError(
            f"{name!r} is neither a manifest file nor a bundled target (see `leaklab targets`)"
            + suggest(name, _bundled())
        )
    reference = Reference(name, operation, path, not is_file)
    return reference, read_manifest(reference)


def read_manifest(reference: Reference) -> Manifest:
    return validate(Manifest, merged_table(reference), reference.path)


def merged_table(reference: Reference) -> Table:
    """The keys of one operation, with those of the files that it extends."""
    name, operation, path = reference.name, reference.operation, reference.path
    table = _read(path)
    operations = table.pop("operations", {})
    if not isinstance(operations, dict) or not all(type(t) is dict for t in operations.values()):
        raise LeaklabError(f"{path}: each operation must be a table, as in [operations.encrypt]")
    if operation or len(operations) > 1:
        if operation not in operations:
            choices = ", ".join(f"{name}:{known}" for known in operations) or name
            raise LeaklabError(f"no operation {operation!r} in {name}; choose from {choices}")
        table = _merge(table, operations[operation])
    elif operations:
        table = _merge(table, *operations.values())
    return table


def _read(path: Path, depth: int = 0) -> Table:
    if depth > _DEEPEST_EXTENDS:
        raise LeaklabError(f"{path}: `extends` goes round in a circle")
    table = read_toml(path, "manifest")
    _anchor(table, path.parent)
    bases = table.pop("extends", [])
    merged: Table = {}
    for base in bases if isinstance(bases, list) else [bases]:
        merged = _merge(merged, _read(path.parent / str(base), depth + 1))
    return _merge(merged, table)


def _merge(base: Table, over: Table) -> Table:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged


def _anchor(table: Table, folder: Path) -> None:
    """Make paths relative to the file that states them. Wrong types are left to the schema."""

    def anchored(value: Any) -> Any:
        if isinstance(value, list):
            return [anchored(item) for item in value]
        return str(folder / value) if isinstance(value, str) else value

    for key in table.keys() & {"elf", "sources", "includes", "file"}:
        table[key] = anchored(table[key])
    for key in ("generator", "oracle"):
        if ".py:" in str(table.get(key)):
            table[key] = anchored(table[key])
    for key in ("buffers", "operations"):
        for inner in table[key].values() if isinstance(table.get(key), dict) else ():
            if isinstance(inner, dict):
                _anchor(inner, folder)
