"""Commands that measure time, and choose a defence against its leaks."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

import leaklab
from leaklab._cli import options
from leaklab._cli.terminal import progress_bar, show, show_json, table
from leaklab._support.files import write_text


def timing(
    target: options.TargetName,
    flags: options.RunFlags,
    traces: Annotated[int, Option(metavar="N", help="How many calls.")] = 1000,
    test: Annotated[bool, Option(help="Also compare fixed secrets with random ones.")] = True,
    vary: options.Vary = None,
    fixed_values: options.FixedValues = None,
    threads: Annotated[int | None, Option(metavar="N", help="Default: every core.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write each call's counts.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """The distribution of instructions and cycles, and a test of it. Exits 0 whatever it finds."""
    with progress_bar(target) as progress:
        result = leaklab.timing(
            target,
            traces=traces,
            test=test,
            vary=vary,
            fixed_values=fixed_values,
            threads=threads,
            progress=progress,
            **flags.run_options(),
        )
    if out:
        write_text(out, result.to_frame().to_csv(index=False))
    content = result.to_json()
    if as_json:
        show_json(content)
        return
    columns = ("min", "mean", "max", "deviation", "distinct")
    rows = [(n, *(f"{content[n][c]:,.0f}" for c in columns)) for n in ("instructions", "cycles")]
    show(*table([(f"{traces:,} calls", *columns), *rows]))
    if result.verdict:
        gap = f"fixed and random secrets part by {result.distance:.3f}"
        show(f"{result.verdict}: {gap}; the threshold is {result.threshold:.3f}", *result.reasons)
    show(*content["notes"])


def bucketing(
    reference_bits: Annotated[int, Option(metavar="N", help="The size in constant time.")] = 2048,
    days: Annotated[float, Option(help="How long a key is used.")] = 365,
    rate: Annotated[float, Option(help="The most decryptions a second.")] = 100,
    primes: Annotated[str, Option(metavar="safe|wiener")] = "safe",
    buckets: Annotated[int, Option(metavar="N", help="Try from 1 to this many.")] = 6,
    as_published: Annotated[
        bool, Option("--as-published", help="The paper's printed sizes, not its equation's.")
    ] = False,
    offline_rate: Annotated[float, Option(help="The adversary's group operations a second.")] = 1e9,
    timings: Annotated[Path | None, Option(metavar="FILE.csv", help="Your own costs.")] = None,
    measure: Annotated[
        int | None, Option(metavar="N", help="Take costs from so many emulated decryptions.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="For --measure.")] = 0,
    as_json: options.AsJson = False,
) -> None:
    """The key sizes at which buckets are as safe as constant time, and which is cheapest."""
    result = leaklab.bucketing(
        reference_bits=reference_bits,
        days=days,
        rate=rate,
        primes=primes,
        buckets=buckets,
        as_published=as_published,
        offline_rate=offline_rate,
        timings=timings,
        measure=measure,
        seed=seed,
    )
    if as_json:
        show_json(result.to_json())
        return
    heading = [
        "buckets",
        "modulus bits",
        "queries",
        "leaked bits",
        "security bits",
        "cost",
        "bounds",
    ]
    rows = [heading, *map(_row, result.options)]
    has_costs = any(option.cost for option in result.options)
    show(*table([row if has_costs else row[:-2] for row in rows]))
    if best := result.best:
        choice = f"{best.buckets} buckets" if best.buckets > 1 else "constant time"
        show(f"The cheapest is {choice}, at {best.modulus_bits:,} bits.")
    show(*result.notes)


def _row(option: leaklab.Configuration) -> list[str]:
    bounds = " ".join(f"{bound:.10g}" for bound in option.bounds or ())
    return [
        str(option.buckets),
        str(option.modulus_bits),
        f"{option.queries:.3g}",
        f"{option.leakage_bits:.1f}",
        f"{option.security_bits:.1f}",
        f"{option.cost:.6g}" if option.cost else "-",
        "(interpolated)" if option.interpolated else bounds,
    ]
