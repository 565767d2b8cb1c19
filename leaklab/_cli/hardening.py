"""The command that repairs what the gate finds."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import leaklab
from leaklab._cli import options
from leaklab._cli.terminal import progress_bar, show, show_json

File = Path | None


def harden(
    target: options.TargetName,
    flags: options.GateFlags,
    out: Annotated[Path, Option(metavar="DIR", help="For the assembly, and hardened.toml.")],
    sarif: Annotated[File, Option(metavar="FILE", help="Write what is left as SARIF.")] = None,
    junit: Annotated[File, Option(metavar="FILE", help="Likewise as JUnit XML.")] = None,
    markdown: Annotated[File, Option(metavar="FILE", help="Likewise as Markdown.")] = None,
    report: Annotated[File, Option(metavar="FILE", help="Likewise as an HTML page.")] = None,
    traces: Annotated[
        int | None,
        Option(metavar="N", help="Default: 10,000; 4 times that at the end."),
    ] = None,
    order: Annotated[
        int | None, Option(metavar="K", help="Default: one less than the shares.")
    ] = None,
    probing: Annotated[bool, Option("--probing", help="Also test single bits.")] = False,
    bivariate: options.Bivariate = False,
    distance: options.Distance = None,
    vary: options.Vary = None,
    fixed_values: options.FixedValues = None,
    classes: options.Classes = None,
    budget: options.Budget = 1,
    addresses: options.Addresses = False,
    memory: options.Memory = 4096,
    as_json: options.AsJson = False,
) -> None:
    """Repair the leaks of masked code in its assembly: exits 1 if the result fails the gate."""
    with progress_bar("harden") as progress:
        result = leaklab.harden(
            target,
            out=out,
            traces=traces,
            order=order,
            probing=probing,
            bivariate=bivariate,
            distance=distance,
            vary=vary,
            fixed_values=fixed_values,
            classes=classes.replace(",", " ").split() if classes else None,
            budget=budget,
            addresses=addresses,
            memory=memory,
            **flags.options(progress),
        )
    result.after.write(sarif=sarif, junit=junit, markdown=markdown, report=report)
    if as_json:
        show_json(result.to_json())
    else:
        show(*result.to_lines(), f"The gate {'passes' if result.passed else 'fails'}.")
    raise Exit(0 if result.passed else 1)
