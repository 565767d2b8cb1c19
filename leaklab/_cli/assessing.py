"""Commands that assess a target."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import leaklab
from leaklab._cli import options
from leaklab._cli.terminal import progress_bar, show, show_json, table

_LABELS = "A Python function from the buffers to each trace's label."


def tvla(
    target: options.TargetOrFile,
    flags: options.ModelFlags,
    traces: Annotated[
        int | None, Option(metavar="N", help="Both classes together; default 10,000, or a file's.")
    ] = None,
    field: options.FieldFlags = None,
    shift: options.Shift = None,
    firmware: options.Firmware = None,
    samples_per_cycle: options.SamplesPerCycle = None,
    order: options.Order = 1,
    bivariate: options.Bivariate = False,
    distance: options.Distance = None,
    separate: Annotated[bool, Option("--separate", help="Test each component alone.")] = False,
    vary: options.Vary = None,
    labels: Annotated[str | None, Option(metavar="FILE.py:NAME", help=_LABELS)] = None,
    against: Annotated[
        Literal["fixed", "random"], Option(help="What the random class is compared with.")
    ] = "fixed",
    fixed_values: options.FixedValues = None,
    classes: options.Classes = None,
    budget: options.Budget = 1,
    every: Annotated[int | None, Option(metavar="N", help="Note the peak this often.")] = None,
    addresses: options.Addresses = False,
    controls: Annotated[bool, Option(help="Run the controls of a masked target.")] = True,
    memory: options.Memory = 4096,
    curves: Annotated[Path | None, Option(metavar="FILE.npz", help="Save t by sample.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a page.")] = None,
    out: options.ExperimentFolder = None,
    as_json: options.AsJson = False,
) -> None:
    """Fixed-versus-random assessment. Exits 0 whatever the verdict."""
    with progress_bar(target) as progress:
        result = leaklab.tvla(
            target,
            traces=traces,
            order=order,
            bivariate=bivariate,
            distance=distance,
            separate=separate,
            vary=vary,
            labels=labels,
            against=against,
            fixed_values=fixed_values,
            classes=classes.replace(",", " ").split() if classes else None,
            budget=budget,
            every=every,
            addresses=addresses,
            controls=controls,
            fields=options.parse_fields(field),
            shift=shift,
            firmware=firmware,
            samples_per_cycle=samples_per_cycle,
            memory=memory,
            out=out,
            **flags.options(progress),
        )
    if curves:
        result.save_curves(curves)
    if report:
        result.write(report=report)
    if as_json:
        show_json(result.to_json())
    else:
        show(*result.to_lines())


def snr(
    target: options.TargetOrFile,
    flags: options.ModelFlags,
    labels: Annotated[str, Option(metavar="FILE.py:NAME", help=_LABELS)],
    traces: Annotated[int | None, Option(metavar="N", help="Default: 10,000, or a file's.")] = None,
    probe: options.ProbeFlags = None,
    field: options.FieldFlags = None,
    shift: options.Shift = None,
    firmware: options.Firmware = None,
    samples_per_cycle: options.SamplesPerCycle = None,
    memory: options.Memory = 4096,
    out: options.ExperimentFolder = None,
    as_json: options.AsJson = False,
) -> None:
    """Signal-to-noise ratio of your own labels, by instruction."""
    with progress_bar(target) as progress:
        result = leaklab.snr(
            target,
            labels=labels,
            traces=traces,
            probes=options.parse_probes(probe),
            memory=memory,
            fields=options.parse_fields(field),
            shift=shift,
            firmware=firmware,
            samples_per_cycle=samples_per_cycle,
            out=out,
            **flags.options(progress),
        )
    content = result.to_json()
    if as_json:
        show_json(content)
        return
    rows = [
        (
            "infinite" if peak["snr"] is None else f"{peak['snr']:.3g}",
            peak["sample"],
            "" if peak["address"] is None else f"{peak['address']:#010x}",
            peak["instruction"] or "",
            peak["function"] or "",
            f"{peak['file']}:{peak['line']}" if peak["file"] else "",
        )
        for peak in content["peaks"]
    ]
    heading = ("SNR", "sample", "address", "instruction", "function", "source")
    show(*table([heading, *rows]), f"Chance gives about {result.chance:.2g}.", *content["notes"])
