"""The report of the `pairing` workflow."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from leaklab._report.curves import draw_curve
from leaklab._report.drawing import HALF_WIDTH, colour_of, label, literal, new_figure, plain_numbers
from leaklab._report.pages import Picture, Section, Table, write_report

Result: TypeAlias = dict[str, Any]
_GROUP_BITS = 254
_QUERY_BITS = 32
_SMOOTHED = 64
_SHARES = {"bits right": ".1%", "control": ".1%"}


def report(
    report: Path,
    cycles: list[Path],
    refreshes: list[Path],
    parts: list[Path],
    cpa: list[Path],
    assessments: list[Path],
    forgeries: list[Path],
    horizontal: list[Path],
    jacobi: list[Path],
    notes: list[str],
) -> None:
    groups = [
        [json.loads(path.read_text()) for path in paths]
        for paths in (cycles, refreshes, parts, cpa, assessments, forgeries, horizontal)
    ]
    makers = (_costs, _refreshes, _parts, _cpa, _halves, _forgeries, _leakage)
    sections = [make(each) for make, each in zip(makers, groups, strict=True) if each]
    sections.append(_jacobi([json.loads(path.read_text()) for path in jacobi]))
    rows = [
        {key: each.get(key) for key in ("target", "window", "model", "attack", "noise", "traces")}
        | {"metric": metric, "value": value}
        for group in groups[1:]
        for each in group
        for metric, value in each.get("metrics", {"max_t": each.get("max_finite_t")}).items()
    ]
    rows += [
        {"target": row["target"], "metric": "cycles", "value": row["cycles"]}
        | {key: row[key] for key in ("core", "bits")}
        for each in groups[0]
        for row in each["rows"]
    ]
    summary = pd.DataFrame(rows)
    write_report(
        report,
        title="Leakage-resilient pairing schemes",
        lead="The KEMs of Galindo et al., “Implementation of a Leakage-Resilient ElGamal Key "
        "Encapsulation Mechanism”, and the MACs of Martin et al., “A Leakage Resilient MAC”: what "
        "they cost, and what simulated attacks get from them.",
        sections=sections,
        summary=summary.assign(variant=summary.target.str.extract("/(.*):")[0]),
        headline=[block for each in sections for block in each.blocks if isinstance(block, Table)],
        notes=notes,
    )


def _costs(results: list[Result]) -> Section:
    frame = pd.DataFrame(row for result in results for row in result["rows"])
    frame = frame.assign(ratio=frame.cycles / frame.published.astype(float))
    columns = ["operation", "bits", "cycles", "published", "ratio", "calls"]
    tables = [
        Table(
            f"cost-table-{number}" if number else "cost-kem",
            frame[frame.table == number][columns],
            f"The MAC paper's Table {number}, on M4" if number else "The KEM paper's costs, on M3",
        )
        for number in frame.table.unique()
    ]
    text = (
        "Our estimated cycles at zero wait states, as the mean of `calls`, beside those published "
        "from real boards. The MAC paper's milliseconds are converted at 168 MHz, and a dash "
        "stands for under one. Our builds run in constant time, check their inputs and encode "
        "their outputs."
    )
    cycles = frame.set_index("operation").cycles
    ratio = cycles["BEG-KEM+ decapsulation"] / cycles["BEG-KEM decapsulation"]
    difference = (
        f"Here a BEG-KEM+ decapsulation is {abs(ratio - 1):.0%} "
        f"{'slower' if ratio > 1 else 'faster'} than BEG-KEM's. In the paper it is about 6% slower."
    )
    return Section("Cost", [text, *tables, difference])


def _jacobi(results: list[Result]) -> Section:
    drawn = [(each, n, row) for each in results for n, row in enumerate(each["samples"], 1)]
    figure, panels = new_figure(len(drawn), height=0.5 + 1.5 * len(drawn), sharex=True)
    for [axes], (result, number, samples) in zip(panels, drawn, strict=True):
        draw_curve(axes, pd.Series(samples).rolling(_SMOOTHED).mean())
        title = f"Input {number} under {result['model']}: {len(samples):,} samples"
        label(axes, title, "sample" * (axes is panels[-1][0]), "mean power")
    panels[0][0].set_xlim(0, 1.01 * max(len(samples) for *_, samples in drawn))
    text = (
        "Martin et al. show measured traces of the Jacobi symbol for two inputs (their Figure 10), "
        "and know no use for the difference. These are simulated, at noise "
        f"{results[0]['noise']:g}, and averaged over {_SMOOTHED} samples. The table of samplers, "
        "symbols and inverses says how much of the operand one such trace gives."
    )
    return Section("Traces of the Jacobi symbol", [text, Picture("jacobi", figure)])


def _read(result: Result) -> Result:
    metrics = result["metrics"]
    return {
        "secrets read": f"{metrics['secret_success'] * result['keys']:.0f} of {result['keys']}",
        "bits right": metrics["bit_accuracy"] if result["is_readable"] else None,
        "control": metrics["control_bit_accuracy"] if result["is_readable"] else None,
    }


def _build(result: Result) -> Result:
    return {"build": result["target"].partition(":")[0], "model": result["model"]}


def _refreshes(results: list[Result]) -> Section:
    text = (
        f"One trace at noise {results[0]['noise']:g}. The attack follows the doublings and "
        "additions, which spell out the exponent of square-and-multiply (`naive`). Where their "
        "order is fixed (`original`), templates read which table entry each step keeps. BEG-KEM+ "
        "has no exponent. The control scores each guess against another secret."
    )
    rows = pd.DataFrame(_build(result) | _read(result) for result in results)
    return Section("The refresh exponent", [text, Table("refresh", rows, "One trace", _SHARES)])


def _parts(results: list[Result]) -> Section:
    rows = pd.DataFrame(
        {
            "operation": result["target"].partition(":")[2],
            **_build(result),
            "cycles": result["timing"]["mean"],
            "distinct times": result["timing"]["distinct"],
            "timing test": result["timing"]["verdict"],
            "branches": result["timing"]["branch"],
            "latencies": result["timing"]["latency"],
            **_read(result),
        }
        for result in results
    ).drop(columns="control")
    text = (
        f"Times are of {results[0]['timing']['calls']:,} calls. The timing test compares fixed "
        "secrets with random ones, so a sampler by rejection fails it even though the number of "
        "its tries says nothing of the point that it keeps. Branches and latencies count the "
        "instructions that the secret reaches; tracking cannot tell that blinding has made a value "
        f"harmless. The attack has one trace at noise {results[0]['noise']:g}, and reads an "
        "exponent, or undoes the binary walk of an inversion or a Jacobi symbol. A dash means that "
        "the order of operations holds nothing to read. `long-multiply` runs on M3."
    )
    return Section("Samplers, symbols and inverses", [text, Table("parts", rows, "Parts", _SHARES)])


def _cpa(results: list[Result]) -> Section:
    rows = pd.DataFrame(
        _build(result)
        | {
            "budget": result["traces"],
            "traces needed": result["metrics"]["traces_needed"],
            "bits read": result["metrics"]["bits_read"],
            "control": result["metrics"]["control_bits_read"],
        }
        for result in results
    )
    text = (
        f"At noise {results[0]['noise']:g}, on the first two multiplications by the secret x in "
        "each pairing. A key counts once it explains a call's result. `bits read` is how many of "
        "the lowest bits of x are right, and the control deals the inputs to the wrong traces."
    )
    return Section("CPA on the secret point", [text, Table("cpa", rows, "Many calls")])


def _halves(results: list[Result]) -> Section:
    rows = pd.DataFrame(
        _build(result)
        | {name: result[name] for name in ("window", "verdict", "traces", "samples", "threshold")}
        | {"largest finite |t|": result["max_finite_t"], "findings": result["findings"]}
        | {"strongest in": "".join(result["first"]) or None}
        for result in results
    )
    text = (
        "First-order tests of fixed keys against random ones, with no noise added. The shares "
        "are carried through chains of four calls. The unshared pairing is the control."
    )
    return Section("TVLA of each half", [text, Table("halves", rows, "First order")])


def _forgeries(results: list[Result]) -> Section:
    rows = pd.DataFrame(
        _build(result)
        | {
            "budget": result["traces"],
            "forged after": result["metrics"]["traces_needed"],
            "bits right": result["metrics"]["bit_accuracy"],
            "control": result["metrics"]["control_bit_accuracy"],
        }
        for result in results
    )
    text = (
        "Martin et al. warn that verification recomputes the right tag. Here the attacker offers "
        f"random tags for one message, at noise {results[0]['noise']:g}, and reads the right one "
        "from the constant-time comparison. A forgery counts once the device accepts it."
    )
    return Section("The tag in verification", [text, Table("forgery", rows, "Forgery", _SHARES)])


def security_bits(scheme: str, leaked: float) -> float:
    """Minus the logarithm of the paper's bound on the advantage; 0 where it says nothing."""
    queries = 2.0**_QUERY_BITS
    if scheme.startswith("begkem"):
        advantage = math.log2(9 * queries**2 + 3 * queries) + 2 * leaked
    else:
        advantage = math.log2(queries**2 * (2.0 ** min(4 * leaked, _GROUP_BITS) + 1))
    return max(_GROUP_BITS - advantage, 0)


