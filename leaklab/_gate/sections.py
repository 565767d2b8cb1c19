"""Reads a baseline, and finds the section that speaks for a target, build and test."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from leaklab._gate.baseline import VERSION, Baseline, Key, Reviewed
from leaklab._gate.migration import migrated
from leaklab._models.model import Model, bundled_models, load_model
from leaklab._support.files import read_toml
from leaklab._support.schema import validate
from leaklab.errors import LeaklabError

Sections = Mapping[Key, Reviewed]
_MOST_NAMED = 3


def read(path: Path) -> Sections:
    """In the file's order, by the normal form of their keys."""
    content = migrated(read_toml(path, "baseline"))
    sections: dict[Key, Reviewed] = {}
    for section in validate(Baseline, content, path, newest=VERSION).targets:
        if sections.setdefault(section.key.normal(), section) is not section:
            raise LeaklabError(f"{path} lists {section.key} twice; merge the two")
    return sections


def find(sections: Sections, key: Key, model: Model) -> tuple[Reviewed | None, set[str] | None]:
    """The key's section, or else the one under the widest bundled model that is a part of `model`.

    With the latter come the components that it saw.
    """
    key = key.normal()
    if key in sections:
        return sections[key], None
    own, comma, flags = key.test.partition(",")
    parts: list[tuple[Reviewed | None, set[str] | None]] = []
    for name in sorted(bundled_models().keys() - {"elmo"}) if own != "timing" else ():
        if section := sections.get(key._replace(test=name + comma + flags)):
            weights = load_model(name, None, None).weights
            if weights.items() <= model.weights.items():
                parts.append((section, set(weights)))
    return max(parts, key=lambda part: len(part[1] or ()), default=(None, None))


def absence(sections: Sections, key: Key) -> str:
    """Says that there is no section, and names those that may have been meant."""
    wanted = key.normal()
    near = [each.key for other, each in sections.items() if other.name == wanted.name]
    near = near or [each.key for other, each in sections.items() if other[1:] == wanted[1:]]
    named = "; ".join(map(str, near[:_MOST_NAMED])) + "; and more" * (len(near) > _MOST_NAMED)
    said = f"The baseline has no section for {key}, so every finding is new."
    return said + f" It has {named}." * bool(near)
