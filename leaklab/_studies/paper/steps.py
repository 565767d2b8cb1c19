"""The measurements of the `paper` workflow."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

import numpy as np

import leaklab
from leaklab._report.explorer import explorable
from leaklab._report.thinning import envelope, height_of_infinity
from leaklab._studies.sharding import Job
from leaklab._support.files import to_json, write_text
from leaklab.errors import LeaklabError


def gather(
    folder: Path,
    name: str,
    reuse: Path | None,
    quick: bool,
    seed: int,
    profile: str | None,
    cores: int,
    shards: int,
    asked: str,
) -> None:
    if not reuse:
        out = Path("workflows", name)
        leaklab.run(
            name,
            config=_sharded(name, shards),
            quick=quick,
            seed=seed,
            cores=cores,
            profile=profile,
            out=out,
            results=folder.parent,
        )
    elif (reuse / name / "summary.csv").is_file():
        shutil.copytree(reuse / name, folder, dirs_exist_ok=True)
    else:
        raise LeaklabError(f"{reuse / name} has no summary.csv; run that workflow with --results")


def _sharded(workflow: str, shards: int) -> dict[str, Any]:
    if workflow == "compare":
        return {"assessment": {"shards": shards}}
    return {"shards": shards} if workflow in ("kyber", "pairing", "rekeying") else {}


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
