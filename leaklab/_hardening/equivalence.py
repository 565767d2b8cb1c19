"""Runs the original and the repair on the same random inputs, and compares all that they leave."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leaklab._inputs.population import RANDOM_CLASS
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.setup import Setup
from leaklab._target.signatures import read_signatures
from leaklab.errors import LeaklabError

#: By engine: the most inputs, and the instructions after which two are enough.
_EFFORT = {"lockstep": (1024, 500_000_000), "unicorn": (64, 2_000_000)}


def compare_outputs(original: Setup, repaired: Setup, instructions: float) -> dict[str, int]:
    """How many inputs gave the same shares on each engine. Raises if any did not."""
    population, counts = population_of(original), {}
    for engine, (most, work) in _EFFORT.items():
        counts[engine] = min(max(int(work / max(instructions, 1)), 2), most)
        batch = population.batch(np.arange(counts[engine], dtype=np.uint32), RANDOM_CLASS)
        outcomes = []
        for setup in (original, repaired):
            with open_bench(replace(setup, engine=engine), outputs=True) as bench:
                outcomes.append(bench.emulator.execute(batch))
        (buffers, costs), (new_buffers, new_costs) = outcomes
        what = "buffers" if not np.array_equal(buffers, new_buffers) else None
        if not what and _has_result(original):
            flash = original.target.manifest.memory.flash
            old, new = costs[:, 0].astype(np.int64), new_costs[:, 0].astype(np.int64)
            # An address in flash moves with the code.
            is_address = [
                (flash.start <= r0) & (r0 < flash.start + flash.size) for r0 in (old, new)
            ]
            is_same = (old == new) | (is_address[0] & is_address[1] & (flash.start > 0))
            what = None if is_same.all() else "return value"
        if what:
            raise LeaklabError(
                f"the repair changes the {what} on {engine}, so nothing was written; the code may "
                "depend on its own layout, or read registers or stack that it never set"
            )
    return counts


def _has_result(setup: Setup) -> bool:
    firmware, manifest = setup.target.firmware, setup.target.manifest
    last = (manifest.then or [manifest])[-1]
    signatures = read_signatures(firmware, [firmware.symbol(last.call, "call")])
    return not any(each.result.kind == "void" for each in signatures.values())
