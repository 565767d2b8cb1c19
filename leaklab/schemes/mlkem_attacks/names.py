"""Lets the attacks, which name buffers as FIPS 203 does, take firmware with NIST's C names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from leaklab._simulation.setup import Setup

_STANDARD_NAMES = {"sk": "dk", "pk": "ek", "ct": "c", "ss": "k"}
_T = TypeVar("_T")


def renamed(by_buffer: Mapping[str, _T]) -> dict[str, _T]:
    return {_STANDARD_NAMES.get(name, name): value for name, value in by_buffer.items()}


def with_standard_names(setup: Setup) -> Setup:
    manifest = setup.target.manifest
    if not _STANDARD_NAMES.keys() & manifest.buffers.keys():
        return setup
    args = [
        _STANDARD_NAMES.get(each, each) if type(each) is str else each for each in manifest.args
    ]
    target = setup.target.altered(buffers=renamed(manifest.buffers), args=args)
    return replace(setup, target=target, inputs=renamed(setup.inputs))
