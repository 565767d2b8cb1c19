"""The baseline file: findings that someone has reviewed, with their reasons and comments."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import tomlkit
from pydantic import Field, FiniteFloat

from leaklab._findings.finding import Kind
from leaklab._support.files import read_text, read_toml, write_text
from leaklab._support.locking import locked
from leaklab._support.schema import AnyCase, Integer, Section, validate
from leaklab.errors import LeaklabError

_WHAT = "baseline"
_HEADER = """\
# Leaks that have been reviewed. `leaklab check` passes these and fails on any other.
# Say under `reason` why each is accepted; --update keeps reasons and comments.
format_version = 1
"""


class Entry(Section):
    """A finding, described without addresses or line numbers so that it survives other changes."""

    kind: Annotated[Kind, AnyCase]
    function: str
    inlined_in: list[str] = []
    file: str = ""
    source: str = ""
    instruction: str
    after: str = ""
    """The instruction before it, which with `offset` tells look-alikes apart."""
    offset: Integer = 0
    order: int = 0
    gaps: dict[str, FiniteFloat] = {}
    visits: int = 0
    reason: str = ""


class Key(Section):
    """What was checked."""

    name: str
    build: str
    test: str


class Reviewed(Key):
    call: str = ""
    instructions: FiniteFloat = 0
    cycles: FiniteFloat = 0
    findings: Annotated[list[Entry], Field(alias="finding")] = []

    @property
    def key(self) -> Key:
        return Key(name=self.name, build=self.build, test=self.test)


class Baseline(Section):
    format_version: Literal[1]
    targets: Annotated[list[Reviewed], Field(alias="target")] = []

    def index(self, key: Key) -> int | None:
        return next((i for i, target in enumerate(self.targets) if target.key == key), None)

    def find(self, key: Key, call: str, checked: Collection[Key]) -> Reviewed | None:
        """The target's section, or the only one that it could have had before it was renamed.

        The sections of other targets being `checked` are theirs.
        """
        index = self.index(key)
        if index is not None:
            return self.targets[index]
        unclaimed = (target for target in self.targets if target.key not in checked)
        alike = [t for t in unclaimed if (t.call, t.build, t.test) == (call, key.build, key.test)]
        return alike[0] if len(alike) == 1 else None


def read(path: Path) -> Baseline:
    baseline = validate(Baseline, read_toml(path, _WHAT), path)
    for index, target in enumerate(baseline.targets):
        if baseline.index(target.key) != index:
            raise LeaklabError(f"{path} lists {target.name} ({target.build}) twice; merge the two")
    return baseline


def write(path: Path, updates: Sequence[tuple[Reviewed, Sequence[int | None]]]) -> None:
    with locked(path):
        _write(path, updates)


def _write(path: Path, updates: Sequence[tuple[Reviewed, Sequence[int | None]]]) -> None:
    """Rewrite these targets' sections in place, and leave the others alone.

    With each section comes, for each of its findings, its place in the old section if it has one.
    """
    old = read(path) if path.exists() else Baseline(format_version=1)
    text = read_text(path, _WHAT) if path.exists() else _HEADER
    document: Any = tomlkit.parse(text.replace("\r\n", "\n"))
    for section, places in updates:
        if (index := old.index(section.key)) is None:
            _append(document, "target", {})
        table = document["target"][-1 if index is None else index]
        _assign(table, section.model_dump(exclude={"findings"}))
        kept = (
            {}
            if index is None
            else {p: e for p, e in zip(places, section.findings, strict=True) if p is not None}
        )
        findings = _tables(table, "finding")
        for place in reversed(range(len(findings))):
            if place in kept:
                _assign(findings[place], _fields(kept[place]))
            else:
                del findings[place]
        for former, entry in zip(places, section.findings, strict=True):
            if former not in kept:
                _append(table, "finding", _fields(entry))
        if not table["finding"]:
            del table["finding"]
    newline = "\r\n" if "\r\n" in text else "\n"
    write_text(path, tomlkit.dumps(document).replace("\n", newline))


def _append(parent: Any, key: str, fields: dict[str, Any]) -> None:
    table = tomlkit.table()
    table.trivia.indent = "\n"
    _assign(table, fields)
    _tables(parent, key).append(table)


def _tables(parent: Any, key: str) -> Any:
    if not parent.get(key):
        parent[key] = tomlkit.aot()
    return parent[key]


def _fields(entry: Entry) -> dict[str, Any]:
    return {name: value for name, value in entry.model_dump().items() if value or name == "reason"}


def _assign(table: Any, fields: dict[str, Any]) -> None:
    """Touch only what changed, so that comments and layout stay."""
    for name in table.keys() & Entry.model_fields.keys() - fields.keys():
        del table[name]
    for name, value in fields.items():
        if isinstance(value, dict):
            value, content = tomlkit.inline_table(), value
            value.update(content)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if table.get(name) != value:
            table[name] = value
