"""The builds of a study, and the options that each command gets for each."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import leaklab
from leaklab._attacks.request import Settings
from leaklab._flows.step import reporting_failure
from leaklab._support.files import suggest
from leaklab.errors import LeaklabError
from leaklab.schemes._registry import scheme_of

Table = dict[str, Any]
#: As many as there are colours that stay apart.
_MOST_BUILDS = 8
_FIRMWARE = ("compiler", "opt", "core")
_COMMON = {*_FIRMWARE, "window", "inputs", "seed"}
#: These take the sizes and the labels under `attacks`.
_GENERAL_ATTACKS = ("cpa", "template", "neural", "sasca")
_ATTACKS = (*_GENERAL_ATTACKS, "key", "ntt")
#: These find their own window, unless their own table gives one.
_ELSEWHERE = ("ntt",)
#: The study decides these itself, or they are for trace files.
_REFUSED = {"out", "save", "update", "compilers", "opts", "fields", "firmware", "profile", "splits"}


@dataclass(frozen=True)
class Build:
    target: str
    layers: tuple[Table, ...]
    """The study's options, then the build's own."""

    def options(self, *commands: str) -> Table:
        """For the last of `commands`, of which each is more particular than the one before."""
        merged: Table = {"target": self.target}
        for layer in self.layers:
            merged |= {name: value for name, value in layer.items() if name in _COMMON}
        if set(commands) & set(_ELSEWHERE):
            merged.pop("window", None)
        for layer, command in itertools.product(self.layers, commands):
            merged |= layer.get(command, {})
        return merged

    def attack_options(self, name: str, attacks: Mapping[str, Any]) -> Table:
        shared = {key: value for key, value in attacks.items() if key != "names"}
        return (shared if name in _GENERAL_ATTACKS else {}) | self.options("attack", name)

    def offers(self, name: str, attacks: Mapping[str, Any]) -> bool:
        options = self.attack_options(name, attacks)
        with reporting_failure():
            built = leaklab.build(self.target, **{key: options.get(key) for key in _FIRMWARE})
        scheme, sizes = scheme_of(built.manifest), built.manifest.sizes
        if scheme and name in scheme.attacks(sizes):
            return True
        has_labels = options.get("labels") or (scheme and scheme.intermediates(sizes))
        return name in _GENERAL_ATTACKS and bool(has_labels)


def builds_of(settings: Mapping[str, Any]) -> dict[str, Build]:
    """By name, each target under each compiler."""
    builds, compilers = {}, settings["compilers"]
    with reporting_failure():
        study = {key: settings[key] for key in ("window", "seed")}
        study |= _checked(settings["options"], "options")
        for (variant, given), words in itertools.product(
            settings["targets"].items(), compilers or [""]
        ):
            own = dict(given) if isinstance(given, dict) else {"target": given}
            target, flags = own.pop("target"), words.replace("-", " ").split()
            layers = (study, dict(zip(_FIRMWARE, flags, strict=False)), _checked(own, variant))
            name = "-".join([variant, *flags]) if compilers[1:] else variant
            builds[name] = Build(target, layers)
        if len(builds) > _MOST_BUILDS:
            raise LeaklabError(f"a study compares up to {_MOST_BUILDS} builds, not {len(builds)}")
    return builds


def _keywords(verb: Callable[..., Any]) -> set[str]:
    parameters = inspect.signature(verb).parameters.values()
    return {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}


def _checked(given: Mapping[str, Any], place: str) -> Table:
    of_commands = {
        "tvla": _keywords(leaklab.tvla),
        "check": _keywords(leaklab.check) | {"model", "coefficients", "noise"},
        **{name: set(Settings.__optional_keys__) for name in ("attack", *_ATTACKS)},
    }
    table = _named(given, _COMMON | of_commands.keys(), place)
    for command in table.keys() & of_commands.keys():
        if not isinstance(table[command], dict):
            raise LeaklabError(f"{place}.{command} must be a table of options")
        known = of_commands[command] - _REFUSED | _COMMON - set(_FIRMWARE)
        table[command] = _named(table[command], known, f"{place}.{command}")
    return table


def _named(given: Mapping[str, Any], known: Iterable[str], place: str) -> Table:
    """Options may be spelled as flags are, with hyphens."""
    spellings = {spelling: name for name in known for spelling in (name, name.replace("_", "-"))}
    for name in (str(name) for name in given if name not in spellings):
        raise LeaklabError(f"{place} takes no option {name!r}" + suggest(name, known))
    return {spellings[name]: value for name, value in given.items()}
