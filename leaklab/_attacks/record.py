"""What an attack returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class AttackRecord:
    name: str
    key: bytes | None
    """The key, if the attacker could confirm it without knowing it."""
    metrics: dict[str, float | None]
    """The figures of merit; None for one that needs a secret which the traces do not hold."""
    summary: str
    details: dict[str, Any] = field(repr=False)
    curve: list[dict[str, Any]] = field(repr=False)
    origin: dict[str, Any] = field(repr=False)

    @property
    def best_guess(self) -> str | None:
        """In hex, with `?` for what was not attacked. None for an attack that guesses no bytes."""
        return self.details.get("best_guess")

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "attack": self.name,
            "key": self.key and self.key.hex(),
            "summary": self.summary,
            "metrics": self.metrics,
            **self.details,
            "curve": self.curve,
            **self.origin,
        }
