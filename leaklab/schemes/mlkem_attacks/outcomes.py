"""Scoring and reporting the attacks that end in a whole key."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leaklab._attacks import scoring
from leaklab._attacks.record import AttackRecord
from leaklab._attacks.shuffling import Doubles
from leaklab.schemes._kpke import Coefficients
from leaklab.schemes.mlkem_attacks.finishing import likeliest
from leaklab.schemes.mlkem_attacks.lab import Lab


@dataclass
class Outcome:
    """The attack on one device."""

    guesses: dict[int, Coefficients] = field(default_factory=dict)
    """The likeliest small vector after each number of traces."""
    control: Coefficients = field(default_factory=lambda: np.zeros(0, np.int32))
    key: bytes | None = None
    is_proved: bool = False

    def note(self, traces: int, beliefs: Doubles, control: Doubles) -> None:
        self.guesses[traces], self.control = likeliest(beliefs), likeliest(control)

    @property
    def traces(self) -> int:
        return max(self.guesses)

    def after(self, traces: int) -> Coefficients:
        return self.guesses[max(done for done in self.guesses if done <= traces)]


def report(
    name: str,
    lab: Lab,
    scored: list[tuple[Outcome, Coefficients]],
    proof: str,
    details: dict[str, Any],
) -> AttackRecord:
    """`scored` pairs each outcome with the true vector."""
    by_key = [
        {
            "key_success": float(outcome.is_proved),
            "traces_used": outcome.traces,
            "coefficient_accuracy": float(np.mean(outcome.after(outcome.traces) == truth)),
            "control_coefficient_accuracy": float(np.mean(outcome.control == truth)),
            "chance_coefficient_accuracy": float(np.mean(truth == 0)),
        }
        for outcome, truth in scored
    ]
    metrics: dict[str, float | None] = {
        metric: float(np.mean([each[metric] for each in by_key])) for metric in by_key[0]
    }
    won = sum(outcome.is_proved for outcome, _ in scored)
    most = metrics["traces_used"] = max(outcome.traces for outcome, _ in scored)
    metrics["traces_needed"] = most if won == len(scored) else None
    curve = [
        {
            "traces": traces,
            **scoring.mean_with_band(
                "coefficient_accuracy",
                [np.mean(outcome.after(traces) == truth) for outcome, truth in scored],
                0,
                1,
            ),
            **scoring.rate_with_band(
                "key_success", [each.is_proved and each.traces <= traces for each, _ in scored]
            ),
        }
        for traces in scoring.checkpoints(most)
    ]
    summary = f"Recovered {won} of {len(scored)} keys within {scoring.traces_in_words(most)} each"
    summary += f", {proof}." if won else "."
    if won < len(scored):
        summary += (
            f" {metrics['coefficient_accuracy']:.1%} of the coefficients are right; guessing zero "
            f"gives {metrics['chance_coefficient_accuracy']:.1%}."
        )
    needed = [outcome.traces if outcome.is_proved else None for outcome, _ in scored]
    details = {"by_key": by_key, "traces_by_key": needed, "keys": len(scored), **details}
    first = scored[0][0]
    key = first.key if first.is_proved else None
    return AttackRecord(name, key, metrics, summary, details, curve, lab.victim.setup.to_json())
