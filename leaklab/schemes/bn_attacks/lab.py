"""The attacker's own device and the attacked one, both watched in one window."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.request import Request
from leaklab._inputs.population import FRESH, Mode
from leaklab._simulation.bench import BATCH, open_bench, population_of
from leaklab._simulation.device import FIRST_ATTACKED
from leaklab._simulation.setup import Setup
from leaklab.errors import LeaklabError
from leaklab.schemes._bn import CURVES

MOST_TRACES = 1 << 14
#: The choices before this one are an assessment's.
FIRST_KEY = 3


class Call(NamedTuple):
    samples: NDArray[np.float64]
    before: dict[str, bytes]
    after: dict[str, bytes]
    addresses: NDArray[np.uint32]
    """Behind each sample of the batch's first call. Only a debugger shows them."""


class Lab:
    def __init__(self, request: Request, window: str) -> None:
        if request.setup.window:
            raise LeaklabError(f"the attack {request.name!r} chooses its own window")
        if (request.settings.get("traces") or 0) > MOST_TRACES:
            raise LeaklabError(f"the attack {request.name!r} takes up to {MOST_TRACES:,} traces")
        self.victim = replace(request.setup, window=window)
        self.manifest = self.victim.target.manifest
        self.curve = CURVES[int(self.manifest.defines.get("CURVE_BITS", 254))]

    def randomise(self, name: str) -> None:
        """Give this buffer a fresh value in every call."""
        fresh = self.manifest.buffers[name].model_copy(update={"role": "random", "masking": False})
        target = self.victim.target.altered(buffers=self.manifest.buffers | {name: fresh})
        self.victim = replace(self.victim, target=target)

    def profiled(self, count: int, mode: Mode = FRESH, batch: int = BATCH) -> Iterator[Call]:
        return _calls(replace(self.victim, inputs={}), range(count), mode, batch)

    def attacked(self, key: int, count: int, mode: Mode | None = None) -> Iterator[Call]:
        """By default under one secret for each `key`, with fresh public inputs."""
        first = FIRST_ATTACKED + key * MOST_TRACES
        mode = mode or Mode(False, True, choice=FIRST_KEY + key)
        return _calls(self.victim, range(first, first + count), mode)


def _calls(setup: Setup, numbers: range, mode: Mode, batch: int = BATCH) -> Iterator[Call]:
    population = population_of(setup)
    with open_bench(setup, outputs=True) as bench:
        for start in range(0, len(numbers), batch):
            chunk = np.array(numbers[start : start + batch], np.uint32)
            before = population.values(chunk, mode)
            recorded = bench.record(population.pack(chunk, before))
            after = population.unpack(recorded.outputs)
            setup.progress(start + len(chunk), len(numbers))
            for row, samples in enumerate(recorded.samples):
                if not len(samples):
                    raise LeaklabError(f"the call never reached {setup.window}; was it refused?")
                one, two = ({n: v[row].tobytes() for n, v in d.items()} for d in (before, after))
                yield Call(samples, one, two, recorded.addresses)


def words(data: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(data, "<u4").astype(np.uint64)


def weight(values: NDArray[np.uint64]) -> NDArray[np.float32]:
    return np.bitwise_count(values).astype(np.float32)


def correlations(rows: NDArray[np.floating], column: NDArray[np.floating]) -> NDArray[np.floating]:
    """Of each row with `column`; 0 where either is constant."""
    rows, column = rows - rows.mean(axis=-1, keepdims=True), column - column.mean()
    scale = np.sqrt(np.einsum("...i,...i->...", rows, rows) * (column @ column))
    return np.asarray(rows @ column / np.where(scale > 0, scale, np.inf))
