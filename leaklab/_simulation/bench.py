"""An engine that is loaded with a target, and runs batches of traces."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._inputs import sharing
from leaklab._inputs.population import RANDOM_CLASS, Batch, Numbers, Population, Values
from leaklab._models.measurement import MeasurementChain, Samples
from leaklab._models.pulses import TimeBase
from leaklab._simulation import engines
from leaklab._simulation.event_records import events_of
from leaklab._simulation.probes import Probes
from leaklab._simulation.setup import Setup
from leaklab._simulation.source import SHARES
from leaklab._simulation.timelines import timelines
from leaklab._support.files import MIB
from leaklab._target.faults import described_faults
from leaklab.errors import LeaklabError

BATCH = 128
_CHUNK_BYTES = 64 * MIB


class TraceBatch(NamedTuple):
    """A batch of traces in time order."""

    outputs: NDArray[np.uint8]
    costs: NDArray[np.uint64]
    """Each trace's return value, instructions and cycles."""
    samples: list[Samples]
    paths: list[int]
    """Equal for traces that ran the same instructions."""
    addresses: NDArray[np.uint32]
    """The instruction behind each sample of the first trace."""


class Bench:
    """Use it through `open_bench`, which turns the engine's faults into messages."""

    def __init__(self, setup: Setup, *, outputs: bool) -> None:
        self.setup, self.firmware = setup, setup.target.firmware
        self._probes, layout = Probes(self.firmware, setup.probes), setup.target.layout
        spec = layout.spec(seed=setup.seed, masks=setup.masks, window=setup.window, outputs=outputs)
        self._input_size = sum(extent["size"] for extent in spec["inputs"])
        images = [bytes(region.image) for region in layout.regions]
        engine = json.dumps(engines.describe(setup.engine))
        self.emulator = _native.Emulator(json.dumps(spec), images, engine, setup.threads)

    @functools.cached_property
    def _model(self) -> _native.Model:
        return self.setup.model.native()

    def pilot(self, batch: Batch) -> int:
        """Run one trace with nothing recorded, so that an endless loop costs no memory.

        Returns its instructions.
        """
        _, costs = self.emulator.execute((batch[0][:1], batch[1][:1]))
        return int(costs[0, 1])

    def fit_into(self, population: Population, memory: int) -> int:
        """Use so few lanes and threads that the firmware's memory takes at most half of `memory`.

        Returns what is left of it. Both are in MiB.
        """
        if self.setup.engine != "lockstep":
            return memory
        batch = population.batch(np.ones(1, np.uint32), RANDOM_CLASS)
        taken = self.emulator.fit_into(batch, memory * MIB // 2) // MIB
        if taken > memory:
            raise LeaklabError(f"the firmware's memory alone takes {taken} MiB; raise --memory")
        return max(memory - taken, 1)

    def chunks(self, numbers: range, instructions: int, kept_bytes: int = 0) -> Iterator[Numbers]:
        """Split traces so that a chunk takes little time and memory, yet fills every thread.

        `kept_bytes` is what the caller holds for each trace of a chunk.
        """
        is_wide = self.setup.engine == "lockstep"
        step = self.setup.threads * (BATCH if is_wide else 1)
        by_time = (1 << 30 if is_wide else 1 << 21) // max(instructions, 1)
        by_memory = _CHUNK_BYTES // (4 * self._input_size + kept_bytes + 256)
        size = max(min(by_time, by_memory, 1 << 15) // step, 1) * step
        if kept_bytes:
            size = min(size, max(4 * by_memory, 1))
        for start in range(0, len(numbers), size):
            part = numbers[start : start + size]
            yield np.arange(part.start, part.stop, part.step, dtype=np.uint32)

    def bytes_per_recording(self, instructions: int) -> int:
        model = self.setup.model
        if model.time:
            return instructions * (64 + 32 * model.time.samples_per_cycle)
        return instructions * (128 if model.function else 16)

    def record(self, batch: Batch) -> TraceBatch:
        setup, model = self.setup, self.setup.model
        if model.function:
            recorded = self._through_python(batch, model.function)
        elif model.time:
            recorded = self._in_time(batch, model.time)
        else:
            outcomes, samples, paths, addresses = self.emulator.record(batch, self._model)
            recorded = TraceBatch(*outcomes, samples, paths, addresses)
        if not model.is_by_position:
            chain = model.chain or MeasurementChain()
            for row, number in enumerate(batch[0]):
                clean = recorded.samples[row]
                noise = model.noise * (model.time.noise_factors(len(clean)) if model.time else 1)
                recorded.samples[row] = chain.apply(clean, noise, setup.seed, int(number))
        return recorded

    def _in_time(self, batch: Batch, time: TimeBase) -> TraceBatch:
        weights = self.setup.model.weights
        outcomes, traces = timelines(self.emulator, batch, ([name] for name in weights))
        shapes = time.shapes(weights)
        samples = [time.samples(trace, shapes) for trace in traces]
        paths = [hash(trace.addresses.tobytes() + trace.cycles.tobytes()) for trace in traces]
        return TraceBatch(*outcomes, samples, paths, time.addresses(traces[0], len(samples[0])))

    def _through_python(self, batch: Batch, function: Callable[..., Any]) -> TraceBatch:
        outcomes, traces = self.emulator.events(batch)
        events = events_of(batch[0], traces)
        samples = np.asarray(function(events))
        is_numeric = samples.dtype.kind in "biuf"
        if not is_numeric or samples.shape != events.steps.shape or not np.isfinite(samples).all():
            raise LeaklabError("a Python model must return one finite number for each step")
        ends = np.cumsum([len(steps) for steps, *_ in traces])[:-1]
        paths = [hash(steps[:, 0].tobytes()) for steps, *_ in traces]
        return TraceBatch(
            *outcomes, np.split(samples.astype(np.float64), ends), paths, traces[0][0][:, 0]
        )

    def outputs_of(self, population: Population, batch: Batch) -> Values:
        """Every buffer after the call. The bench must have been opened with `outputs`."""
        return population.unpack(self.emulator.execute(batch)[0])

    def buffers_of(self, population: Population, batch: Batch, after: NDArray[np.uint8]) -> Values:
        """Inputs before the call and outputs `after` it; then their shares, and the probes."""
        buffers = self.setup.target.manifest.buffers
        given, left = population.as_held(batch[1]), population.as_held(after)
        held = {n: (left if buffer.role == "output" else given)[n] for n, buffer in buffers.items()}
        joined = {name: sharing.join(buffers[name], rows) for name, rows in held.items()}
        shares = {SHARES + name: rows for name, rows in held.items() if buffers[name].shares > 1}
        return joined | shares | self._probes.read(self.emulator, batch)

    def never_opened(self) -> LeaklabError:
        window = self.setup.window
        return LeaklabError(
            f"no instruction ran inside the window {window!r}; if that function was inlined, mark "
            "it noinline or put labels around its code"
            if window
            else "no instruction gave a sample; check `leave_out` in the manifest"
        )


@contextmanager
def open_bench(setup: Setup, *, outputs: bool = False) -> Iterator[Bench]:
    bench = Bench(setup, outputs=outputs)
    try:
        with described_faults(bench.firmware):
            yield bench
    finally:
        bench.emulator.close()


def population_of(setup: Setup, *, vary: str | None = None, assessing: bool = False) -> Population:
    def unobserved(batch: Batch) -> NDArray[np.uint8]:
        with open_bench(replace(setup, engine="lockstep"), outputs=True) as bench:
            return bench.emulator.execute(batch)[0]

    return Population(
        setup.target.manifest,
        seed=setup.seed,
        masks=setup.masks,
        given=setup.inputs,
        vary=vary,
        assessing=assessing,
        execute=unobserved,
    )


def secret_buffers(setup: Setup) -> list[str]:
    return [name for name, bits in population_of(setup).secret_bits.items() if bits.any()]
