"""The command that runs workflows."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import leaklab
from leaklab._cli.options import AsJson
from leaklab._cli.terminal import progress_bar, show, show_json, table


def run(
    workflow: Annotated[
        str, Argument(metavar="WORKFLOW|STUDY.yaml", help="Default: compare.")
    ] = "compare",
    quick: Annotated[bool, Option("--quick", help="Fewer traces and cases.")] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: leaklab-out/WORKFLOW.")
    ] = None,
    cores: Annotated[int | None, Option(metavar="N", help="Default: every core.")] = None,
    profile: Annotated[
        str | None, Option(metavar="P", help="slurm, or a profile's folder.")
    ] = None,
    config: Annotated[Path | None, Option(metavar="FILE.yaml", help="Other settings.")] = None,
    engine: Annotated[str | None, Option(metavar="lockstep|unicorn|renode|qemu")] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help="May be repeated."),
    ] = None,
    coefficients: Annotated[str | None, Option(metavar="m0|lpc|m3|FILE", help="For ELMO.")] = None,
    noise: Annotated[list[float] | None, Option(metavar="SIGMA", help="May be repeated.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Decides every random value.")] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="For silicon: the authors' repositories.")
    ] = None,
    download: Annotated[
        bool, Option("--download", help="For silicon: fetch the authors' files.")
    ] = False,
    fresh: Annotated[bool, Option("--fresh", help="Reuse nothing from an earlier run.")] = False,
    results: Annotated[
        Path | None, Option(metavar="DIR", help="Copy tables and figures to DIR/WORKFLOW.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a workflow, which ends in report.html and summary.csv."""
    with progress_bar(f"Building and running {workflow}") as progress:
        result = leaklab.run(
            workflow,
            quick=quick,
            out=out,
            cores=cores,
            profile=profile,
            config=config,
            engine=engine,
            models=model,
            coefficients=coefficients,
            noises=noise,
            seed=seed,
            data=data,
            download=download,
            fresh=fresh,
            results=results,
            progress=progress or _log_progress,
        )
    if as_json:
        show_json(result.to_json())
        return
    for each in result.outline["headline"]:
        show(each["caption"], *table(each["rows"]), "")
    if conclusion := result.outline["conclusion"]:
        show(*conclusion, "")
    show(*result.notes, f"Report: {result.report}", f"Summary: {result.summary}")


def _log_progress(done: int, planned: int) -> None:
    print(f"{done} of {planned} steps done", file=sys.stderr)
