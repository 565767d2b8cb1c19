"""What every public function does with its arguments."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from leaklab._support.installed import naming_what_is_missing
from leaklab._support.ledger import one_run, reserve
from leaklab.errors import LeaklabError

P = ParamSpec("P")
R = TypeVar("R")

#: Counts for which more is always allowed, up to what a machine's word can hold.
_UNBOUNDED, _LARGEST = ("memory", "distance", "every"), 1 << 40
#: By the identity of each living result: the files that it was made from.
_INPUTS_OF: dict[int, frozenset[Path]] = {}


def _plain(value: Any) -> Any:
    if getattr(value, "ndim", None) == 0:
        return value.item()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if type(value) in (list, tuple) else value


def _check_number(name: str, value: object) -> None:
    """What no flag can mean, and native code could not take."""
    flag = f"--{name.replace('_', '-')}"
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, float) and not math.isfinite(each):
            raise LeaklabError(f"{flag} cannot be {each}")
        if isinstance(each, int) and name in _UNBOUNDED and each > _LARGEST:
            raise LeaklabError(f"{flag} must be at most {_LARGEST:,}, not {each}")


def guards_files(function: Callable[P, R]) -> Callable[P, R]:
    """Make each call a run under the rule for outputs. An earlier result brings its inputs."""

    @functools.wraps(function)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> R:
        with naming_what_is_missing(), one_run() as ledger:
            for value in (*arguments, *keywords.values()):
                ledger.inputs |= _INPUTS_OF.get(id(value), frozenset())
            # A function checks for itself what its `out` ends in.
            reserve(keywords, may_be_handwritten=["out"])
            result = function(*arguments, **keywords)
            with suppress(TypeError):  # None, a path or a list leads to no further output.
                weakref.finalize(result, _INPUTS_OF.pop, id(result), None)
                _INPUTS_OF[id(result)] = frozenset(ledger.inputs)
            return result

    return guarded


def public_verb(verb: Callable[P, R]) -> Callable[P, R]:
    """As `guards_files`. A flat array also becomes a list, and each NumPy number Python's own."""
    guarded = guards_files(verb)

    @functools.wraps(verb)
    def converting(*arguments: P.args, **keywords: P.kwargs) -> R:
        for name, value in keywords.items():
            is_flat = getattr(value, "ndim", None) == 1
            keywords[name] = _plain(list(cast(Any, value)) if is_flat else value)
            _check_number(name, keywords[name])
        return guarded(*arguments, **keywords)

    return converting
