"""Lets NumPy's numbers stand wherever Python's do."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
R = TypeVar("R")


def _plain(value: Any) -> Any:
    if getattr(value, "ndim", None) == 0:
        return value.item()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if type(value) in (list, tuple) else value


def takes_numpy(verb: Callable[P, R]) -> Callable[P, R]:
    """A keyword that is a flat array becomes a list, and each NumPy number Python's own."""

    @functools.wraps(verb)
    def converting(*arguments: P.args, **keywords: P.kwargs) -> R:
        for name, value in keywords.items():
            is_flat = getattr(value, "ndim", None) == 1
            keywords[name] = _plain(list(cast(Any, value)) if is_flat else value)
        return verb(*arguments, **keywords)

    return converting
