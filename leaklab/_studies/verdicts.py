"""The verdicts that workflows print."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from leaklab._findings.verdict import Verdict
from leaklab._target.target import TargetLike


class _Judged(Protocol):
    @property
    def verdict(self) -> Verdict | None: ...


Result = TypeVar("Result", bound=_Judged)


def in_every_class(verb: Callable[..., Result], target: TargetLike, **options: Any) -> Result:
    """`clean` needs all the classes of the gate. The first alone can settle any other verdict."""
    first = verb(target, fixed_values=1, **options)
    return verb(target, **options) if first.verdict == "clean" else first
