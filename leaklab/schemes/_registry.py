"""Finds the scheme that a target belongs to, so that general code names none."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import cast

from leaklab import schemes
from leaklab._attacks.request import Intermediate, Offer
from leaklab._support.files import suggest
from leaklab._support.plugins import Function
from leaklab._target.manifest import Manifest
from leaklab._timing.bucketing.costs import Timings
from leaklab.errors import LeaklabError


@dataclass(frozen=True)
class Scheme:
    """Each module `leaklab.schemes.NAME_attacks` has one, named SCHEME."""

    recognises: Callable[[Mapping[str, int]], bool]
    """Given the buffers' sizes by name."""
    attacks: Callable[[Mapping[str, int]], Mapping[str, Offer]] = lambda sizes: {}
    intermediates: Callable[[Mapping[str, int]], list[Intermediate]] = lambda sizes: []
    """What the general attacks aim at, in the order to try."""
    database_labels: Function | None = None
    """The one label for each trace that its published trace sets hold."""
    bucket_timings: Callable[[list[int], str, int, int], Timings] | None = None
    """Measures decryptions for `bucketing`, given the sizes, kind of primes, samples and seed."""
    chosen_secrets: ChosenSecrets | None = None


@dataclass(frozen=True)
class ChosenSecrets:
    """For a scheme whose leak grows with the weight of a secret that no input holds."""

    applies: Callable[[Mapping[str, int]], bool]
    buffer: str
    """The output that holds that secret, in the targets that give it."""
    inputs: Callable[[Mapping[str, int], int, int], dict[str, bytes]]
    """Inputs that give it this weight, from the buffers' sizes, the weight and a seed."""


def names() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules(schemes.__path__))
    return [name.removesuffix("_attacks") for name in modules if name.endswith("_attacks")]


def named(name: str) -> Scheme:
    if (name := name.strip().lower()) not in names():
        raise LeaklabError(
            f"`scheme` is {name!r}; choose from {', '.join(names())}" + suggest(name, names())
        )
    return cast(Scheme, importlib.import_module(f"{schemes.__name__}.{name}_attacks").SCHEME)


def every_scheme() -> Iterator[Scheme]:
    return map(named, names())


def find_scheme(sizes: Mapping[str, int]) -> Scheme | None:
    return next((scheme for scheme in every_scheme() if scheme.recognises(sizes)), None)


def scheme_of(manifest: Manifest) -> Scheme | None:
    """The one that the manifest names, or else the one that knows its buffers."""
    return named(manifest.scheme) if manifest.scheme else find_scheme(manifest.sizes)
