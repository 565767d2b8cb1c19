"""A store of files that can be made again, which checks each one before handing it out."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from leaklab._support.scratch import scratch_folder


def cache_directory(kind: str) -> Path:
    return Path(os.environ.get("LEAKLAB_CACHE_DIR") or _default_root()).resolve() / kind


def is_writable(folder: Path) -> bool:
    """Once it has been made, if that is possible."""
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


def _default_root() -> Path:
    """The user's cache folder or, under a home that cannot be written, a private temporary one."""
    root = platformdirs.user_cache_path("leaklab")
    if is_writable(root) or not hasattr(os, "getuid"):
        return root
    spare = Path(tempfile.gettempdir(), f"leaklab-{os.getuid()}")
    with suppress(OSError):
        spare.mkdir(mode=0o700, exist_ok=True)
        if (status := spare.lstat()).st_uid == os.getuid() and not status.st_mode & 0o077:
            return spare
    return root


def digest(*parts: str | bytes) -> str:
    hashes = (hashlib.sha256(os.fsencode(part)).digest() for part in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:32]


def cached(kind: str, key: str | None, suffix: str, make: Callable[[Path], object]) -> Path:
    """The file kept under `key`. If it is missing or damaged, `make` writes it to a given path.

    A file is named by its content, which is how damage shows. Without a key it is always made.
    """
    folder = cache_directory(kind)
    record = folder / f"{key}.key"
    with suppress(OSError, ValueError):
        kept = folder / f"{record.read_text(encoding='ascii')}{suffix}"
        if key and kept.stem == digest(kept.read_bytes()):
            return kept
    # Apart from the kept files, all of which a search for abandoned scratch folders would list.
    with scratch_folder(folder / "unfinished") as scratch:
        make(made := scratch / f"made{suffix}")
        kept = made.replace(folder / f"{digest(made.read_bytes())}{suffix}")
        if key:
            (scratch / "key").write_text(kept.stem, encoding="ascii")
            (scratch / "key").replace(record)
    return kept
