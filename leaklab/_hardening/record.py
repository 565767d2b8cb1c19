"""What `harden` changed, what that costs, and what is left."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from leaklab._findings.finding import Finding
from leaklab._findings.verdict import Verdict
from leaklab._gate.record import GateRecord

Cause = Literal[
    "source",
    "compiler",
    "value",
    "layout",
    "masking",
    "unmasked",
    "library",
    "instruction",
    "timing",
]


@dataclass(frozen=True)
class Change:
    """One instruction that is new or altered."""

    file: str
    """The written assembly file, in which it is on `line`."""
    line: int
    instruction: str
    action: str
    reason: str


@dataclass(frozen=True)
class Cost:
    cycles: float
    """An estimate for the whole call, at zero wait states."""
    bytes: int
    """Of the instructions from the target's own sources."""


@dataclass(frozen=True)
class Remaining:
    """A finding that is still there."""

    finding: Finding
    cause: Cause
    expression: str
    """Its line of source, if that is at hand."""
    advice: str


@dataclass(frozen=True, eq=False)
class HardeningRecord:
    manifest: Path
    files: list[Path]
    before: GateRecord = field(repr=False)
    after: GateRecord = field(repr=False)
    """The whole gate on the result, with a seed of its own and four times the traces."""
    changes: list[Change] = field(repr=False)
    remaining: list[Remaining] = field(repr=False)
    reasons: list[str]
    """Why the result does not pass, beyond what `after` says."""
    cost_before: Cost
    cost_after: Cost
    cost_of_wiping_everywhere: Cost | None
    """None if that would not assemble."""
    equal_outputs: dict[str, int]
    """By engine: on how many random inputs the result was compared with the original."""
    not_hardened: dict[str, int] = field(repr=False)
    """By function: the instructions that no test saw run."""
    tests: int
    """How many drafts were built and tested."""

    @property
    def passed(self) -> bool:
        return self.after.passed and not self.reasons

    @property
    def verdict(self) -> Verdict:
        return "inconclusive" if self.reasons and self.after.passed else self.after.verdict

    def to_json(self) -> dict[str, Any]:
        costs = {
            "before": self.cost_before,
            "after": self.cost_after,
            "wiping_everywhere": self.cost_of_wiping_everywhere,
        }
        return {
            "format_version": 1,
            "verdict": self.verdict,
            "passed": self.passed,
            "reasons": self.reasons,
            "manifest": str(self.manifest),
            "files": list(map(str, self.files)),
            "cost": {name: cost and dataclasses.asdict(cost) for name, cost in costs.items()},
            "changes": list(map(dataclasses.asdict, self.changes)),
            "remaining": [
                vars(each) | {"finding": each.finding.to_json()} for each in self.remaining
            ],
            "not_hardened": self.not_hardened,
            "equal_outputs": self.equal_outputs,
            "tests": self.tests,
            "before": self.before.to_json(),
            "after": self.after.to_json(),
        }
