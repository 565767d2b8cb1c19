"""The measurements of the `paper` workflow."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import leaklab
from leaklab._report.explorer import explorable
from leaklab._report.thinning import envelope, height_of_infinity
from leaklab._studies.sharding import Job
from leaklab._support.files import to_json, write_text


def measure(
    result: Path,
    parts: list[Path],
    scheme: str,
    variant: str,
    target: str,
    test: str,
    window: str | None,
    traces: int,
    seed: int,
    shard: str | None = None,
) -> None:
    if test == "timing":
        timed = leaklab.timing(target, traces=traces, fixed_values=1, seed=seed, threads=1)
        if timed.verdict == "clean":
            timed = leaklab.timing(target, traces=traces, seed=seed, threads=1)
        content = timed.to_json() | {"cycles": timed.cycles.mean(), "instructions": None}
    else:
        job = Job(result, parts, shard)
        if not (
            found := job.in_every_class(target, traces=traces, window=window, seed=seed, threads=1)
        ):
            return
        content = found.to_json() | {"findings": len(found.findings), "curve": explorable(found)}
        edge = height_of_infinity(found.t, found.threshold)
        bounded = np.nan_to_num(found.t, posinf=edge, neginf=-edge)
        content["thinned"] = np.stack(envelope(bounded), axis=1).tolist()
    write_text(result, to_json(content | {"scheme": scheme, "variant": variant, "test": test}))
