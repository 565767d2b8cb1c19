"""What a fitted model's traces are worth: the same attacks on simulated and on measured traces."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import leaklab
from leaklab._fitting.record import Alignment
from leaklab._fitting.regression import UNSEEN
from leaklab._inputs.population import FRESH
from leaklab._models.model import ModelLike, load_model
from leaklab._simulation.bench import BATCH, open_bench, population_of
from leaklab._simulation.setup import Setup
from leaklab._simulation.timelines import timelines
from leaklab.errors import LeaklabError

Arrays = dict[str, NDArray[Any]]


def cpa(
    setup: Setup,
    model: ModelLike,
    measured: Arrays,
    is_uniform: NDArray[np.bool_],
    found: Alignment,
    attacks: int,
) -> list[dict[str, Any]]:
    """The measured traces in several random orders, and as many sets of simulated ones."""
    random, rows = np.random.default_rng(setup.seed), np.flatnonzero(is_uniform)
    own = replace(setup, inputs={"key": measured["key"][0].tobytes()})
    results = []
    for number in range(attacks):
        order = random.permutation(rows)
        numbers = range(number * len(rows), (number + 1) * len(rows))
        both = {
            "measured": {name: values[order] for name, values in measured.items()},
            "simulated": _simulated(own, model, numbers, found, found.estimates, measured),
        }
        for source, arrays in both.items():
            needed = leaklab.attack("cpa", arrays).metrics["traces_needed"]
            results.append({"source": source, "available": len(rows), "traces_needed": needed})
    return results


def templates(
    setup: Setup, model: ModelLike, measured: Arrays, found: Alignment, profiling: int
) -> list[dict[str, Any]]:
    """Learnt on simulated traces with random keys, and used on the traces that the fit did not see.

    The simulation has no clock and no instruction fetch, so each side loses its own mean trace.
    """
    attacked = measured | {"traces": measured["traces"] - measured["traces"].mean(axis=0)}
    attacked = {name: values[UNSEEN - 1 :: UNSEEN] for name, values in attacked.items()}
    results = []
    for timing, cycles in (("estimated", found.estimates), ("learnt", found.cycles)):
        profile = _simulated(setup, model, range(profiling), found, cycles, measured)
        profile["traces"] -= profile["traces"].mean(axis=0)
        metrics = leaklab.attack("template", attacked, profile=profile).metrics
        results.append({"cycles": timing, "traces": len(attacked["key"]), **metrics})
    return results


def _simulated(
    setup: Setup,
    name: ModelLike,
    numbers: range,
    found: Alignment,
    cycles: NDArray[np.intp],
    like: Arrays,
) -> Arrays:
    """Traces as long as those of `like`, with the aligned instructions in these `cycles`."""
    model = load_model(name, None, None)
    if not (time := model.time):
        raise LeaklabError(f"the model {model.name} has no [time], so it makes no traces in time")
    population, shapes = population_of(setup), time.shapes(model.weights)
    width, chosen = like["traces"].shape[1], np.array(numbers, np.uint32)
    values, steps = population.values(chosen, FRESH), range(found.steps[0], found.steps[-1] + 1)
    # The estimates lie where the learnt cycles do at the first instruction that shows.
    start = (cycles[0] - time.lead) * time.samples_per_cycle
    durations = np.diff(cycles, append=cycles[-1] + 1).astype(np.uint32)
    random = np.random.default_rng([setup.seed, numbers.start])
    traces = random.standard_normal((len(numbers), width), np.float32)
    traces *= model.noise * time.noise_factors(width)
    with open_bench(setup) as bench:
        for first in range(0, len(chosen), BATCH):
            part = slice(first, first + BATCH)
            batch = population.pack(chosen[part], {n: rows[part] for n, rows in values.items()})
            followed = timelines(bench.emulator, batch, ([c] for c in model.weights), steps)[1]
            for trace, timeline in zip(traces[part], followed, strict=True):
                signal = time.samples(timeline._replace(cycles=durations), shapes)
                signal = signal[max(-start, 0) : width - start]
                trace[max(start, 0) :][: len(signal)] += signal
    return {"traces": traces, "plaintext": values["plaintext"], "key": values["key"]}
