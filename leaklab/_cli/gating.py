"""Commands that take a user's firmware from an ELF to a gate in continuous integration."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import leaklab
from leaklab._cli import options
from leaklab._cli.terminal import progress_bar, show, show_json

File = Path | None


def init(
    elf: Annotated[Path, Argument(metavar="ELF", help="Your linked firmware.")],
    call: Annotated[
        str | None, Option(metavar="NAME", help="The function, or its address.")
    ] = None,
    out: Annotated[File, Option(metavar="FILE", help="Default: beside the ELF.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a commented manifest for your firmware."""
    path = leaklab.init(elf, call=call, out=out, force=force)
    if as_json:
        show_json({"format_version": 1, "manifest": str(path)})
    else:
        show(f"Wrote {path}. Check the lines marked as guesses, then run `leaklab check` on it.")


def schema() -> None:
    """Print the manifest's JSON schema."""
    from leaklab._target.manifest import json_schema

    show_json(json_schema())


def check(
    targets: Annotated[
        list[str], Argument(metavar="TARGET...", help="Manifests or bundled names.")
    ],
    flags: options.GateFlags,
    baseline: Annotated[File, Option(metavar="FILE", help="The reviewed findings.")] = None,
    update: Annotated[bool, Option("--update", help="Write the baseline, and exit 0.")] = False,
    sarif: Annotated[File, Option(metavar="FILE", help="Write SARIF 2.1.0.")] = None,
    junit: Annotated[File, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[File, Option(metavar="FILE", help="Write a Markdown summary.")] = None,
    report: Annotated[File, Option(metavar="FILE", help="Write an HTML page.")] = None,
    timing_only: Annotated[bool, Option("--timing-only", help="Leave power out.")] = False,
    sweep: Annotated[bool, Option("--sweep", help="Both compilers at O2, O3 and Os.")] = False,
    traces: Annotated[
        int | None, Option(metavar="N", help="Default: 10,000; 256 for timing.")
    ] = None,
    order: options.Order = 1,
    bivariate: options.Bivariate = False,
    distance: options.Distance = 1000,
    vary: options.Vary = None,
    fixed_values: options.FixedValues = 3,
    addresses: options.Addresses = False,
    memory: options.Memory = 4096,
    as_json: options.AsJson = False,
) -> None:
    """The gate: exits 1 on a new or grown leak, or an inconclusive run.

    --compiler and --opt take lists here, such as --opt O2,Os.
    """
    from leaklab._report import gate_formats

    compilers = flags.compiler or ("clang,gcc" if sweep else "")
    opts = flags.opt or ("O2,O3,Os" if sweep else "")
    with progress_bar("check") as progress:
        gate = leaklab.check(
            *targets,
            baseline=baseline,
            update=update,
            timing_only=timing_only,
            compilers=compilers.replace(",", " ").split(),
            opts=opts.replace(",", " ").split(),
            traces=traces,
            order=order,
            bivariate=bivariate,
            distance=distance,
            vary=vary,
            fixed_values=fixed_values,
            addresses=addresses,
            memory=memory,
            **dataclasses.replace(flags, compiler=None, opt=None).options(progress),
        )
    gate.write(sarif=sarif, junit=junit, markdown=markdown, report=report)
    if as_json:
        show_json(gate.to_json())
    else:
        ending = f"The gate {'passes' if gate.passed else 'fails'}."
        show(*gate_formats.terminal_lines(gate), f"Updated {baseline}." if update else ending)
    raise Exit(0 if gate.passed or update else 1)
