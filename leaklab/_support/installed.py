"""What is installed beside leaklab."""

from __future__ import annotations

import importlib.metadata
from contextlib import suppress


def versions_of(*packages: str) -> dict[str, str]:
    """Of those that are there: a light install lacks most."""
    versions = {}
    for package in packages:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions
