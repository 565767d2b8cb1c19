"""Brings sections of the first format, which knew no callers, into today's."""

from __future__ import annotations

import re
from typing import Any

from leaklab import _native

_CLASSES = ["average", "sparse", "dense"]
_MEASURES = ("order", "gaps", "visits")


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    """What is malformed passes through, for the schema to name.

    An update rewrites only the sections that it checked. It marks each other one with the version
    that it is in.
    """
    version, sections = content.get("format_version"), content.get("target", [])
    if version not in (1, 2) or not isinstance(sections, list):
        return content
    return content | {
        "format_version": 2,
        "target": [
            _section(each)
            if isinstance(each, dict) and each.get("format_version", version) == 1
            else each
            for each in sections
        ],
    }


def _section(old: dict[str, Any]) -> dict[str, Any]:
    test, entries = str(old.get("test")).lower(), old.get("finding", [])
    highest = int(found[1]) if (found := re.search(r"\border +(\d)", test)) else 1
    tests = [f"moment {order}" for order in range(1, highest + 1)]
    return {name: value for name, value in old.items() if name != "format_version"} | {
        "order": highest,
        "classes": _CLASSES,
        "only_tests": tests + ["tuple 2"] * ("bivariate" in test),
        "finding": list(map(_entry, entries)) if isinstance(entries, list) else entries,
    }


def _entry(old: Any) -> Any:
    if not isinstance(old, dict):
        return old
    route = {"callers": "any"} | {name: old[name] for name in _MEASURES if name in old}
    entry = {name: value for name, value in old.items() if name not in _MEASURES}
    names = {name: _demangled(old[name]) for name in ("function", "inlined_in") if name in old}
    return entry | names | {"paths": [route]}


def _demangled(name: Any) -> Any:
    """C++ names were stored as the linker has them."""
    if isinstance(name, list):
        return list(map(_demangled, name))
    return _native.Elf.demangle(name) if isinstance(name, str) else name
