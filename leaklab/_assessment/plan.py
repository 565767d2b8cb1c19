"""What an assessment is asked to test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from leaklab._inputs.classes import claimed_order
from leaklab._simulation.setup import check_trace_count
from leaklab._support.plugins import Function
from leaklab._target.manifest import Manifest
from leaklab.errors import LeaklabError

_MOST_CHECKPOINTS = 10_000
HIGHEST_ORDER = 3
#: Each further share hides a leak under the variance of one more word.
_TRACES_BY_ORDER = {1: 1, 2: 1, 3: 4}


@dataclass(frozen=True)
class Plan:
    traces: int
    order: int = 1
    bivariate: bool = False
    """Also test products of samples at different times, up to `order` of them."""
    distance: int | None = None
    """How far apart those may lie. None stands for any distance."""
    separate: bool = False
    vary: str | None = None
    labels: str | Function | None = None
    against: Literal["fixed", "random"] = "fixed"
    fixed_values: int | None = None
    classes: Sequence[str] | None = None
    every: int | None = None
    addresses: bool = False
    controls: bool = True
    memory: int = 4096
    budget: float = 1
    """Scales the work that may be spent on tuples, on probing and on rare instructions."""
    power: bool = True
    timing: bool = True
    """Follow the secret too. A control is of the power test alone."""
    distributions: bool = False
    """As the gate does: for a masked target, also test the distribution of each word."""
    probing: bool = False
    follows_shares: bool = False
    """No order was asked for, so test the one that the target's shares claim."""
    claimed: int = 1
    """What the shares or the gate's `order` claim. Up to it, samples are tested across time."""
    scales_traces: bool = False
    """No number of traces was asked for, so `traces` grows with the order."""
    thorough: bool = False
    """Look again at every doubtful exceedance, even when the verdict is `leak` without it."""
    explain: bool = True
    """Find where the values of each transition met. A control needs only the verdict."""
    shards: Sequence[Path] = ()
    """The campaign's traces, as `write_shard` has summed them."""

    def __post_init__(self) -> None:
        check_trace_count(self.traces, fewest=4)
        problems = {
            "--order must be 1, 2 or 3": self.order not in range(1, HIGHEST_ORDER + 1),
            "--bivariate is a higher-order test; add --order 2": self.bivariate and self.order < 2,
            "--distance and --memory must be positive": (
                self.memory < 1 or (self.distance is not None and self.distance < 1)
            ),
            "--budget must be from 0.001 to 1,000,000": not 1e-3 <= self.budget <= 1e6,
            "--against must be fixed or random": self.against not in ("fixed", "random"),
            "--labels makes the classes, so it cannot go with --vary": self.labels and self.vary,
            f"--every must be at least 4, and give at most {_MOST_CHECKPOINTS:,} points": (
                self.every is not None and self.every < max(4, self.traces / _MOST_CHECKPOINTS)
            ),
        }
        for problem in (text for text, found in problems.items() if found):
            raise LeaklabError(problem)

    @property
    def has_secret_classes(self) -> bool:
        return self.against == "fixed" and not self.labels

    @property
    def across(self) -> int:
        """How many samples from different times are tested together."""
        return self.order if self.bivariate else min(self.order, self.claimed)

    def for_target(self, manifest: Manifest) -> Plan:
        """With what the gate takes from the target's shares."""
        claimed = max(claimed_order(manifest, self.vary), self.order) if self.distributions else 1
        order = min(claimed, HIGHEST_ORDER) if self.follows_shares else self.order
        return replace(
            self,
            order=order,
            traces=self.traces * (_TRACES_BY_ORDER[order] if self.scales_traces else 1),
            claimed=claimed,
            scales_traces=False,
        )
