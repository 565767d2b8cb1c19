"""Writes sections into a baseline. Others keep their text, and these their reasons and comments."""

from __future__ import annotations

import re
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from leaklab._gate import sections
from leaklab._gate.baseline import VERSION, Entry, Key, Reviewed, Route
from leaklab._support.files import read_text, write_text
from leaklab._support.locking import locked
from leaklab.errors import LeaklabError

_HEADER = f"""\
# Leaks that have been reviewed. `leaklab check` passes these and fails on any other.
# Say under `reason` why each is accepted; --update keeps reasons and comments.
format_version = {VERSION}
"""
_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*\''''
#: Strings come first, as they may hold anything that looks like the rest.
_TOKEN = re.compile(
    rf"{_STRING}|(?P<comment>#[^\n]*)|^[ \t]*(?P<key>\w+)[ \t]*="
    r"|^[ \t]*\[\[[ \t]*(?P<table>target(?:[ \t]*\.[ \t]*finding)?)[ \t]*\]\]",
    re.MULTILINE | re.DOTALL,
)


class Update(NamedTuple):
    section: Reviewed
    formers: Sequence[Sequence[Entry]]
    """For each of its entries, those that it continues."""
    source: Key
    """Of the section that has those."""


def write(path: Path, updates: Sequence[Update]) -> None:
    # Another run may have written since this one read, so the file is read again under the lock.
    with locked(path):
        text = read_text(path, "baseline") if path.exists() else _HEADER
        old = sections.read(path) if path.exists() else {}
        head, *parts = _split(text.replace("\r\n", "\n"), "target")
        if len(parts) != len(old):
            raise LeaklabError(f"cannot update {path}: write each section as a [[target]] table")
        before = dict(zip(old, parts, strict=True))
        head, after = _in_this_version(head, before)
        for update in updates:
            source = update.source.normal()
            entries = old[source].findings if source in old else []
            after[update.section.key.normal()] = _section(update, entries, before.get(source, ""))
        joined = "\n\n".join(part.strip("\n") for part in (head, *after.values())) + "\n"
        write_text(path, joined.replace("\n", "\r\n") if "\r\n" in text else joined)


def _split(text: str, table: str) -> list[str]:
    """What comes before the first such table, then each with the comments just above it."""
    starts = [0]
    # For the line after each comment that fills its own: where its block of comments starts.
    above: dict[int, int] = {}
    for token in _TOKEN.finditer(text):
        if token["comment"]:
            line = text.rfind("\n", 0, token.start()) + 1
            if not text[line : token.start()].strip():
                above[token.end() + 1] = above.get(line, line)
        elif token["table"] and "".join(token["table"].split()) == table:
            starts.append(above.get(token.start(), token.start()))
    return [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]


def _in_this_version(head: str, parts: dict[Key, str]) -> tuple[str, dict[Key, str]]:
    """Sections that stay in an older version say so themselves from now on."""
    document = tomlkit.parse(head)
    version = tomllib.loads(head)["format_version"]
    document["format_version"] = VERSION
    document.pop("target", None)

    def marked(part: str) -> str:
        header = next(token for token in _TOKEN.finditer(part) if token["table"])
        end = part.index("\n", header.end()) + 1
        return f"{part[:end]}format_version = {version}\n{part[end:]}"

    kept = {key: part if version == VERSION else marked(part) for key, part in parts.items()}
    return tomlkit.dumps(document), kept


def _identity(entry: Entry) -> str:
    return entry.model_dump_json(exclude={"reason", "paths"})


def _section(update: Update, entries: Sequence[Entry], text: str) -> str:
    head, *parts = _split(text, "target.finding")
    parts = parts if len(parts) == len(entries) else [""] * len(entries)
    places = defaultdict(list)
    for place, entry in enumerate(entries):
        places[_identity(entry)].append(place)
    taken: dict[int, int] = {}
    tables = []
    for entry, formers in zip(update.section.findings, update.formers, strict=True):
        for former in formers:
            if id(former) not in taken and (free := places[_identity(former)]):
                taken[id(former)] = free.pop(0)
        own = sorted(taken[id(former)] for former in formers if id(former) in taken)
        reasons = dict.fromkeys(filter(None, (entries[place].reason for place in own)))
        fields = entry.model_dump(exclude_defaults=True, exclude={"reason", "paths"})
        fields["reason"] = "; ".join(reasons)
        fields["paths"] = list(map(_fields, entry.paths))
        comments = "\n".join(parts[place] for place in own)
        tables.append((min(own, default=len(entries)), _table("target.finding", fields, comments)))
    fields = update.section.model_dump(exclude_defaults=True, exclude={"findings"})
    in_order = (table for _, table in sorted(tables, key=lambda pair: pair[0]))
    return "\n\n".join([_table("target", fields, head), *in_order])


def _fields(route: Route) -> dict[str, Any]:
    gaps = {name: sizes if sizes[1:] else sizes[0] for name, sizes in route.gaps.items()}
    return route.model_dump(exclude_defaults=True) | ({"gaps": gaps} if gaps else {})


def _table(name: str, fields: dict[str, Any], old: str) -> str:
    """A comment in the `old` text stays behind its key, or else goes above the table."""
    above, behind, key, key_line = list[str](), dict[str, str](), "", -1
    for token in _TOKEN.finditer(old):
        line = old.rfind("\n", 0, token.start()) + 1
        if token["key"]:
            key, key_line = token["key"], line
        elif comment := token["comment"]:
            if line == key_line and key in fields and behind.setdefault(key, comment) == comment:
                continue
            above.append(comment)
    lines = [
        f"{key} = {_value(value)}" + f"  {behind.get(key)}" * (key in behind)
        for key, value in fields.items()
    ]
    return "\n".join([*dict.fromkeys(above), f"[[{name}]]", *lines])


def _value(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{tomlkit.key(key).as_string()} = {_value(each)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict):
        return "[\n" + "".join(f"  {_value(each)},\n" for each in value) + "]"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    is_whole = isinstance(value, float) and value.is_integer()
    return tomlkit.item(int(value) if is_whole else value).as_string()
