"""How long whole calls take, with no power model."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab._findings.excuses import Excuses
from leaklab._findings.verdict import Verdict
from leaklab._inputs.classes import check_variation
from leaklab._inputs.population import FRESH, Batch, Numbers
from leaklab._simulation.bench import Bench, open_bench, population_of
from leaklab._simulation.setup import Setup
from leaklab._simulation.usable_classes import usable_classes
from leaklab._timing.distances import distance_between, distance_needed
from leaklab._timing.examination import Scope, examine

Counts = NDArray[np.int64]
MEASURES = ("instructions", "cycles")
#: `clean` needs a run that would have seen two distributions part by this share of their calls.
_LARGEST_UNSEEN_DISTANCE = 0.5
_ESTIMATED = "Cycles are estimates at zero wait states; not a measurement of silicon."


@dataclass(frozen=True, eq=False)
class TimingRecord:
    instructions: Counts = field(repr=False)
    """Of each call, with every input fresh; `cycles` likewise."""
    cycles: Counts = field(repr=False)
    verdict: Verdict | None
    """Of the fixed-versus-random test; None if there was none."""
    reasons: list[str]
    distance: float | None
    """The largest gap between the distribution functions of a fixed class and the random one."""
    threshold: float | None
    classes: list[Counts] = field(repr=False)
    """Cycles of the random class, and then of each fixed one."""
    origin: dict[str, Any] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "traces": len(self.cycles),
            **{name: _summary(getattr(self, name)) for name in MEASURES},
            **{
                name: getattr(self, name)
                for name in ("verdict", "reasons", "distance", "threshold")
            },
            **self.origin,
        }


def measure_durations(
    setup: Setup, traces: int, test: bool, vary: str | None, fixed_values: int | None
) -> TimingRecord:
    origin = setup.target.to_json() | {"engine": setup.engine, "seed": setup.seed}
    origin["notes"] = [_ESTIMATED]
    # A call's time is that of all of it.
    setup = replace(setup, window=None, target=setup.target.altered(leave_out=[]))
    with open_bench(setup) as bench:
        verdict, reasons, distance, threshold, classes = (
            _test(bench, traces, vary, fixed_values) if test else (None, [], None, None, [])
        )
        population = population_of(setup)
        costs = _costs(bench, range(traces), lambda numbers: population.batch(numbers, FRESH))
    return TimingRecord(costs[0], costs[1], verdict, reasons, distance, threshold, classes, origin)


def _costs(bench: Bench, numbers: range, batch: Callable[[Numbers], Batch]) -> Counts:
    """Instructions and cycles, as two rows."""
    done, parts = 0, []
    for chunk in bench.chunks(numbers, bench.pilot(batch(np.array(numbers[:1], np.uint32)))):
        parts.append(bench.emulator.execute(batch(chunk))[1][:, 1:])
        bench.setup.progress(done := done + len(chunk), len(numbers))
    return np.concatenate(parts).T.astype(np.int64)


def _test(
    bench: Bench, traces: int, vary: str | None, fixed_values: int | None
) -> tuple[Verdict, list[str], float, float, list[Counts]]:
    setup = bench.setup
    population = population_of(setup, vary=vary, assessing=True)
    check_variation(setup.target.manifest, population, setup.masks)
    classes, _ = usable_classes(bench, population, fixed_values)
    randoms = {random for _, random in classes.pairs}
    costs = [
        _costs(
            bench, range(group in randoms, traces, 2), functools.partial(classes.batch, group=group)
        )
        for group in range(classes.groups)
    ]
    random, fixed = costs[0], [costs[group] for group, _ in classes.pairs]
    distance = max(
        distance_between(a, b)
        for f, r in classes.pairs
        for a, b in zip(costs[f], costs[r], strict=True)
    )
    independent = traces // 2 // setup.target.manifest.chain
    threshold, reasons = distance_needed(independent, len(fixed) * len(MEASURES)), []
    if distance <= threshold:
        followed = examine(bench, classes, Excuses(setup.target), Scope(False, vary=vary))
        reasons += followed.reasons
        if places := [f for f in followed.findings if f.kind != "address" and not f.declassified]:
            reasons.append(
                f"the secret reaches {len(places)} branches or instructions of variable latency, "
                "though these times do not show it; `check --timing-only` lists them"
            )
        if threshold > _LARGEST_UNSEEN_DISTANCE:
            reasons.append(f"{traces} calls are too few to rule out even a large leak; use more")
    verdict: Verdict = "leak" if distance > threshold else "inconclusive" if reasons else "clean"
    return verdict, reasons, distance, threshold, [each[1] for each in (random, *fixed)]


def _summary(counts: Counts) -> dict[str, Any]:
    values, calls = np.unique(counts, return_counts=True)
    return {
        "min": int(values[0]),
        "mean": float(counts.mean()),
        "max": int(values[-1]),
        "deviation": float(counts.std()),
        "distinct": len(values),
        "histogram": np.column_stack([values, calls]).tolist(),
    }
