"""The measurements of the `calibration` workflow."""

from __future__ import annotations

import math
from collections import Counter
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

import leaklab
from leaklab._assessment.plan import Plan
from leaklab._assessment.simulated import assess_campaign
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._simulation.setup import Setup
from leaklab._support.files import to_json, write_text

LEVELS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
#: The planted bit is 1 in the fixed class and fair in the random one.
_GAP, _MEAN_VARIANCE = 0.5, 0.125


def null(
    result: Path,
    case: str,
    target: str,
    model: str,
    order: int,
    traces: int,
    runs: int,
    tails: list[str],
    seed: int,
) -> None:
    built, plan = leaklab.build(target), Plan(traces, order, against="random")
    places = {label: built.firmware.code_address(label, "tails") for label in tails}
    rows: list[dict[str, Any]] = []
    counts: Counter[tuple[str, int, str, float]] = Counter()
    for run in range(runs):
        setup = Setup.of(built, {"model": model, "seed": seed + run, "threads": 1})
        found, campaign = assess_campaign(setup, plan)
        rows.append(
            {
                "verdict": found.verdict,
                "samples": found.samples,
                "over_customary": found.max_t > 4.5,
                "over_threshold": found.max_t > found.threshold,
            }
        )
        counts.update(_tails(campaign, places) if places else {})
    keys = ("column", "order", "test", "level")
    shares = [
        dict(zip(keys, key, strict=True))
        | {"count": count, "columns": counts[key[0], key[1], key[2], 1.0]}
        for key, count in counts.items()
        if key[3] < 1
    ]
    about = {"case": case, "model": model, "order": order, "traces": traces}
    write_text(result, to_json(about | {"runs": rows, "tails": shares}))


def sound(
    result: Path, case: str, target: str, options: dict[str, Any], runs: int, seed: int
) -> None:
    """Unlike two random classes, this reaches the tests that only a fixed secret gets."""
    built, rows = leaklab.build(target), []
    for run in range(runs):
        (found,) = leaklab.check(built, seed=seed + run, threads=1, **options).assessments
        rows.append({"verdict": found.verdict, "tests": found.tests, "traces": found.traces})
    write_text(result, to_json({"case": case, "model": found.origin["model"], "runs": rows}))


def _tails(
    campaign: SimulatedCampaign, places: dict[str, int]
) -> dict[tuple[str, int, str, float], int]:
    """How many columns reach each p-value, by Welch's t and by the test that confirms it.

    Rare positions count too, although an assessment does not test them one by one.
    """
    t, evidence = (each[:, 0] for each in campaign.sums.test(campaign.classes.pairs[0]))
    counts = {}
    for label, address in places.items():
        chosen = (campaign.sums.grid.addresses == address) & ~np.isnan(t[0])
        for order in range(campaign.order):
            for level in (1.0, *LEVELS):
                welch = np.abs(t[order, chosen]) >= -NormalDist().inv_cdf(level / 2)
                bound = 2 * np.exp(-(evidence[order, chosen] ** 2) / 2)
                counts[label, order + 1, "welch", level] = int(welch.sum())
                counts[label, order + 1, "confirming", level] = int(
                    (bound.clip(0, 1) <= level).sum()
                )
    return counts


def detect(
    result: Path, target: str, traces: int, runs: int, multiples: list[float], seed: int
) -> None:
    built = leaklab.build(target)

    def assess(noise: float, run: int) -> leaklab.Assessment:
        return leaklab.tvla(built, traces=traces, model="value", noise=noise, seed=run, threads=1)

    stated, rows = assess(1, seed).detectable_effect, []
    for index, multiple in enumerate(multiples):
        noise = math.sqrt(max((_GAP / (multiple * stated)) ** 2 - _MEAN_VARIANCE, 0))
        found = sum(assess(noise, seed + index * runs + run).leaks for run in range(runs))
        effect = _GAP / math.sqrt(noise**2 + _MEAN_VARIANCE)
        rows.append({"effect": effect, "noise": noise, "runs": runs, "found": found})
    write_text(result, to_json({"traces": traces, "stated": stated, "rows": rows}))
