"""Commands that take a user's firmware from an ELF to a gate in continuous integration."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import leaklab
from leaklab._cli import options
from leaklab._cli.terminal import progress_bar, show, show_json
from leaklab.errors import LeaklabError

File = Path | None


def init(
    elf: Annotated[Path, Argument(metavar="IMAGE", help="An ELF, object, archive, .hex or .bin.")],
    call: Annotated[
        str | None, Option(metavar="NAME", help="The function, or its address.")
    ] = None,
    base: Annotated[
        str | None, Option(metavar="ADDRESS", help="Where a raw binary is loaded.")
    ] = None,
    out: Annotated[File, Option(metavar="FILE", help="Default: beside the image.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a commented manifest for your firmware."""
    path = leaklab.init(elf, call=call, base=base, out=out, force=force)
    if as_json:
        show_json({"format_version": 1, "manifest": str(path)})
    else:
        show(f"Wrote {path}. Check the lines marked as guesses, then run `leaklab check` on it.")


def schema() -> None:
    """Print the manifest's JSON schema."""
    from leaklab._target.published_schema import json_schema

    show_json(json_schema())


def _old_and_new(text: str) -> tuple[str, str]:
    old, equals, new = text.partition("=")
    if not (old and equals):
        raise LeaklabError(f"--source-map takes OLD=NEW, such as /build=., not {text!r}")
    return old, new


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
    annotations: Annotated[
        File, Option(metavar="FILE", help="Write GitHub's workflow commands.")
    ] = None,
    code_quality: Annotated[
        File, Option(metavar="FILE", help="Write GitLab's code-quality report.")
    ] = None,
    fail_above: Annotated[
        float | None, Option(metavar="BITS", help="List smaller power leaks, but pass them.")
    ] = None,
    source_map: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW", help="A folder in the ELF's debug data, and where it is here."),
    ] = None,
    timing_only: Annotated[bool, Option("--timing-only", help="Leave power out.")] = False,
    sweep: Annotated[bool, Option("--sweep", help="Both compilers at O2, O3 and Os.")] = False,
    traces: Annotated[
        int | None, Option(metavar="N", help="Default: 10,000; 256 for timing.")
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
    """The gate: exits 1 on a new or grown leak, or an inconclusive run.

    --compiler and --opt take lists here, such as --opt O2,Os.
    """
    compilers = flags.compiler or ("clang,gcc" if sweep else "")
    opts = flags.opt or ("O2,O3,Os" if sweep else "")
    with progress_bar("check") as progress:
        gate = leaklab.check(
            *targets,
            baseline=baseline,
            update=update,
            fail_above=fail_above,
            source_map=dict(map(_old_and_new, source_map or [])),
            timing_only=timing_only,
            compilers=compilers.replace(",", " ").split(),
            opts=opts.replace(",", " ").split(),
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
            **dataclasses.replace(flags, compiler=None, opt=None).options(progress),
        )
    gate.write(
        sarif=sarif,
        junit=junit,
        markdown=markdown,
        report=report,
        annotations=annotations,
        code_quality=code_quality,
    )
    if as_json:
        show_json(gate.to_json())
    else:
        ending = f"The gate {'passes' if gate.passed else 'fails'}."
        show(*gate.to_lines(), f"Updated {baseline}." if update else ending)
    raise Exit(0 if gate.passed or update else 1)


def include() -> None:
    """Print the folder that has <valgrind/memcheck.h>, for your compiler's -I."""
    from leaklab._target.objects import marks_folder

    show(str(marks_folder()))
