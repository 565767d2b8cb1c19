"""The one rule for outputs: none is an input of the same run, or another of its outputs.

A run is one command, or one call of a public function. Whatever reads a user's file calls
`note_input`, and whatever writes goes through `files.replacing`, which asks `check_output`.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from leaklab.errors import LeaklabError

#: The arguments that name an output. They are checked before the work, and others only after it.
OUTPUT_FLAGS = frozenset(
    {"out", "save", "curves", "report", "sarif", "junit", "markdown", "annotations", "code_quality"}
)
#: What people write by hand. As an output it is a slip, as in `check --sarif a.toml b.toml`.
_HANDWRITTEN = frozenset(
    {".toml", ".yaml", ".yml", ".py", ".c", ".h", ".s", ".inc", ".ld", ".cc", ".cpp", ".hpp", ".rs"}
)


@dataclass(eq=False)
class Ledger:
    inputs: set[Path] = field(default_factory=set)
    reserved: dict[str, Path] = field(default_factory=dict)
    """By flag."""
    written: set[Path] = field(default_factory=set)
    updated: set[Path] = field(default_factory=set)
    """Inputs that the user asked to have rewritten."""


_ledger: ContextVar[Ledger | None] = ContextVar("ledger", default=None)
_in_users_code: ContextVar[bool] = ContextVar("in_users_code", default=False)
_watchers: list[Ledger] = []


def current() -> Ledger:
    """Outside a run, an empty one."""
    return _ledger.get() or Ledger()


@contextmanager
def one_run(ledger: Ledger | None = None) -> Iterator[Ledger]:
    """Start a run, or go on with the present one. Another thread passes its `ledger`."""
    token = _ledger.set(ledger := ledger or current())
    try:
        yield ledger
    finally:
        _ledger.reset(token)


@contextmanager
def watching() -> Iterator[set[Path]]:
    """Collect the inputs of every run in this process."""
    _watchers.append(watcher := Ledger())
    try:
        yield watcher.inputs
    finally:
        _watchers.remove(watcher)


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).absolute()


def _is_same(first: Path, second: Path) -> bool:
    """Pipes and devices hold nothing that could be lost."""
    try:
        return first.samefile(second) and first.is_file()
    except (OSError, ValueError):
        return "\0" not in f"{first}{second}" and os.path.realpath(first) == os.path.realpath(
            second
        )


def _among(path: Path, others: Iterable[Path]) -> bool:
    return any(_is_same(path, other) for other in list(others))


def _is_read(path: object) -> LeaklabError:
    return LeaklabError(f"{path} is an input of this run, so it cannot be written; name another")


def _remember(path: Path) -> bool:
    """Whether it is a new input. What a run made itself is none."""
    for watcher in _watchers:
        if path not in watcher.written:
            watcher.inputs.add(path)
    ledger = current()
    if is_new := path not in ledger.inputs and path not in ledger.written:
        ledger.inputs.add(path)
    return is_new


def note_input(*paths: str | os.PathLike[str]) -> None:
    for path in paths:
        if _remember(_absolute(path)) and _among(Path(path), current().reserved.values()):
            raise _is_read(path)


def reserve(arguments: Mapping[str, Any], *, may_be_handwritten: Iterable[str] = ()) -> None:
    """Check the outputs among a run's arguments, before any work is done or any is written."""
    ledger = current()
    for name in sorted(OUTPUT_FLAGS & arguments.keys()):
        given, flag = arguments[name], f"--{name.replace('_', '-')}"
        if not given or not isinstance(given, str | os.PathLike):
            continue
        path = _absolute(given)
        if path in ledger.written or ledger.reserved.get(flag) == path:
            continue
        if path.is_file() and _among(path, ledger.inputs):
            raise _is_read(given)
        if other := next((f for f, p in ledger.reserved.items() if _is_same(path, p)), None):
            raise LeaklabError(f"{other} and {flag} both name {given}; give each its own file")
        is_typed = Path(os.path.realpath(path)).suffix.lower() in _HANDWRITTEN
        if is_typed and path.is_file() and name not in may_be_handwritten:
            raise LeaklabError(
                f"{flag} would replace {given}, which looks like an input; name another file"
            )
        ledger.reserved[flag] = path


def check_output(path: Path) -> None:
    """Refuse what breaks the rule, or else note that this run writes `path`."""
    ledger, full = current(), _absolute(path)
    if full.is_file() and not _among(full, ledger.updated):
        if _among(full, ledger.inputs):
            raise _is_read(path)
        if _among(full, ledger.reserved.values()) and _among(full, ledger.written):
            raise LeaklabError(f"two outputs of this run are both {path}; give each its own file")
    for each in (ledger, *_watchers):
        each.written.add(full)


def allow_update(path: Path) -> None:
    note_input(path)
    current().updated.add(_absolute(path))


@contextmanager
def in_users_code(ledger: Ledger) -> Iterator[None]:
    """What a user's function opens or imports is an input too."""
    _listen()
    token = _in_users_code.set(True)
    try:
        with one_run(ledger):
            yield
    finally:
        _in_users_code.reset(token)


@functools.cache
def _listen() -> None:
    def hear(event: str, details: tuple[Any, ...]) -> None:
        if event not in ("open", "import") or not _in_users_code.get():
            return
        # An import names its file only for a compiled module; others are opened.
        name = details[0] if event == "open" else details[1]
        is_read = event == "import" or not details[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
        if is_read and isinstance(name, str | bytes | os.PathLike):
            path = _absolute(os.fsdecode(name))
            if path.parent.name == "__pycache__":
                path = path.parent.with_name(f"{path.name.partition('.')[0]}.py")
            _remember(path)

    sys.addaudithook(hear)
