"""The step of the `crosscheck` workflow that runs the engines."""

from __future__ import annotations

import sys
from contextlib import closing
from pathlib import Path

from leaklab._crosscheck.comparison import compare
from leaklab._crosscheck.programs import Engines
from leaklab._models.model import load_model
from leaklab._support.files import to_json, write_text
from leaklab._target.target import build
from leaklab.errors import LeaklabError


def compare_all(
    result: Path,
    targets: list[str],
    inputs: dict[str, dict[str, str]],
    core: str,
    compiler: str,
    engines: list[str],
    models: list[str],
    coefficients: str | None,
    longest_window: int,
    seed: int,
    identity: str,
) -> None:
    loaded = [load_model(name, 0, coefficients if name == "elmo" else None) for name in models]
    if unfit := next((model.name for model in loaded if not model.is_by_position), None):
        raise LeaklabError(f"the model {unfit} works outside the engines; choose weights or ELMO")
    rows = []
    with closing(Engines(["lockstep", *engines])) as running:
        for name in targets:
            found = compare(
                build(name, compiler=compiler, core=core),
                running,
                others=engines,
                models=loaded,
                longest_window=longest_window,
                seed=seed,
                inputs=inputs.get(name),
            )
            print(name, *found.problems or ["agrees"], file=sys.stderr, flush=True)
            rows.append({"target": name, "core": core, "compiler": compiler, **vars(found)})
    write_text(result, to_json({"format_version": 1, "identity": identity, "comparisons": rows}))
