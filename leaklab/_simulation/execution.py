"""Running a target once."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leaklab._inputs.population import FIXED_CLASS
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.setup import Setup


@dataclass(frozen=True)
class ExecutionRecord:
    buffers: dict[str, bytes]
    """Every buffer after the call, unshared."""
    returned: int
    """r0, unsigned."""
    instructions: int
    cycles: int
    """An estimate, at zero wait states."""
    origin: dict[str, Any] = field(repr=False, compare=False)

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "buffers": {name: value.hex() for name, value in self.buffers.items()},
            "return": self.returned,
            "instructions": self.instructions,
            "cycles": self.cycles,
            **self.origin,
        }


def run_once(setup: Setup) -> ExecutionRecord:
    """Run the target once. Inputs not given take their `fixed` value, or one from the seed."""
    population = population_of(setup)
    with open_bench(setup, outputs=True) as bench:
        batch = population.batch(np.zeros(1, np.uint32), FIXED_CLASS)
        outputs, costs = bench.emulator.execute(batch)
    buffers = {name: rows[0].tobytes() for name, rows in population.unpack(outputs).items()}
    returned, instructions, cycles = map(int, costs[0])
    origin = {**setup.target.to_json(), "engine": setup.engine, "seed": setup.seed}
    return ExecutionRecord(buffers, returned, instructions, cycles, origin)
