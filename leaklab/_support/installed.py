"""What is installed beside leaklab, and how to add what a light install leaves out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from leaklab.errors import LeaklabError

#: The packages whose module has another name.
_PACKAGES = {"ruamel": "ruamel.yaml"}


def versions_of(*packages: str) -> dict[str, str]:
    """Of those that are there."""
    import importlib.metadata

    versions = {}
    for package in packages:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions


def how_to_add(package: str) -> str:
    """In a version that leaklab asks for. Empty if it asks for no such package."""
    import importlib.metadata

    wanted = importlib.metadata.requires("leaklab") or []
    found = (each for each in wanted if re.split(r"[^\w.-]", each)[0].lower() == package)
    return next((f"install it with `pip install '{each}'`" for each in found), "")


@contextmanager
def naming_what_is_missing() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if not (remedy := how_to_add(package := _PACKAGES.get(module, module))):
            raise
        raise LeaklabError(
            f"this needs {package}, which is missing; {remedy}, or get everything by installing "
            "leaklab again without --no-deps"
        ) from error
