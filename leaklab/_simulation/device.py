"""Emulated devices: one that the attacker owns and profiles, and one under attack."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from leaklab import _native
from leaklab._inputs.population import FRESH, Numbers, Values
from leaklab._simulation.bench import Bench, open_bench, population_of
from leaklab._simulation.setup import Setup
from leaklab._simulation.source import Block
from leaklab._support.files import MIB
from leaklab._target.manifest import Buffer

Samples: TypeAlias = NDArray[np.float32]
#: Sets some buffers of the numbered traces; the manifest decides the others.
Inputs: TypeAlias = Callable[[Numbers], Values]

#: Attacked traces are numbered from here, so they share no input, mask or noise with profiling.
FIRST_ATTACKED = 1 << 31
_BLOCK_BYTES = 256 * MIB
_BLOCK_TRACES = 512


#: A set of traces that can be read more than once, a bounded block at a time.
Blocks: TypeAlias = Callable[[], Iterator[Block]]


def _fit_width(
    rows: Sequence[NDArray[np.float64]], width: int, dtype: DTypeLike, padding: float
) -> NDArray[Any]:
    """Cut or pad, as an oscilloscope with a fixed record length does."""
    fitted = np.full((len(rows), width), padding, dtype)
    for row, samples in zip(fitted, rows, strict=True):
        row[: len(samples)] = samples[:width]
    return fitted


class Device:
    """A simulation as a `TraceSource`. Traces are as long as the first."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.setup = bench, bench.setup
        self.population = population_of(self.setup)
        self._width = self._steps = 0
        #: The instruction behind each sample, once there is a trace. Only a debugger shows it.
        self.addresses = np.empty(0, np.uint32)

    def random_bytes(self, stream: str, numbers: Numbers, size: int) -> NDArray[np.uint8]:
        return _native.random_bytes(self.setup.seed, f"attack {stream}", numbers, size)

    @property
    def sizes(self) -> dict[str, int]:
        return self.setup.target.manifest.sizes

    def to_json(self) -> dict[str, Any]:
        return self.setup.to_json()

    def blocks(
        self, rows: range, *, dtype: DTypeLike = np.float32, padding: float = 0.0
    ) -> Iterator[Block]:
        return self.record(rows, lambda numbers: {}, dtype, padding)

    def record(
        self, numbers: range, inputs: Inputs, dtype: DTypeLike = np.float32, padding: float = 0.0
    ) -> Iterator[Block]:
        """Blocks hold inputs as they were before the call, and outputs as they were after."""
        if not self._width:
            self._measure(np.array([numbers[0]], np.uint32), inputs)
        # Blocks decide how sums round and labels are dealt, so threads must not size them.
        fitting = _BLOCK_BYTES // self.bench.bytes_per_recording(self._steps)
        size = min(1 << max(fitting.bit_length() - 1, 0), _BLOCK_TRACES)
        for start in range(0, len(numbers), size):
            chunk = np.array(numbers[start : start + size], np.uint32)
            values = self.values(chunk, inputs)
            recorded = self.bench.record(batch := self.population.pack(chunk, values))
            samples = _fit_width(recorded.samples, self._width, dtype, padding)
            buffers = self.bench.buffers_of(self.population, batch, recorded.outputs)
            yield Block(samples, values | buffers)

    def profiling_set(self, count: int, inputs: Inputs) -> Blocks:
        def blocks() -> Iterator[Block]:
            done = 0
            for block in self.record(range(count), inputs):
                yield block
                self.setup.progress(done := done + len(block.samples), count)

        return blocks

    def values(self, numbers: Numbers, inputs: Inputs) -> Values:
        return self.population.values(numbers, FRESH) | inputs(numbers)

    def _measure(self, first: Numbers, inputs: Inputs) -> None:
        batch = self.population.pack(first, self.values(first, inputs))
        self.bench.pilot(batch)
        self.addresses = self.bench.record(batch).addresses
        self._width = len(self.addresses)
        time = self.setup.model.time
        self._steps = self._width // (time.samples_per_cycle if time else 1)
        if not self._width:
            raise self.bench.never_opened()


@contextmanager
def open_device(setup: Setup) -> Iterator[Device]:
    with open_bench(setup, outputs=True) as bench:
        yield Device(bench)


def with_globals(setup: Setup, sizes: Mapping[str, int]) -> Setup:
    """Also read these globals after each call, as a debugger on one's own device can.

    Each becomes a buffer named `global SYMBOL`.
    """
    read = {
        f"global {symbol}": Buffer(size=size, role="output", symbol=symbol)
        for symbol, size in sizes.items()
    }
    buffers = setup.target.manifest.buffers | read
    return replace(setup, target=setup.target.altered(buffers=buffers))
