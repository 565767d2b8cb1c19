"""The `check` verb."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from leaklab._api.assessment import Assessment, findings_frame
from leaklab._assessment.plan import Plan
from leaklab._gate.check import Policy, judge
from leaklab._gate.record import GateRecord
from leaklab._gate.triage import statements
from leaklab._simulation.setup import Options, Setup
from leaklab._support.arguments import guards_files, public_verb
from leaklab._support.files import to_json, write_text
from leaklab._target.target import TargetLike
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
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
        rows = [(run, worst) for run in self.runs for worst, _ in run.by_finding()]
        frame = findings_frame([worst.finding for _, worst in rows])
        return frame.assign(
            target=[run.title for run, _ in rows], status=[worst.status for _, worst in rows]
        )

    def plot(self, ax: Axes | None = None) -> Figure:
        """The first assessment that fails, or else the first."""
        shown = min(self.runs, key=lambda run: run.passed)
        if not shown.assessment.history:
            raise LeaklabError("a check of timing alone has no t-curve to plot")
        return Assessment(**vars(shown.assessment)).plot(ax)

    def to_json(self) -> dict[str, Any]:
        content = super().to_json()
        for run, written in zip(self.runs, content["runs"], strict=True):
            sources = run.listings.sources
            written["statements"] = [s.to_json(sources) for s in statements(run.judged, sources)]
        return content

    def to_lines(self) -> list[str]:
        """What the command prints."""
        from leaklab._report.terminal import gate_lines

        return gate_lines(self)

    @guards_files
    def write(
        self,
        *,
        sarif: File = None,
        junit: File = None,
        markdown: File = None,
        report: File = None,
        annotations: File = None,
        code_quality: File = None,
    ) -> None:
        """Write the result in each format that is given a path."""
        from leaklab._report.hosts.annotations import code_quality_report, workflow_commands
        from leaklab._report.hosts.junit import junit_report
        from leaklab._report.hosts.markdown import markdown_summary
        from leaklab._report.hosts.sarif import sarif_log

        if sarif:
            write_text(Path(sarif), to_json(sarif_log(self.runs)))
        if junit:
            write_text(Path(junit), junit_report(self.runs))
        if markdown:
            write_text(Path(markdown), markdown_summary(self))
        if annotations:
            write_text(Path(annotations), workflow_commands(self.runs))
        if code_quality:
            write_text(Path(code_quality), to_json(code_quality_report(self.runs)))
        if report:
            from leaklab._report.findings_page import write_gate

            write_gate(self, Path(report))


def gate_plan(
    *,
    traces: int | None,
    order: int | None,
    probing: bool,
    bivariate: bool,
    timing_only: bool = False,
    **others: Any,
) -> Plan:
    """What the gate tests. `others` are fields of the plan."""
    return Plan(
        traces=(_TIMING_TRACES if timing_only else _TRACES) if traces is None else traces,
        order=1 + bivariate if order is None else order,
        follows_shares=order is None and not timing_only,
        scales_traces=traces is None and not timing_only,
        distributions=not timing_only,
        probing=probing and not timing_only,
        bivariate=bivariate,
        separate=not timing_only,
        power=not timing_only,
        thorough=True,
        **others,
    )


@public_verb
def check(
    *targets: TargetLike,
    baseline: File = None,
    update: bool = False,
    fail_above: float | None = None,
    source_map: Mapping[str, str | os.PathLike[str]] | None = None,
    timing_only: bool = False,
    compilers: Sequence[str] = (),
    opts: Sequence[str] = (),
    traces: int | None = None,
    order: int | None = None,
    probing: bool = False,
    bivariate: bool = False,
    distance: int | None = None,
    vary: str | None = None,
    fixed_values: int | None = None,
    classes: Sequence[str] | None = None,
    budget: float = 1,
    addresses: bool = False,
    memory: int = 4096,
    **options: Unpack[Options],
) -> Gate:
    """Test each component that the model weighs, and timing, for every compiler and level given.

    The model is `strict`, and the order one less than the shares, unless they are given. `probing`
    also tests single bits and small sets of them. The other options are those of `tvla`.

    Without a `baseline` every finding is new. `update` writes the findings to it. With
    `fail_above`, a power leak of at most so many bits is listed but passes. `source_map` says where
    the folders of the build are on this machine.
    """
    if not targets:
        raise LeaklabError("give at least one target to check")
    if update and not baseline:
        raise LeaklabError("--update needs the file to write; add --baseline FILE")
    path = Path(baseline) if baseline else None
    if path and not update and not path.exists():
        raise LeaklabError(f"the baseline {path} does not exist; --update creates it")
    if fail_above is not None and not (math.isfinite(fail_above) and fail_above >= 0):
        raise LeaklabError(f"--fail-above must be a number of bits from 0 up, not {fail_above}")
    moved = {old: Path(new) for old, new in (source_map or {}).items()}
    for folder in (folder for folder in moved.values() if not folder.is_dir()):
        raise LeaklabError(f"--source-map names {folder}, which is no folder")
    plan = gate_plan(
        timing_only=timing_only,
        traces=traces,
        order=order,
        probing=probing,
        bivariate=bivariate,
        distance=distance,
        vary=vary,
        fixed_values=fixed_values,
        classes=classes,
        budget=budget,
        addresses=addresses,
        memory=memory,
    )
    options.setdefault("model", "strict")
    setups = []
    builds: list[Sequence[str | None]] = [compilers or [options.get("compiler")]]
    builds.append(opts or [options.get("opt")])
    for target, (compiler, opt) in itertools.product(targets, itertools.product(*builds)):
        setups.append(Setup.of(target, {**options, "compiler": compiler, "opt": opt}))
    policy = Policy(path, update, fail_above, moved, options.get("window"))
    return Gate(judge(setups, plan, policy).runs)