def _leakage(results: list[Result]) -> Section:
    rows = pd.DataFrame(
        _build(result)
        | {
            "noise": result["noise"],
            "keys recovered": result["metrics"]["key_success"],
            "bits read": result["metrics"]["bits_read"],
            "control": result["metrics"]["control_bits_read"],
        }
        for result in results
    )
    # A guess at random has one low bit right on average.
    leaked = (rows["bits read"] - 1).clip(lower=0)
    rows["bits that the bound leaves"] = list(map(security_bits, rows.build, leaked))
    figure, [[axes]] = new_figure(width=HALF_WIDTH)
    for (build, model), own in rows.groupby(["build", "model"]):
        if len(own) > 1 or rows.noise.nunique() == 1:
            colour, name = colour_of(str(build).partition("/")[2]), literal(f"{build}, {model}")
            axes.plot(own.noise, own["bits read"], ".-", color=colour, label=name)
    axes.set_xscale("symlog", base=2, linthresh=1)
    plain_numbers(axes, "x")
    label(axes, "", "noise", "bits of a share read from one call")
    axes.legend(fontsize=8, frameon=False)
    text = (
        "Refreshing stops an attack across calls, but Miller's loop multiplies by a share's x over "
        "a hundred times within one. This attack correlates those, in a single trace, for each of "
        f"{results[0]['keys']} keys. The bits that it reads are put as λ into the KEM's bound, "
        "(9s² + 3s) 2^(2λ) / q, and into the MAC's, 2^(4λ) s² / q + s² / q, with s = 2^32 queries "
        "in a generic group. An attack gives a lower bound on leakage, not a proof of security: "
        "the true λ may be larger, and the bound weaker, than this table says."
    )
    table = Table("leakage", rows, "One call", {"keys recovered": ".0%"})
    return Section("Bits leaked by a call", [text, Picture("leakage", figure), table])
