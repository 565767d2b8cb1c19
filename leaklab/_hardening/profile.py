"""How often each instruction runs, and which registers hold nothing but addresses and counters.

This only guides the choice of wipes. A wrong guess leaves a leak, which the next test finds.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from leaklab._hardening.assembly.instructions import GENERAL, SP
from leaklab._inputs.population import RANDOM_CLASS
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.setup import Setup

_TRACES, _REGISTERS = 4, 15
_ARGUMENTS_AND_LINK = 0x400F


@dataclass(frozen=True)
class Profile:
    """By instruction. One that did not run is in none."""

    visits: Mapping[int, int]
    public: Mapping[int, int]
    """The registers that hold the same in every trace, when it starts."""
    varying: Mapping[int, int]


def take_profile(setup: Setup, numbers: Mapping[int, int]) -> Profile:
    """`numbers` gives the instruction at each address."""
    whole = replace(setup, engine="lockstep", window=None, threads=1)
    population = population_of(whole)
    seen: dict[int, list[tuple[int, NDArray[np.float64]]]] = defaultdict(list)
    with open_bench(whole) as bench:
        for trace in range(_TRACES):
            batch = population.batch(np.array([2 * trace + 1], np.uint32), RANDOM_CLASS)
            _, ((steps, writes, _),) = bench.emulator.events(batch)
            addresses, counts, summaries = _summaries(steps[:, 0], writes)
            for address, count, summary in zip(addresses, counts, summaries, strict=True):
                seen[int(address)].append((int(count), summary))
    visits, public, varying = Counter[int](), {}, {}
    bits = 1 << np.arange(_REGISTERS)
    for address in sorted(seen.keys() & numbers.keys(), reverse=True):
        times, own = zip(*seen[address], strict=True)
        values = np.array(own)[:, int(len(set(times)) == 1)]
        differs = int(bits @ (values != values[0]).any(axis=0))
        # A register that is zero here may be one that a real caller has a share in.
        is_set = int(bits @ (values[0] != 0))
        visits[numbers[address]] = max(times)
        varying[numbers[address]] = differs & ~SP
        public[numbers[address]] = is_set & ~differs & GENERAL if len(own) > 1 else 0
    return Profile(visits, public, varying)


def _summaries(
    steps: NDArray[np.uint32], writes: NDArray[np.uint32]
) -> tuple[NDArray[np.uint32], NDArray[np.int64], NDArray[np.float64]]:
    """Each address, its visits, and every register's value at the first and summed over all."""
    addresses, first, where, counts = np.unique(
        steps, return_index=True, return_inverse=True, return_counts=True
    )
    summaries = np.zeros((len(addresses), 2, _REGISTERS))
    for register in range(_REGISTERS):
        own = writes[writes[:, 1] == register]
        # What is never written shows in no event, and is taken to be an address.
        initial = own[0, 2] if len(own) else _ARGUMENTS_AND_LINK >> register & 1
        spans = np.diff(own[:, 0].astype(np.int64), prepend=-1, append=len(steps) - 1)
        values = np.repeat(np.append(initial, own[:, 3]), spans)
        summaries[:, 0, register] = values[first]
        summaries[:, 1, register] = np.bincount(where, values, len(addresses))
    return addresses, counts, summaries
