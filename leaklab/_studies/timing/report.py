"""The report of the `timing` workflow: the paper's Figures 2 to 8, and the attack."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from leaklab._report.drawing import HALF_WIDTH, colour_of, label, new_figure, plain_numbers
from leaklab._report.pages import Picture, Section, Table, write_report
from leaklab._timing.bucketing.boundaries import Times
from leaklab._timing.bucketing.costs import Costs
from leaklab._timing.bucketing.solver import Question

_MOST_BUCKETS = 6
_AXES = {
    "reference_bits": "bits of the modulus in constant time",
    "rate": "decryptions a second",
    "days": "days in use",
    "buckets": "buckets",
}
_RATES = [0.01, 0.1, 1, 10, 100, 1000, 10_000]
_DAYS = [1, 7, 30, 90, 365, 1825, 3650]
_FORMATS = {"saving": ".1%", "modulus bits": ",.0f"}


class _Sweep(NamedTuple):
    """One of the paper's figures: a question, and the field of it that varies."""

    number: int
    title: str
    question: Question
    field: str
    values: list[Any]


def _sweeps(references: list[int], bits: dict[str, int]) -> list[_Sweep]:
    def ask(number: str, primes: str, days: float = 365, rate: float = 100) -> Question:
        return Question(bits.get(number, references[0]), days, rate, primes, 2)

    every = list(range(1, _MOST_BUCKETS + 1))
    return [
        _Sweep(2, "Short exponents, by size", ask("2", "wiener"), "reference_bits", references),
        _Sweep(3, "Short exponents, by rate", ask("3", "wiener"), "rate", _RATES),
        _Sweep(4, "Short exponents, by lifetime", ask("4", "wiener"), "days", _DAYS),
        _Sweep(5, "Safe primes, by size", ask("5", "safe"), "reference_bits", references),
        _Sweep(6, "Safe primes, by buckets", ask("6", "safe"), "buckets", every),
        _Sweep(7, "Use case: a mail proxy", ask("7", "safe", rate=10), "days", _DAYS),
        _Sweep(8, "Use case: a public server", ask("8", "safe", days=90), "rate", _RATES),
    ]


def report(
    report: Path,
    times: list[Path],
    attacks: list[Path],
    references: list[int],
    figures: dict[str, int],
    notes: list[str],
) -> None:
    measured, attacked = ([json.loads(p.read_text()) for p in each] for each in (times, attacks))
    timings: defaultdict[str, Any] = defaultdict(lambda: defaultdict(dict))
    for each in measured:
        found = Times(np.array(each["cycles"]), np.array(each["count"]))
        timings[each["primes"]][each["variant"]][each["modulus_bits"]] = found
    costs = {primes: Costs(own, _MOST_BUCKETS) for primes, own in timings.items()}
    sweeps = _sweeps(references, figures)
    outcome, measurements = _attacks(attacked), _measurements(measured)
    frames = [_solve(sweep, costs[sweep.question.primes], measurements) for sweep in sweeps]
    savings = pd.DataFrame(
        {"figure": sweep.number, "question": sweep.title}
        | {"least saving": frame.saving.min(), "greatest saving": frame.saving.max()}
        for sweep, frame in zip(sweeps, frames, strict=True)
    )
    caption = "What buckets save over constant time, at equal security"
    overview = Table("savings", savings, caption, dict.fromkeys(savings.columns[2:], ".1%"))
    rows = [
        {"target": each["target"], "attack": "timing", "traces": each["traces"]}
        | {"metric": metric, "value": value}
        for each in attacked
        for metric, value in each["metrics"].items()
    ]
    rows += [
        {key: each[key] for key in ("target", "primes", "modulus_bits")}
        | {"metric": "cycles", "value": np.average(each["cycles"], weights=each["count"])}
        for each in measured
    ]
    summary = pd.DataFrame(rows)
    write_report(
        report,
        title="Constant time, or a longer key with buckets",
        lead="The figures of Doychev and Köpf, “Rational Protection Against Timing Attacks”, from "
        "the estimated cycles of our ElGamal firmware on a Cortex-M4.",
        sections=[
            Section("Results", [overview, _limits(measurements)]),
            *map(_section, sweeps, frames),
            Section("Costs", [Table("costs", measurements, "Every size that was measured")]),
            outcome,
        ],
        summary=summary.assign(
            variant=summary.target.str.extract("/(.*):")[0], window=None, model=None
        ),
        headline=[overview, *(b for b in outcome.blocks if isinstance(b, Table))],
        notes=notes,
    )


