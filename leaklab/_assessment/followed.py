"""Chooses the traces of a campaign through which the secret is followed for timing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from leaklab._assessment.explanation import bare_finding
from leaklab._findings.excuses import NONE, Excuses
from leaklab._findings.finding import Finding, Kind
from leaklab._inputs.classes import Classes
from leaklab._inputs.population import Batch
from leaklab._simulation.bench import Bench
from leaklab._target.firmware import Firmware
from leaklab._timing.tracking import dependences_in

#: Beyond the traces needed to reach every block, follow about this many instructions.
_INSTRUCTIONS = {"lockstep": 4_000_000}
_INSTRUCTIONS_ELSEWHERE = 100_000
_MOST_TRACES = 256


def secret_dependences(
    bench: Bench,
    classes: Classes,
    witnesses: list[Batch],
    traces: int,
    excuses: Excuses,
    *,
    addresses: bool,
) -> set[tuple[Kind, int, int]]:
    """The (kind, address, excuse) of each instruction whose timing the secret can change."""
    budget = _INSTRUCTIONS.get(bench.setup.engine, _INSTRUCTIONS_ELSEWHERE)
    instructions = bench.pilot(classes.batch(np.ones(1, np.uint32), 0)) * classes.groups // 4
    count = min(max(budget // max(instructions, 1), 2), _MOST_TRACES, traces)
    batches = [batch for _, batch in classes.batches(np.arange(count, dtype=np.uint32))]
    batches += [batch for batch in witnesses if batch[0][0] >= count]
    return dependences_in(batches, bench, classes.population, excuses, addresses=addresses)


def _unexcused_first(sites: Iterable[tuple[int, int]]) -> dict[int, int]:
    """One excuse for each address: none if it leaks on any path that has none."""
    return dict(sorted(sites, key=lambda site: (site[0], site[1] == NONE)))


def timing_findings(
    firmware: Firmware,
    excuses: Excuses,
    tracked: set[tuple[Kind, int, int]],
    measured: Mapping[tuple[int, int], float],
) -> list[Finding]:
    # After a secret branch the classes differ at later ones too, which says nothing new.
    if not any(kind == "branch" and excuse == NONE for kind, _, excuse in tracked):
        tracked = tracked | {("branch", *site) for site in measured}
    findings = []
    for kind in sorted({kind for kind, *_ in tracked}):
        for site in _unexcused_first((a, e) for k, a, e in tracked if k == kind).items():
            finding = bare_finding(firmware, kind, site[0], excuses.reason(site[1]))
            findings.append(replace(finding, t=measured.get(site) if kind == "branch" else None))
    return findings
