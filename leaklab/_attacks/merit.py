"""How well general attacks did, by the true keys."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leaklab._attacks import ranking, scoring
from leaklab._attacks.shuffling import Doubles
from leaklab._inputs.population import Values

Metrics = dict[str, float | None]


@dataclass
class Outcome:
    """The attack on one key."""

    scores: dict[int, list[Doubles]]
    """Of each sub-key, after each number of traces."""
    control: list[Doubles]
    first_buffers: Values

    @property
    def final(self) -> list[Doubles]:
        return self.scores[max(self.scores)]


def needed(traces: Sequence[int], successes: Sequence[bool]) -> int | None:
    """The number of traces from which an attack keeps succeeding."""
    last_failure = max((n for n, won in zip(traces, successes, strict=True) if not won), default=0)
    return next((n for n in traces if n > last_failure), None)


def score(
    outcomes: list[Outcome], keys: list[list[int]]
) -> tuple[Metrics, list[dict[str, Any]], list[int | None]]:
    """The metrics, the curve, and the traces that each key took. `keys` is empty if unknown."""
    names = ["key_success", "guessing_entropy", "key_rank_bits", "control_key_rank_bits"]
    metrics: Metrics = dict.fromkeys([*names, "traces_needed"])
    curve: list[dict[str, Any]] = [
        {"traces": traces, "confidence": ranking.confidence(scores)}
        for traces, scores in outcomes[0].scores.items()
    ]
    if not keys:
        return metrics, curve, []
    scored, successes = list(zip(outcomes, keys, strict=True)), []
    guesses = [len(each) for each in outcomes[0].final]
    for row in curve:
        pairs = [(outcome.scores[row["traces"]], key) for outcome, key in scored]
        ranks = np.array([ranking.subkey_ranks(*pair) for pair in pairs])
        bits = [ranking.key_rank_bits(*pair) for pair in pairs]
        successes.append((ranks == 1).all(axis=1))
        row |= scoring.rate_with_band("key_success", successes[-1])
        row |= scoring.mean_with_band("guessing_entropy", ranks.mean(axis=1), 1, max(guesses))
        row |= scoring.mean_with_band("key_rank_bits", bits, 0, np.log2(guesses).sum())
    metrics |= {name: curve[-1][name] for name in names[:3]}
    controls = [ranking.key_rank_bits(outcome.control, key) for outcome, key in scored]
    metrics["control_key_rank_bits"] = float(np.mean(controls))
    traces = [row["traces"] for row in curve]
    metrics["traces_needed"] = needed(traces, np.all(successes, axis=1).tolist())
    return metrics, curve, [needed(traces, each) for each in np.transpose(successes).tolist()]


def perceived_information(outcomes: list[Outcome], keys: list[list[int]], slots: int) -> float:
    pairs = zip(outcomes, keys, strict=True)
    total = np.mean([sum(map(np.take, outcome.final, key)) for outcome, key in pairs])
    return float(total / np.log(2) / max(outcomes[0].scores) / slots)
