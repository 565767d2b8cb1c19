"""The gate's verdict on a bundled build under each model."""

from __future__ import annotations

from pathlib import Path

import leaklab
from leaklab._models.components import DESCRIPTIONS
from leaklab._models.model import load_model
from leaklab._support.files import to_json, write_text


def verdicts(result: Path, target: str, models: dict[str, str], traces: int, seed: int) -> None:
    """The gate tests each component alone, so a wide model's run settles many narrower ones."""
    loaded = {label: load_model(model, None, None).by_position() for label, model in models.items()}
    clean: set[str] = set()
    leaking: set[str] = set()
    found = {}
    for label in sorted(models, key=lambda label: -len(loaded[label].weights)):
        own = set() if loaded[label].noise else set(loaded[label].weights)
        if own and all(name in clean or DESCRIPTIONS[name].part_of in clean for name in own):
            found[label] = "clean"
        elif own & leaking:
            found[label] = f"leak ({', '.join(sorted(own & leaking))})"
        else:
            gate = leaklab.check(target, model=models[label], traces=traces, seed=seed, threads=1)
            (run,) = gate.assessments
            open_ones = [finding for finding in run.findings if not finding.declassified]
            blamed = {
                name for finding in open_ones for name in finding.components or [finding.kind]
            }
            found[label] = f"leak ({', '.join(sorted(blamed))})" if run.leaks else run.verdict
            leaking |= blamed & own
            clean |= own if run.verdict == "clean" else set()
    row = {"target": target, **{label: found[label] for label in models}}
    write_text(result, to_json({"verdicts": row, "traces": traces}))
