"""Commands that list, build and run targets."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

import leaklab
from leaklab._cli.options import (
    AsJson,
    BuildFlags,
    ModelFlags,
    ProbeFlags,
    RunFlags,
    TargetName,
    TraceCount,
    parse_probes,
)
from leaklab._cli.terminal import progress_bar, show, show_json, table


def targets(as_json: AsJson = False) -> None:
    """List the bundled targets."""
    listings = leaklab.targets()
    if as_json:
        show_json({"format_version": 1, "targets": [vars(listing) for listing in listings]})
    else:
        show(*table([(listing.name, listing.description) for listing in listings]))


def build(
    target: TargetName,
    flags: BuildFlags,
    out: Annotated[Path | None, Option(metavar="FILE", help="Copy the ELF here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compile a target, cache it, and print the ELF's path."""
    from leaklab._support.files import replacing

    built = leaklab.build(target, compiler=flags.compiler, opt=flags.opt, core=flags.core)
    if out:
        with replacing(out) as scratch:
            scratch.write_bytes(built.elf.read_bytes())
    if as_json:
        show_json({"format_version": 1, "elf": str(out or built.elf), **built.to_json()})
    else:
        show(str(out or built.elf))


def execute(target: TargetName, flags: RunFlags, as_json: AsJson = False) -> None:
    """Run a target once, and print its cost and buffers."""
    result = leaklab.exec(target, **flags.run_options())
    if as_json:
        show_json(result.to_json())
        return
    rows = [
        ("instructions", f"{result.instructions:,}"),
        ("cycles", f"{result.cycles:,} (estimated)"),
        ("return", f"{result.returned:#x}"),
        *((name, value.hex()) for name, value in result.buffers.items()),
    ]
    show(*table(rows))


def trace(
    target: TargetName,
    flags: ModelFlags,
    traces: TraceCount,
    out: Annotated[Path, Option(metavar="FILE", help="Ends in .h5, .trs or .npy.")],
    first: Annotated[int, Option(metavar="N", help="The number of the first trace.")] = 0,
    fixed_versus_random: Annotated[
        bool, Option("--fixed-versus-random", help="Record the two classes that tvla needs.")
    ] = False,
    probe: ProbeFlags = None,
    as_json: AsJson = False,
) -> None:
    """Write simulated traces in time order. Inputs not given are random."""
    with progress_bar(target) as progress:
        result = leaklab.trace(
            target,
            traces=traces,
            out=out,
            first=first,
            fixed_versus_random=fixed_versus_random,
            probes=parse_probes(probe),
            **flags.options(progress),
        )
    content = result.to_json()
    if as_json:
        show_json(content)
    else:
        show(
            f"Wrote {traces:,} traces of {content['samples']:,} samples to {out}.",
            *content["notes"],
        )


def doctor(as_json: AsJson = False) -> None:
    """Say which compilers, engines and coefficient files are usable, and how to get the rest."""
    from leaklab import _doctor

    checks = _doctor.doctor()
    if as_json:
        show_json({"format_version": 1, "checks": [vars(check) for check in checks]})
        return
    rows = []
    for check in checks:
        first, *rest = check.detail.split("\n")
        rows.append((check.name, "ok" if check.usable else "unusable", first))
        rows += [("", "", line.strip()) for line in (*rest, check.remedy) if line]
    show(*table(rows))
