"""What an assessment is asked to test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from leaklab._simulation.setup import check_trace_count
from leaklab._support.plugins import Function
from leaklab.errors import LeaklabError

_MOST_CHECKPOINTS = 10_000


@dataclass(frozen=True)
class Plan:
    traces: int
    order: int = 1
    bivariate: bool = False
    distance: int = 1000
    separate: bool = False
    vary: str | None = None
    labels: str | Function | None = None
    against: Literal["fixed", "random"] = "fixed"
    fixed_values: int = 3
    every: int | None = None
    addresses: bool = False
    controls: bool = True
    memory: int = 4096
    power: bool = True
    thorough: bool = False
    """Look again at every doubtful exceedance, even when the verdict is `leak` without it."""
    explain: bool = True
    """Find where the values of each transition met. A control needs only the verdict."""
    shards: Sequence[Path] = ()
    """The campaign's traces, as `write_shard` has summed them."""

    def __post_init__(self) -> None:
        check_trace_count(self.traces, fewest=4)
        problems = {
            "--order must be 1, 2 or 3": self.order not in (1, 2, 3),
            "--bivariate is a second-order test; add --order 2": self.bivariate and self.order != 2,
            "--fixed-values must be from 1 to 64": not 1 <= self.fixed_values <= 64,
            "--distance and --memory must be positive": min(self.distance, self.memory) < 1,
            "--against must be fixed or random": self.against not in ("fixed", "random"),
            "--labels makes the classes, so it cannot go with --vary": self.labels and self.vary,
            f"--every must be at least 4, and give at most {_MOST_CHECKPOINTS:,} points": (
                self.every is not None and self.every < max(4, self.traces / _MOST_CHECKPOINTS)
            ),
        }
        for problem in (text for text, found in problems.items() if found):
            raise LeaklabError(problem)
