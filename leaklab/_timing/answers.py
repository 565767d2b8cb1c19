"""Whether the call did its job. One that returns early with an error leaks nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from leaklab._inputs.classes import Classes
from leaklab._inputs.population import FIXED_CLASS, RANDOM_CLASS, Population, Values
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.oracle import Answer, known_answer
from leaklab._simulation.setup import Setup
from leaklab._support.files import suggest
from leaklab._target.manifest import Manifest
from leaklab.errors import LeaklabError

_FIRST = np.zeros(1, np.uint32)


def _signed(word: int) -> int:
    return (word + (1 << 31)) % (1 << 32) - (1 << 31)


def wrong_returns(manifest: Manifest, returned: NDArray[np.uint64]) -> list[str]:
    wrong = [value for value in returned.tolist() if not manifest.may_return(value)]
    if not wrong:
        return []
    return [
        f"{len(wrong)} of {len(returned)} calls returned another value than `returns` allows, such "
        f"as {_signed(wrong[0])}; give valid inputs with `fixed`, `file` or a `generator`"
    ]


def wrong_answers(setup: Setup, classes: Classes) -> list[str]:
    """Holds a random and a fixed secret to the oracle, and runs the known answer."""
    manifest, reasons = setup.target.manifest, []
    for mode in (RANDOM_CLASS, FIXED_CLASS) if manifest.oracle else ():
        values = classes.population.values(_FIRST, mode)
        known = known_answer(
            setup.target, {name: rows[0].tobytes() for name, rows in values.items()}
        )
        if wrong := _unmet(setup, classes.population, values, known):
            reasons = [f"the call does not give the oracle's answer in {wrong}"]
    if test := manifest.known_answer:
        for name in test.outputs.keys() - manifest.buffers.keys():
            hint = suggest(name, manifest.buffers)
            raise LeaklabError(
                f"`known_answer` names {name!r}, which is not under `[buffers]`{hint}"
            )
        inputs: Mapping[str, bytes | str] = {**setup.inputs, **test.inputs}
        own = replace(setup, target=setup.target.sized_for(inputs), inputs=inputs)
        population = population_of(own)
        if wrong := _unmet(own, population, population.values(_FIRST, FIXED_CLASS), test.outputs):
            reasons.append(f"the call does not give the known answer in {wrong}")
    return reasons


def _unmet(setup: Setup, population: Population, values: Values, known: Answer) -> str:
    with open_bench(setup, outputs=True) as bench:
        rows, costs = bench.emulator.execute(population.pack(_FIRST, values))
    buffers = {name: each[0].tobytes() for name, each in population.unpack(rows).items()}
    found: Answer = {**buffers, "return": int(costs[0, 0])}
    return ", ".join(f"`{name}`" for name, value in known.items() if found[name] != value)
