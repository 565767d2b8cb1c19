"""Fits measured traces, and scores every model on the traces that the fit did not see."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

import leaklab
from leaklab._fitting.capture import Singles
from leaklab._fitting.pulse_regression import (
    Equations,
    by_cycle,
    inverse_variances,
    predict,
    variances,
)
from leaklab._fitting.record import Alignment
from leaklab._fitting.regression import UNSEEN
from leaklab._inputs.population import FRESH, Batch
from leaklab._models.model import load_model
from leaklab._simulation.bench import Bench, open_bench, population_of
from leaklab._simulation.setup import Setup
from leaklab._simulation.timelines import timelines
from leaklab._studies.silicon import transfer
from leaklab._studies.silicon.published import Published
from leaklab._support.files import replacing, to_json, write_text


class TraceSet(BaseModel):
    traces: str
    plaintexts: str
    uniform: bool = True


class Capture(BaseModel):
    chip: str
    manifest: str
    image: str
    samples_per_cycle: int
    model: str
    sets: list[TraceSet]
    attacks: int
    profiling: int


def study(
    result: Path,
    manifest: Path,
    fitted: Path,
    picture: Path,
    capture: Capture,
    models: dict[str, str],
    seed: int,
    data: Path | None,
    download: bool,
) -> None:
    files = Published(data, download)
    target = leaklab.build(files.target(capture.manifest, capture.image, manifest))
    texts = [np.load(files.path(each.plaintexts)) for each in capture.sets]
    # A ChipWhisperer project keeps spare rows after its last trace.
    sets = list(zip(capture.sets, texts, strict=True))
    samples = np.vstack([np.load(files.path(each.traces))[: len(text)] for each, text in sets])
    is_uniform = np.concatenate([np.full(len(text), each.uniform) for each, text in sets])
    setup, plaintexts = Setup.of(target, {"seed": seed, "threads": 1}), np.vstack(texts)
    population, numbers = population_of(setup), np.arange(len(samples), dtype=np.uint32)
    key = np.tile(population.pinned["key"], (len(samples), 1))
    measured = {"traces": samples, "plaintext": plaintexts, "key": key}
    fit = leaklab.fit(target, measured, samples_per_cycle=capture.samples_per_cycle, out=fitted)
    assert fit.time
    found = fit.time.alignment
    batch = population.pack(
        numbers, population.values(numbers, FRESH) | {"plaintext": plaintexts, "key": key}
    )
    by_phase = samples[:, : fit.time.measured.size].reshape(len(samples), *fit.time.measured.shape)
    scores = [
        {"model": label, **_scores(setup, model, batch, found, by_phase.transpose(1, 0, 2))}
        for label, model in models.items()
    ]
    model = capture.model if capture.model != "fitted" else fitted
    content = {
        "chip": capture.chip,
        "model": capture.model,
        "fit": fit.to_json(),
        "scores": scores,
        "cpa": transfer.cpa(setup, model, measured, is_uniform, found, capture.attacks),
        "templates": transfer.templates(setup, model, measured, found, capture.profiling),
    }
    write_text(result, to_json(content))
    with replacing(picture) as scratch, scratch.open("wb") as file:
        np.savez(file, measured=fit.time.measured, simulated=fit.time.simulated, **vars(found))


def _scores(
    setup: Setup, model: str, batch: Batch, found: Alignment, samples: Singles
) -> dict[str, Any]:
    """With the model's own samples under one pulse, and with a pulse for each component."""
    plain = Setup.of(setup.target, {"model": model, "noise": 0, "threads": 1})
    plain = replace(plain, model=plain.model.by_position())
    steps = range(found.steps[0], found.steps[-1] + 1)
    with open_bench(plain) as bench:
        summed = _by_instruction(bench, batch)[found.steps, :, np.newaxis]
        scores = {"as_it_stands": _explained(summed, found, samples), "refitted": None}
        if weights := load_model(model, None, None).weights:
            traces = timelines(bench.emulator, batch, [[name] for name in weights], steps)[1]
            counts = np.stack([trace.counts[found.steps - steps.start] for trace in traces], axis=1)
            scores["refitted"] = _explained(counts.astype(np.float32), found, samples)
    return scores


def _by_instruction(bench: Bench, batch: Batch) -> Singles:
    """(instructions, traces). ELMO gives an instruction any number of samples, none included."""
    (first,) = timelines(bench.emulator, (batch[0][:1], batch[1][:1]), [["result"]])[1]
    recorded = bench.record(batch)
    starts = np.flatnonzero(np.diff(recorded.addresses, prepend=1))
    sums = np.add.reduceat(np.array(recorded.samples, np.float32), starts, axis=1)
    summed, step = np.zeros((len(first.addresses), len(sums)), np.float32), -1
    for column, address in enumerate(recorded.addresses[starts]):
        step += 1 + int((first.addresses[step + 1 :] == address).argmax())
        summed[step] = sums[:, column]
    return summed


def _explained(counts: Singles, found: Alignment, samples: Singles) -> float:
    seen = np.arange(samples.shape[1]) % UNSEEN != UNSEEN - 1
    samples = (samples - samples[:, seen].mean(axis=1, keepdims=True)).astype(np.float32)
    counts = counts - counts[:, :1]
    grid = by_cycle(
        counts - counts[:, seen].mean(axis=1, keepdims=True), found.cycles, len(samples)
    )
    equations = Equations.of(grid[:, seen], samples[:, seen], inverse_variances(samples[:, seen]))
    left = samples[:, ~seen] - predict(grid[:, ~seen], equations.solve(range(grid.shape[2])))
    return float(1 - variances(left).sum() / variances(samples[:, ~seen]).sum())