def _solve(sweep: _Sweep, costs: Costs, measurements: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for value in sweep.values:
        question = replace(sweep.question, **{sweep.field: value})
        constant, bucketed = (question.options(costs)[index] for index in (0, -1))
        rows.append(
            {
                _AXES[sweep.field]: value,
                "modulus bits": bucketed.modulus_bits,
                "as published": replace(question, as_published=True).options()[-1].modulus_bits,
                "constant time": constant.cost,
                "with buckets": bucketed.cost,
                "interpolated": bool(bucketed.interpolated),
            }
        )
    frame = pd.DataFrame(rows).astype({"with buckets": float})
    if sweep.number not in (2, 5, 6):
        del frame["as published"]
    if sweep.field == "reference_bits":
        own = measurements.query("build == 'windowed' and primes == @sweep.question.primes")
        means = own.set_index("modulus bits")["mean cycles"]
        frame["windowed"] = frame.iloc[:, 0].map(means)
    saving = 1 - frame["with buckets"] / frame["constant time"]
    return frame.assign(saving=saving.where(frame.iloc[:, 0].gt(1) | (sweep.field != "buckets")))


def _section(sweep: _Sweep, frame: pd.DataFrame) -> Section:
    question, name = sweep.question, f"figure-{sweep.number}"
    given = {
        "reference_bits": f"{question.reference_bits:,} bits in constant time",
        "days": f"{question.days:g} days",
        "rate": f"{question.rate:g} decryptions a second",
        "buckets": "two buckets",
    }
    caption = ", ".join(text for field, text in given.items() if field != sweep.field)
    picture = Picture(name, _draw(sweep, frame), f"{caption}. Hollow points are interpolated.")
    table = Table(name, frame, "Mean cycles. A dash is beyond the measured sizes.", _FORMATS)
    return Section(f"Figure {sweep.number}. {sweep.title}", [picture, table])


def _draw(sweep: _Sweep, frame: pd.DataFrame) -> Figure:
    figure, [[axes]] = new_figure(width=HALF_WIDTH, height=2.8)
    across, hollow = frame.iloc[:, 0], frame.interpolated
    constant, bucketed = frame["constant time"] / 1e6, frame["with buckets"] / 1e6
    steady, waiting, windowed = map(colour_of, ("constant-time", "bucketed", "windowed"))
    axes.plot(across, constant, "s--", color=steady, markersize=4, label="constant time")
    axes.plot(across, bucketed, "o-", color=waiting, markersize=5, label="blinded, in buckets")
    axes.plot(across[hollow], bucketed[hollow], "o", color=waiting, markersize=5, mfc="white")
    if "windowed" in frame and frame.windowed.notna().any():
        axes.plot(across, frame.windowed / 1e6, "^:", color=windowed, ms=4, label="windowed")
    if sweep.field in ("rate", "days"):
        axes.set_xscale("log")
    else:
        axes.set_xticks(across)
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    plain_numbers(axes)
    label(axes, "", _AXES[sweep.field], "million cycles")
    axes.legend(fontsize=8, frameon=False)
    return figure


def _measurements(measured: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "primes": each["primes"],
            "build": each["variant"],
            "modulus bits": each["modulus_bits"],
            "decryptions": int(sum(each["count"])),
            "distinct times": len(each["cycles"]),
            "mean cycles": np.average(each["cycles"], weights=each["count"]),
            "longest": max(each["cycles"]),
        }
        for each in measured
    ).sort_values(["primes", "build", "modulus bits"])


def _limits(measurements: pd.DataFrame) -> list[str]:
    samples = measurements.decryptions[measurements.build == "blinded"].min()
    means = measurements.set_index(["build", "primes", "modulus bits"])["mean cycles"]
    shares = (means["windowed"] / means["constant-time"]).dropna()
    return [
        "As in the paper, the constant-time build multiplies at every bit of the exponent. A "
        "constant-time build with windows of four bits costs "
        f"{shares.max():.0%} of that, which buckets must beat to be worth their longer key.",
        f"The blinded build was timed {samples:,} times at each measured size, with fresh keys and "
        "ciphertexts. Between those sizes the cost follows a power of the size.",
        f"The last bucket ends at the longest time seen, so about one run in {samples + 1:,} would "
        "outlast it. The firmware then gives the right plaintext at once and returns 1. Such a run "
        "shows its own time, which the bound on leakage does not cover.",
        "The paper found savings of 23% to 30% in its first use case, and of 10% to 28% in its "
        "second, in instructions of libgcrypt. Here both use cases have safe primes.",
    ]


def _attacks(results: list[dict[str, Any]]) -> Section:
    # A panel each, as the searches that fail are short and alike. One scale shows how they differ.
    figure, [panels] = new_figure(1, len(results), height=2.8, sharex=True, sharey=True)
    for axes, result in zip(panels, results, strict=True):
        curve, variant = pd.DataFrame(result["curve"]), re.split("[/:]", result["target"])[1]
        colour = colour_of(variant)
        axes.plot(curve.bits, curve.log_likelihood, "o-", ms=4, markevery=[-1], color=colour)
        y = "log-likelihood of the best guess" * (axes is panels[0])
        label(axes, variant, "bits guessed", y)
        if result["metrics"]["distinct_times"] == 1:
            axes.text(0.5, 0.5, "all times\nare equal", ha="center", transform=axes.transAxes)
        axes.locator_params(axis="x", integer=True, nbins=3)
    panels[0].set_yscale("symlog", linthresh=1)
    panels[0].set_ylim(bottom=-0.3)
    plain_numbers(panels[0], "y")
    rows = pd.DataFrame(
        {
            "build": result["target"].partition(":")[0],
            "timings": result["traces"],
            "distinct times": result["metrics"]["distinct_times"],
            "leading bits right": result["metrics"]["bits_read"],
            "exponent recovered": bool(result["key"]),
        }
        for result in results
    )
    text = (
        "The attacker sees the exact total cycles for random ciphertexts under one key, at 512 "
        "bits, and guesses the exponent from its top by the extra subtractions that each guess "
        "predicts. The search ends once its best guess is far less likely than chance."
    )
    table = Table("attack", rows, "The timing attack")
    return Section("The timing attack", [text, Picture("attack", figure), table])
