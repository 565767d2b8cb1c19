"""The `check` verb."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from leaklab._api.assessment import Assessment, findings_frame
from leaklab._assessment.plan import Plan
from leaklab._gate.check import GateRecord, judge
from leaklab._simulation.setup import Options, Setup
from leaklab._support.arguments import guards_files, takes_numpy
from leaklab._support.files import to_json, write_text
from leaklab._target.target import TargetLike
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

File = str | os.PathLike[str] | None
_TRACES, _TIMING_TRACES = 10_000, 256


@dataclass(frozen=True)
class Gate(GateRecord):
    @property
    def assessments(self) -> list[Assessment]:
        return [Assessment(**vars(run.assessment)) for run in self.runs]

    def to_frame(self) -> pd.DataFrame:
        """One row for each finding that is present."""
        rows = [
            (run, each, each.finding) for run in self.runs for each in run.findings if each.finding
        ]
        frame = findings_frame([finding for *_, finding in rows])
        return frame.assign(
            target=[run.title for run, *_ in rows], status=[each.status for _, each, _ in rows]
        )

    def plot(self) -> Figure:
        """The first assessment that fails, or else the first."""
        return Assessment(**vars(min(self.runs, key=lambda run: run.passed).assessment)).plot()

    @guards_files
    def write(
        self, *, sarif: File = None, junit: File = None, markdown: File = None, report: File = None
    ) -> None:
        """Write the result in each format that is given a path."""
        from leaklab._report import gate_formats, sarif_log

        if sarif:
            write_text(Path(sarif), to_json(sarif_log.log(self.runs)))
        if junit:
            write_text(Path(junit), gate_formats.junit(self.runs))
        if markdown:
            write_text(Path(markdown), gate_formats.markdown(self))
        if report:
            from leaklab._report.findings_page import write_gate

            write_gate(self, Path(report))


@takes_numpy
def check(
    *targets: TargetLike,
    baseline: File = None,
    update: bool = False,
    timing_only: bool = False,
    compilers: Sequence[str] = (),
    opts: Sequence[str] = (),
    traces: int | None = None,
    order: int = 1,
    bivariate: bool = False,
    distance: int = 1000,
    vary: str | None = None,
    fixed_values: int = 3,
    addresses: bool = False,
    memory: int = 4096,
    **options: Unpack[Options],
) -> Gate:
    """Test each component that the model weighs, and timing, for every compiler and level given.

    The model is `strict` unless one is given. Without a `baseline` every finding is new.
    `update` writes the findings to it.
    """
    if not targets:
        raise LeaklabError("give at least one target to check")
    if update and not baseline:
        raise LeaklabError("--update needs the file to write; add --baseline FILE")
    path = Path(baseline) if baseline else None
    if path and not update and not path.exists():
        raise LeaklabError(f"the baseline {path} does not exist; --update creates it")
    plan = Plan(
        traces=(_TIMING_TRACES if timing_only else _TRACES) if traces is None else traces,
        order=order,
        bivariate=bivariate,
        distance=distance,
        separate=not timing_only,
        vary=vary,
        fixed_values=fixed_values,
        addresses=addresses,
        memory=memory,
        power=not timing_only,
        thorough=True,
    )
    options.setdefault("model", "strict")
    setups = []
    builds: list[Sequence[str | None]] = [compilers or [options.get("compiler")]]
    builds.append(opts or [options.get("opt")])
    for target, (compiler, opt) in itertools.product(targets, itertools.product(*builds)):
        setups.append(Setup.of(target, {**options, "compiler": compiler, "opt": opt}))
    return Gate(judge(setups, plan, path, update, options.get("window")).runs)
