"""Loads the Python functions that users name: generators, models and labels."""

from __future__ import annotations

import importlib
import runpy
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from leaklab.errors import LeaklabError

Function = Callable[..., Any]


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except LeaklabError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if frame.filename.startswith("<") else f" at {frame.filename}:{frame.lineno}"
        raise LeaklabError(f"{what} failed{place}: {type(error).__name__}: {error}") from error


def load_function(reference: str | Function, kind: str) -> Function:
    """Resolve `file.py:name` or `module:name`. What the function raises becomes one message."""
    what = f"the {kind} {getattr(reference, '__name__', reference)}"
    if callable(reference):
        function = reference
    else:
        place, _, name = reference.rpartition(":")
        if not place:
            raise LeaklabError(f"{what} must be written file.py:function or module:function")
        with _blaming(what):
            is_file = place.endswith(".py")
            names = runpy.run_path(place) if is_file else vars(importlib.import_module(place))
        if not callable(names.get(name)):
            raise LeaklabError(f"{place} has no function {name!r}")
        function = names[name]

    def guarded(*arguments: Any) -> Any:
        with _blaming(what):
            return function(*arguments)

    return guarded
