"""The measurements of the `attacks` workflow."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import leaklab
from leaklab._flows.settings import HOME
from leaklab._support.files import to_json, write_text
from leaklab.errors import LeaklabError


def noises_of(case: dict[str, Any], noises: list[float]) -> list[str]:
    own = [noise for noise in noises if noise <= case.get("most_noise", noise)]
    return [f"{noise:g}" for noise in own or [min(noises)]]


def attack(
    result: Path,
    experiment: Path,
    case: str,
    variant: str,
    name: str,
    target: str,
    options: dict[str, Any],
    engine: str,
    seed: int,
    model: str,
    coefficients: str | None,
    noise: float,
    threads: int,
) -> None:
    if graph := options.get("graph"):
        # A user's own file has its full path by now.
        options["graph"] = HOME / "config" / graph.replace("{}", variant)
    options |= {"engine": engine, "seed": seed, "threads": threads}
    options |= {"model": model, "coefficients": coefficients, "noise": noise}
    found = leaklab.attack(name, target, out=experiment, **options)
    if "key_success" not in found.metrics:
        raise LeaklabError(f"the attack {name!r} on {target} does not end in a key")
    cost = {"case": case, "variant": variant, "cycles": leaklab.exec(target, seed=seed).cycles}
    write_text(result, to_json(found.to_json() | cost))
