"""Loads the Python functions that users name: generators, models and labels."""

from __future__ import annotations

import importlib
import runpy
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from leaklab._support import ledger
from leaklab.errors import LeaklabError

Function = Callable[..., Any]
#: Is told of a reference and its kind before any of its code runs, and may raise.
Vetting = Callable[[str, str], None]

_SCHEMES = "leaklab.schemes."
#: For the whole process, so that no worker thread escapes them.
_vettings: list[Vetting] = []


@contextmanager
def vetted_by(vetting: Vetting) -> Iterator[None]:
    """Ask `vetting` before loading anything but a function of leaklab's own schemes."""
    _vettings.append(vetting)
    try:
        yield
    finally:
        _vettings.remove(vetting)


@contextmanager
def _blaming(what: str, run: ledger.Ledger) -> Iterator[None]:
    try:
        with ledger.in_users_code(run):
            yield
    except LeaklabError:
        raise
    except (Exception, SystemExit) as error:  # Its own exit status would pass for a verdict.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if frame.filename.startswith("<") else f" at {frame.filename}:{frame.lineno}"
        raise LeaklabError(f"{what} failed{place}: {type(error).__name__}: {error}") from error


def _of_a_scheme(place: str, name: str) -> Function | None:
    """What a scheme merely imports, such as a function that writes files, is not its own."""
    if not place.startswith(_SCHEMES) or not all(map(str.isidentifier, place.split("."))):
        return None
    if place.endswith(".py"):
        return None
    try:
        function = vars(importlib.import_module(place)).get(name)
    except ImportError:
        return None
    is_own = callable(function) and getattr(function, "__module__", "").startswith(_SCHEMES)
    return function if is_own else None


def _find(reference: str, kind: str, run: ledger.Ledger) -> Function:
    what = f"the {kind} {reference}"
    place, _, name = reference.rpartition(":")
    if not place:
        raise LeaklabError(f"{what} must be written file.py:function or module:function")
    if own := _of_a_scheme(place, name):
        return own
    for vetting in list(_vettings):
        vetting(reference, kind)
    if is_file := place.endswith(".py"):
        ledger.note_input(place)
    with _blaming(what, run):
        names = runpy.run_path(place) if is_file else vars(importlib.import_module(place))
    if not callable(function := names.get(name)):
        raise LeaklabError(f"{place} has no function {name!r}")
    return cast(Function, function)


def load_function(reference: str | Function, kind: str) -> Function:
    """Resolve `file.py:name` or `module:name`. What the function raises becomes one message."""
    if not callable(reference) and not isinstance(reference, str):
        raise LeaklabError(f"the {kind} must be a function, or be written file.py:function")
    what, run = f"the {kind} {getattr(reference, '__name__', reference)}", ledger.current()
    function = reference if callable(reference) else _find(reference, kind, run)

    def guarded(*arguments: Any) -> Any:
        with _blaming(what, run):
            return function(*arguments)

    return guarded
