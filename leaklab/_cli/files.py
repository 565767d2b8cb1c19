"""Commands that work on trace files."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import leaklab
from leaklab._cli.options import (
    AsJson,
    FieldFlags,
    RunFlags,
    SamplesPerCycle,
    Shift,
    TargetName,
    parse_fields,
)
from leaklab._cli.terminal import progress_bar, show, show_json, table

TraceFileName = Annotated[Path, Argument(metavar="FILE", help="A trace file of any format.")]


def convert(
    file: TraceFileName,
    out: Annotated[Path, Option(metavar="FILE", help="Ends in .h5, .trs or .npy.")],
    field: FieldFlags = None,
    window: Annotated[str | None, Option(metavar="W", help="START..END, or a function.")] = None,
    ascad: Annotated[bool, Option("--ascad", help="Write ASCAD's layout.")] = False,
    attack_set: Annotated[
        Path | None, Option(metavar="FILE", help="For ASCAD; default: the last sixth.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="Adds a field of labels.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Copy a trace file into another format."""
    content = leaklab.convert(
        file,
        out,
        fields=parse_fields(field),
        window=window,
        ascad=ascad,
        attack_set=attack_set,
        labels=labels,
    ).to_json()
    if as_json:
        show_json(content)
    else:
        sizes = f"{content['traces']:,} traces of {content['samples']:,} samples"
        show(f"Wrote {sizes} to {out}.", *content["notes"])


def fit(
    target: TargetName,
    file: TraceFileName,
    flags: RunFlags,
    out: Annotated[Path | None, Option(metavar="FILE.toml", help="Write the model.")] = None,
    samples_per_cycle: SamplesPerCycle = None,
    shift: Shift = None,
    component: Annotated[
        list[str] | None, Option(metavar="NAME", help="One to choose from; repeatable.")
    ] = None,
    window: Annotated[str | None, Option(metavar="W", help="The code that was recorded.")] = None,
    samples: Annotated[
        str | None, Option(metavar="START..END", help="The samples that cover the window.")
    ] = None,
    field: FieldFlags = None,
    traces: Annotated[int | None, Option(metavar="N", help="Default: all.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model's weights and noise to measured traces of a known target."""
    with progress_bar(target) as progress:
        result = leaklab.fit(
            target,
            file,
            out=out,
            samples_per_cycle=samples_per_cycle,
            shift=shift,
            components=component,
            window=window,
            samples=samples,
            fields=parse_fields(field),
            traces=traces,
            progress=progress,
            **flags.run_options(),
        )
    if report:
        result.write(report=report)
    if as_json:
        show_json(result.to_json())
        return
    rows = [(name, f"{w:.4g}", f"{result.errors[name]:.2g}") for name, w in result.weights.items()]
    show(
        *table([("component", "weight", "standard error"), *rows]),
        *result.to_lines(),
        *([f"Wrote {out}."] if out else []),
    )
