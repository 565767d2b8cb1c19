"""Whether a job's result still holds: the package is the same, and so is all that the job read.

What a job imports or opens is known only once it has run. So each job leaves a record of those
files, leaklab's own modules among them, and gets a new `edition` when one of them differs.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.resources
import json
import pkgutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from leaklab import _native, schemes
from leaklab._support import ledger
from leaklab._support.cache import cache_directory, digest
from leaklab._support.files import to_json, write_text
from leaklab._support.installed import versions_of

_RECORDS = Path(".snakemake", "leaklab-read")
#: leaklab's modules are recorded by their path from here, so that an installation may move.
_INSTALLED_IN = Path(__file__).parents[2]
#: By package, the kinds of file that reach a job only through its record or its arguments.
_FOLLOWED = {
    "leaklab": (".py",),
    "leaklab._targets": (".c", ".h", ".S", ".toml"),
    "leaklab._workflows": (".yaml",),
}
#: Those that decide a number.
_LIBRARIES = ("numpy", "scipy", "scalib", "keras", "jax", "unicorn", "ziglang")
_VOLATILE = ("/proc", "/sys", "/dev")


def digest_of(path: Path) -> str:
    """Empty if there is no such file, since one that appears is a change too."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


@functools.cache
def package_digest() -> str:
    """Of what any job may use without a record: data, rules and the native library."""
    parts = [digest_of(Path(_native.__file__)), repr(versions_of(*_LIBRARIES))]
    # Schemes are found by listing their folder, so a new one changes no recorded file.
    parts += sorted(module.name for module in pkgutil.iter_modules(schemes.__path__))
    for package, followed in _FOLLOWED.items():
        root = Path(str(importlib.resources.files(package)))
        for path in sorted(root.rglob("*")):
            name = path.relative_to(root)
            is_derived = "__pycache__" in name.parts or name.parts[0] == "native"
            if path.is_file() and not is_derived and path.suffix not in followed:
                parts += [name.as_posix(), digest_of(path)]
    return digest(*parts)


@contextmanager
def reading() -> Iterator[Callable[[], dict[str, str]]]:
    """Yield what gives the digest of each file read so far."""
    with ledger.watching() as seen:
        since_ns = time.time_ns()
        yield lambda: _snapshot(seen, since_ns) | _own_modules(since_ns)


def _own_modules(since_ns: int) -> dict[str, str]:
    names = [name for name in list(sys.modules) if name.split(".")[0] in ("leaklab", "__main__")]
    files = (getattr(sys.modules[name], "__file__", None) for name in names)
    paths = sorted(Path(file) for file in files if file)
    return {
        str(path.relative_to(_INSTALLED_IN)): _digest_if_older(path, since_ns)
        for path in paths
        if path.is_relative_to(_INSTALLED_IN)
    }


def _snapshot(read: set[Path], since_ns: int) -> dict[str, str]:
    volatile = (cache_directory(""), *map(Path, _VOLATILE))
    return {
        str(path): _digest_if_older(path, since_ns)
        for path in sorted(read)
        if not any(path.is_relative_to(folder) for folder in volatile)
    }


def _digest_if_older(path: Path, since_ns: int) -> str:
    """A file that changed after `since_ns` may have been read before or after, so it is stale."""
    is_newer = path.is_file() and since_ns < path.stat().st_mtime_ns <= time.time_ns()
    return "changed during the job" if is_newer else digest_of(path)


_digest_once = functools.cache(digest_of)


def is_current(files: Mapping[str, str]) -> bool:
    return all(_digest_once(_INSTALLED_IN / name) == then for name, then in files.items())


def read_record(path: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    with suppress(OSError, ValueError, TypeError):
        record = dict(json.loads(path.read_bytes()))
        return record if isinstance(record.get("files"), dict) else {}
    return {}


def edition(job: str) -> str:
    """What Snakemake compares: the same as last time, unless a file that `job` read has changed."""
    record = read_record(path := _RECORDS / f"{job}.json")
    if record and is_current(record["files"]):
        return str(record.get("edition"))
    return digest_of(path)


def note_finished(job: str, edition: str, files: Mapping[str, str]) -> None:
    write_text(_RECORDS / f"{job}.json", to_json({"edition": edition, "files": files}))
