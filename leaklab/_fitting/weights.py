"""A model's weights and noise, by least squares from traces with samples by instruction."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from leaklab._fitting.inputs import batch_of, origin_of
from leaklab._fitting.record import FitRecord
from leaklab._fitting.regression import UNSEEN, Reals, Sums, solve
from leaklab._inputs.population import Numbers, Values
from leaklab._models.model import Model
from leaklab._simulation.bench import Bench, open_bench
from leaklab._simulation.setup import Setup
from leaklab._support.files import MIB
from leaklab._tracefiles.tracefile import TraceFile
from leaklab.errors import LeaklabError

_MOST_INSTRUCTIONS = 1 << 22


def fit_weights(setup: Setup, source: TraceFile, names: list[str], count: int) -> FitRecord:
    with open_bench(setup) as bench:
        seen, unseen = _summed(bench, source, names, count)
    solution = solve(seen, unseen, names)
    if not solution.weights or solution.explained <= 0:
        raise LeaklabError(
            f"no component of {setup.target.name} explains the traces in {source.path}; check "
            "that the firmware, the inputs and the window are those that were recorded, or use "
            "more traces"
        )
    return FitRecord(*solution, count - count // UNSEEN, count // UNSEEN, origin_of(setup, source))


def _summed(bench: Bench, source: TraceFile, names: list[str], count: int) -> tuple[Sums, Sums]:
    models = [Model(name, 0, {name: 1}).native() for name in names]
    sums: list[Sums] = []
    for rows, samples, stored in _runs(source, count, len(names)):
        batch = batch_of(bench.setup, source, rows, stored)
        if not sums:
            bench.pilot(batch)
        predicted = [bench.emulator.record(batch, model)[1] for model in models]
        for row, trace in enumerate(samples):
            columns = [each[row] for each in predicted]
            measured = _by_instruction(bench, source, trace, len(columns[0]), int(rows[row]))
            table = np.column_stack([*columns, measured])
            sums = sums or [Sums(table), Sums(table)]
            sums[int(rows[row] % UNSEEN == UNSEEN - 1)].add(table)
        bench.setup.progress(int(rows[-1]) + 1, count)
    return sums[0], sums[1]


def _runs(
    source: TraceFile, count: int, components: int
) -> Iterator[tuple[Numbers, Reals, Values]]:
    """The first trace comes alone, so that a wrong window is refused before it takes memory."""
    most, done = max(256 * MIB // (8 * components * source.samples.width), 1), 0
    for samples, stored in source.blocks(range(count), dtype=np.float64, padding=np.nan):
        cuts = sorted({0, int(not done), *range(0, len(samples), most), len(samples)})
        for part in map(slice, cuts, cuts[1:]):
            rows = np.arange(done + part.start, done + part.stop, dtype=np.uint32)
            yield rows, samples[part], {name: values[part] for name, values in stored.items()}
        done += len(samples)


def _by_instruction(
    bench: Bench, source: TraceFile, trace: Reals, instructions: int, row: int
) -> Reals:
    if not instructions:
        raise bench.never_opened()
    if instructions > _MOST_INSTRUCTIONS:
        raise LeaklabError(f"a fit takes a --window of at most {_MOST_INSTRUCTIONS:,} instructions")
    present = trace[~np.isnan(trace)]
    if not len(present) or len(present) % instructions:
        raise LeaklabError(
            f"trace {row:,} of {source.path} has {len(present):,} samples, but the window runs "
            f"{instructions:,} instructions; a fit needs the same whole number of samples for "
            "each. For a capture in time give --samples-per-cycle; else set --window and --samples"
        )
    return np.asarray(present.reshape(instructions, -1).mean(axis=1))
