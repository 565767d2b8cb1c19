"""The commands that attack a target or a trace file, and that replay an experiment."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import leaklab
from leaklab._cli import options
from leaklab._cli.terminal import progress_bar, show, show_json, table

_NAMES = (
    "cpa, template, neural or sasca. On ML-KEM also key and ntt; on pairings single-trace, "
    "horizontal and tag; on ElGamal timing."
)


def _count(text: str) -> Any:
    return Option(metavar="N", help=text)


def attack(
    name: Annotated[str, Argument(metavar="NAME", help=_NAMES)],
    target: options.TargetOrFile,
    flags: options.ModelFlags,
    traces: Annotated[int | None, _count("Traces of each attacked key.")] = None,
    profiling: Annotated[int | None, _count("Traces to learn from.")] = None,
    keys: Annotated[int | None, _count("How many keys of a target to attack.")] = None,
    splits: Annotated[int | None, _count("Cut a file into so many attacks.")] = None,
    labels: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="The intermediate values to aim at.")
    ] = None,
    secret: Annotated[str | None, Option(metavar="NAME", help="The buffer to recover.")] = None,
    order: Annotated[
        int | None, Option(metavar="1..4", help="Multiply so many samples. Default: the shares.")
    ] = None,
    distance: Annotated[int | None, _count("How far apart multiplied samples may be.")] = None,
    shift: Annotated[int | None, _count("Align traces, by at most so many samples.")] = None,
    points: Annotated[int | None, _count("Samples to keep for each byte.")] = None,
    templates: Annotated[str | None, Option(metavar="linear|pooled|lda")] = None,
    network: Annotated[str | None, Option(metavar="mlp|cnn|FILE.py:NAME")] = None,
    graph: Annotated[Path | None, Option(metavar="FILE", help="For sasca: a factor graph.")] = None,
    probe: options.ProbeFlags = None,
    profile: Annotated[Path | None, Option(metavar="FILE", help="Traces to learn from.")] = None,
    field: options.FieldFlags = None,
    save: Annotated[Path | None, Option(metavar="FILE.npz", help="Keep the model.")] = None,
    load: Annotated[Path | None, Option(metavar="FILE.npz", help="Use a kept model.")] = None,
    repeats: Annotated[int | None, _count("ML-KEM: traces of each message.")] = None,
    point: Annotated[str | None, Option(metavar="decoder|encoder", help="For ML-KEM.")] = None,
    method: Annotated[
        str | None, Option(metavar="order|weight|bits|coefficients", help="For ML-KEM.")
    ] = None,
    classifier: Annotated[str | None, Option(metavar="template|neural", help="For key.")] = None,
    out: options.ExperimentFolder = None,
    as_json: options.AsJson = False,
) -> None:
    """Attack a target or a trace file. Exits 0 whether or not the attack succeeds."""
    with progress_bar(target) as progress:
        result = leaklab.attack(
            name,
            target,
            traces=traces,
            profiling=profiling,
            keys=keys,
            splits=splits,
            labels=labels,
            secret=secret,
            order=order,
            distance=distance,
            shift=shift,
            points=points,
            templates=templates,
            network=network,
            graph=graph,
            probes=options.parse_probes(probe),
            profile=profile,
            fields=options.parse_fields(field),
            save=save,
            load=load,
            repeats=repeats,
            point=point,
            method=method,
            classifier=classifier,
            out=out,
            **flags.options(progress),
        )
    content = result.to_json()
    if as_json:
        show_json(content)
        return
    rows = [(metric.replace("_", " "), _cell(value)) for metric, value in result.metrics.items()]
    key = [f"key  {result.key.hex()}"] if result.key else []
    show(result.summary, *key, "", *table(rows), "", *content["notes"])


def _cell(value: object) -> str:
    text = "-" if value is None else f"{value:,.6g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 40 else f"{text[:18]}...{text[-19:]}"


def replay(
    experiment: Annotated[Path, Argument(metavar="EXPERIMENT.json", help="Or its folder.")],
    flags: options.BuildFlags,
    target: Annotated[str | None, Option(metavar="TARGET|FILE", help="Another one.")] = None,
    engine: Annotated[str | None, Option(metavar="lockstep|unicorn|renode|qemu")] = None,
    model: Annotated[str | None, Option(metavar="value|transition|pipeline|elmo|FILE")] = None,
    coefficients: Annotated[str | None, Option(metavar="m0|lpc|m3|FILE")] = None,
    noise: Annotated[float | None, Option(metavar="SIGMA")] = None,
    window: Annotated[str | None, Option(metavar="W")] = None,
    seed: Annotated[int | None, Option(metavar="N")] = None,
    masks: Annotated[str | None, Option(metavar="on|off")] = None,
    traces: Annotated[int | None, Option(metavar="N")] = None,
    threads: Annotated[int | None, Option(metavar="N")] = None,
    out: options.ExperimentFolder = None,
    trust: Annotated[bool, Option("--trust", help="Let the Python that it holds run.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Run a recorded experiment again; exits 1 if it differs. Flags replace what was recorded."""
    given = {"engine": engine, "model": model, "coefficients": coefficients, "noise": noise}
    given |= {"window": window, "seed": seed, "masks": masks and options.is_on(masks)}
    with progress_bar(str(experiment)) as progress:
        overrides: dict[str, Any] = {**given, **vars(flags), "threads": threads}
        result = leaklab.replay(
            experiment,
            target=target,
            trust=trust,
            traces=traces,
            out=out,
            progress=progress,
            **overrides,
        )
    if as_json:
        show_json(result.to_json())
    else:
        rows = [(name, _cell(before), _cell(now)) for name, before, now in result.rows()]
        if not result.passed:
            verdict = ["Mismatch:", *(f"  {line}" for line in result.mismatches)]
        elif result.overrides:
            changed = " and ".join(result.overrides).replace("traces", "number of traces")
            verdict = [f"Replayed with another {changed}."]
        else:
            verdict = [f"The replay matches {'exactly' if result.exact else 'within tolerance'}."]
        if result.remarks and not result.overrides:
            verdict += ["This version words or judges these differently:"]
            verdict += [f"  {line}" for line in result.remarks]
        show(*table([("", "recorded", "replayed"), *rows]), "", *verdict)
    raise Exit(0 if result.passed else 1)
