"""Recording traces in time order, as an oscilloscope would."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leaklab._inputs.population import FIXED_CLASS, FRESH, RANDOM_CLASS, Numbers, Population, Values
from leaklab._simulation.bench import TraceBatch, open_bench, population_of
from leaklab._simulation.setup import Setup


class Chunk(NamedTuple):
    buffers: Values
    """With their shares, and the probes."""
    recorded: TraceBatch


def _in_two_classes(population: Population, numbers: Numbers) -> Values:
    """As in an assessment: even traces have the fixed secret, and odd ones a random one."""
    fixed, random = (population.values(numbers, mode) for mode in (FIXED_CLASS, RANDOM_CLASS))
    return {name: np.where(numbers[:, np.newaxis] % 2, random[name], fixed[name]) for name in fixed}


def stream(setup: Setup, numbers: range, classes: bool = False) -> Iterator[Chunk]:
    """Record traces with fresh inputs, or in two `classes`, a bounded number at a time."""
    population = population_of(setup, assessing=classes)
    with open_bench(setup, outputs=True) as bench:
        instructions = bench.pilot(population.batch(np.array([numbers[0]], np.uint32), FRESH))
        done, longest = 0, 0
        for chunk in bench.chunks(numbers, instructions, bench.bytes_per_recording(instructions)):
            values = (
                _in_two_classes(population, chunk) if classes else population.values(chunk, FRESH)
            )
            recorded = bench.record(batch := population.pack(chunk, values))
            done, longest = done + len(chunk), max(longest, *map(len, recorded.samples))
            if done == len(numbers) and not longest:
                raise bench.never_opened()
            yield Chunk(bench.buffers_of(population, batch, recorded.outputs), recorded)
            setup.progress(done, len(numbers))
