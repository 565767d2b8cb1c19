"""Scores each model against the sites of a measured t-curve."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

import leaklab
from leaklab._findings.finding import Finding
from leaklab._inputs.population import FRESH
from leaklab._models import elmo_files
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.setup import Setup
from leaklab._simulation.timelines import timelines
from leaklab._studies.silicon.published import Published
from leaklab._support.files import to_json, write_text
from leaklab._target.target import Target


class Site(BaseModel):
    kind: Literal["leak", "quiet", "unsure"] = "leak"
    cause: str = ""
    code: list[int | str]
    each: bool = False
    """Whether every part of `code` must be flagged for the leak to count as found."""
    samples: list[tuple[int, int]] = []


class Turn(BaseModel):
    at: int
    cycles: int


class Case(BaseModel):
    chip: str
    manifest: str
    image: str
    curves: list[str]
    window: str | None = None
    coefficients: str = "m3"
    shaped: list[str] = []
    turn: Turn | None = None
    sites: dict[str, Site]


def score(
    result: Path,
    manifest: Path,
    name: str,
    case: Case,
    models: dict[str, str],
    traces: int,
    seed: int,
    data: Path | None,
    download: bool,
) -> None:
    files = Published(data, download)
    target = leaklab.build(files.target(case.manifest, case.image, manifest))
    curves = np.abs([np.loadtxt(files.path(curve)) for curve in case.curves]).max(axis=0)
    flagged = {label: _flagged(target, case, m, traces, seed) for label, m in models.items()}
    sites = [
        {
            "site": title,
            "kind": site.kind,
            "cause": site.cause,
            "measured_t": max(
                curves[slice(*span)].max() for span in site.samples or [(0, len(curves))]
            ),
            "models": {label: _judged(target, site, each) for label, each in flagged.items()},
        }
        for title, site in case.sites.items()
    ]
    turn = case.turn and {"measured": case.turn.cycles, "estimated": _period(target, case)}
    about = {"case": name, "chip": case.chip, "shaped": case.shaped, "turn": turn}
    write_text(result, to_json(about | {"sites": sites}))


def _flagged(target: Target, case: Case, model: str, traces: int, seed: int) -> dict[int, set[str]]:
    """The components that leak while each instruction executes, in the test that was measured."""
    is_chosen = model == "elmo" and elmo_files.on_disk(case.coefficients)
    found = leaklab.tvla(
        target,
        model=model,
        coefficients=case.coefficients if is_chosen else None,
        window=case.window,
        traces=traces,
        fixed_values=1,
        separate=True,
        controls=False,
        seed=seed,
        threads=1,
    )
    flagged: dict[int, set[str]] = {}
    for finding in (finding for finding in found.findings if finding.kind == "power"):
        for component in finding.components:
            flagged.setdefault(_executing(finding, component), set()).add(component)
    return flagged


def _executing(finding: Finding, component: str) -> int:
    """Ports are read while the instruction before executes. All measured code has 16-bit ones."""
    return finding.address - 2 * (component == "port")


def _judged(target: Target, site: Site, flagged: dict[int, set[str]]) -> dict[str, Any]:
    functions = {a: frames[-1].function for a, frames in target.firmware.locate(flagged).items()}
    parts = [[a for a in flagged if part in (a, functions[a])] for part in site.code]
    addresses = {address for part in parts for address in part}
    return {
        "flagged": (all if site.each else any)(parts),
        "instructions": len(addresses),
        "components": sorted({name for address in addresses for name in flagged[address]}),
    }


def _period(target: Target, case: Case) -> int:
    """The estimated cycles of one turn of the case's loop."""
    assert case.turn
    setup = Setup.of(target, {"window": case.window})
    batch = population_of(setup).batch(np.zeros(1, np.uint32), FRESH)
    with open_bench(setup) as bench:
        (timeline,) = timelines(bench.emulator, batch, [["result"]])[1]
    first, second = np.flatnonzero(timeline.addresses == case.turn.at)[:2]
    return int(timeline.cycles[first:second].sum())
