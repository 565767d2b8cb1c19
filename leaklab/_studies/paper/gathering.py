"""How the `paper` workflow runs the others."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import leaklab
from leaklab._flows.settings import Settings, merge, resolve
from leaklab._flows.step import reporting_failure
from leaklab.errors import LeaklabError


def settings_by_workflow(paper: Mapping[str, Any]) -> dict[str, Settings]:
    """Changes are checked now, so that a slip in the last one does not show only after hours."""
    chosen = {}
    for name in paper["workflows"]:
        own = _sharded(name, paper["shards"]) | {"quick": paper["quick"], "seed": paper["seed"]}
        changes = paper["settings"].get(name) or {}
        chosen[name] = merge(own, changes)
        if changes:
            with reporting_failure():
                resolve(chosen[name] | {"workflow": name})
    return chosen


def schemes_of(paper: Mapping[str, Any]) -> dict[str, Settings]:
    with reporting_failure():
        if not any(paper["schemes"].values()):
            raise LeaklabError("the overview needs a scheme, and the setting 'schemes' removes all")
    return {name: scheme for name, scheme in paper["schemes"].items() if scheme}


def _sharded(workflow: str, shards: int) -> Settings:
    if workflow == "compare":
        return {"assessment": {"shards": shards}}
    return {"shards": shards} if workflow in ("kyber", "pairing", "rekeying") else {}


def gather(
    folder: Path,
    name: str,
    reuse: Path | None,
    settings: dict[str, Any],
    profile: str | None,
    cores: int,
    asked: str,
) -> None:
    if not reuse:
        out, results = Path("workflows", name), folder.parent
        leaklab.run(name, config=settings, cores=cores, profile=profile, out=out, results=results)
    elif (reuse / name / "summary.csv").is_file():
        shutil.copytree(reuse / name, folder, dirs_exist_ok=True)
    else:
        raise LeaklabError(f"{reuse / name} has no summary.csv; run that workflow with --results")
