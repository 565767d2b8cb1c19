"""The step of the `crosscheck` workflow that runs the engines."""

from __future__ import annotations

import sys
from contextlib import closing
from pathlib import Path

from leaklab._crosscheck.comparison import compare
from leaklab._crosscheck.programs import Engines
from leaklab._crosscheck.selection import Cases
from leaklab._models.model import load_model
from leaklab._support.files import to_json, write_text
from leaklab._target.catalogue import find_manifest
from leaklab._target.cores import CORES
from leaklab._target.target import Target, build_manifest
from leaklab.errors import LeaklabError


def _build(name: str, compiler: str, core: str) -> Target:
    reference, manifest = find_manifest(name)
    if "v8" in CORES[core].features:
        # No ARMv8-M machine of QEMU's has flash where the STM32's is.
        flash = manifest.memory.flash.model_copy(update={"start": 0})
        memory = manifest.memory.model_copy(update={"flash": flash})
        manifest = manifest.model_copy(update={"memory": memory})
    return build_manifest(name, reference, manifest, compiler, None, core)


def compare_all(
    result: Path,
    cases: Cases,
    core: str,
    compiler: str,
    engines: list[str],
    models: list[str],
    coefficients: str | None,
    longest_window: int,
    budgets: dict[str, int],
    seed: int,
    identity: str,
) -> None:
    loaded = [load_model(name, 0, coefficients if name == "elmo" else None) for name in models]
    if unfit := next((model.name for model in loaded if not model.is_by_position), None):
        raise LeaklabError(f"the model {unfit} works outside the engines; choose weights or ELMO")
    rows = []
    with closing(Engines(["lockstep", *engines])) as running:
        for name, inputs in cases.items():
            found = compare(
                _build(name, compiler, core),
                running,
                others=engines,
                models=loaded,
                longest_window=longest_window,
                budgets=budgets,
                seed=seed,
                inputs=inputs,
            )
            print(name, *found.problems or ["agrees"], file=sys.stderr, flush=True)
            rows.append({"target": name, "core": core, "compiler": compiler, **vars(found)})
    write_text(result, to_json({"format_version": 1, "identity": identity, "comparisons": rows}))
