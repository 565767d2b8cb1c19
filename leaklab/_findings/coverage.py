"""How much of the code that handles the secret a result has seen."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from leaklab._findings.finding import Place


@dataclass(frozen=True)
class Unreached:
    """Code of one function that handled the secret only when a branch was forced."""

    function: str
    file: str | None
    line: int | None
    address: int
    instructions: int
    behind: Place
    """The branch that no input turned this way."""


@dataclass(frozen=True)
class Coverage:
    functions: tuple[str, ...]
    """Those that handled the secret in real runs. An inlined one counts under its own name too."""
    instructions: int
    """How many distinct instructions did."""
    unreached: tuple[Unreached, ...] = ()
    """The largest first."""
    untaken: tuple[Place, ...] = ()
    """The branches in `functions` that only ever went one way."""
    stand_ins: tuple[str, ...] = ()
    """Those of `functions` that leaklab supplied in place of the toolchain's."""
    runs: int = 0
    """How many inputs the secret was followed through, besides those that a search made."""
    searched: int = 0
    forced: int = 0

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)
