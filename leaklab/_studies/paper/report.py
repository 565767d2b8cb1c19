"""The report of the `paper` workflow, and its files for print."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from leaklab._flows.ownership import PROVENANCE
from leaklab._report.pages import Explorer, Picture, Section, Table, to_csv, write_report
from leaklab._report.printing import to_latex, to_pdf
from leaklab._studies.paper import figures as figures
from leaklab._support.files import replacing, to_json, write_text

_FORMATS = {"overhead": ".2f", "traces needed": ",.0f", "budget": ",.0f", "noise": "g"}
_ORIGIN = ("target", "core", "compiler", "opt", "elf_sha256", "model", "window", "seed", "traces")
_OF_ATTACK = ["best attack", "noise", "traces needed", "budget", "key rank bits"]
#: A key among the first 2 to this power guesses is found by a search.
_SEARCHABLE = 40
_CURVES_OF = "ML-KEM-768"


class _Plot(NamedTuple):
    name: str
    caption: str
    data: pd.DataFrame
    figure: Figure
    sources: Sequence[Path]


def report(
    report: Path,
    gathered: list[Path],
    measured: list[Path],
    schemes: dict[str, dict[str, Any]],
    width: float,
    notes: list[str],
) -> None:
    folders = {folder.name: folder for folder in gathered}
    results = [json.loads(path.read_text()) for path in measured]
    summaries = {name: folder / "summary.csv" for name, folder in folders.items()}
    frame = _overview(results, schemes, {name: pd.read_csv(p) for name, p in summaries.items()})
    overview = Table("overview", frame, "Leakage, attack cost and overhead", _FORMATS)
    sources = [*measured, *summaries.values()]
    caption = "Overhead, and the traces that gave the key. A hatched bar is a budget that did not."
    plots = [
        _Plot("overview", caption, frame, figures.overview(frame, width), sources),
        *_curves(results, measured, width),
        *_gathered_plots(folders, width),
    ]
    out = report.parent / "print"
    files = [*_write_table(out, overview, sources)]
    for plot in plots:
        with replacing(pdf := out / f"{plot.name}.pdf") as scratch:
            scratch.write_bytes(to_pdf(plot.figure))
        files += [pdf, *_write_data(out / plot.name, plot.data, plot.sources)]
    # The other workflows' tables stay in the output folder, as `results` has their data already.
    for name, folder in folders.items():
        for path in sorted(set(folder.glob("*.csv")) - {summaries[name]}):
            _write_table(out / name, Table(path.stem, pd.read_csv(path)), [path])
    curves = {f"{r['scheme']}, {r['variant']}": r["curve"] for r in results if "curve" in r}
    text = (
        "Leakage is the first-order verdict under `transition` with no noise added, or for ElGamal "
        "the timing test's; it covers only what `within` names. Overhead is in estimated cycles of "
        "the whole call. Each row has the cheapest attack that the other workflows ran on it. Each "
        "scheme has a noise level of its own, so compare traces within a scheme only. A key counts "
        f"as found once its rank is at most 2^{_SEARCHABLE}. "
        "A dash beside a budget means that it did not suffice; without a "
        "budget, no attack was run. The attacks on masked builds combine shares, so they can "
        "succeed where the first order is clean. Re-keying is attacked in the key's first byte. A "
        "scheme that withstands these attacks may fall to another."
    )
    for_print = (
        f"`print/` has each figure as a PDF {width:g} inches wide, and every workflow's tables "
        "as LaTeX. Beside each are its data as CSV and its provenance as JSON."
    )
    write_report(
        report,
        title="All schemes",
        lead="What each countermeasure costs, what still leaks, and what an attack needs.",
        sections=[
            Section("Overview", [text, overview]),
            *[Section("Where it leaks", [Explorer(curves)])] * bool(curves),
            Section("Figures", [for_print, *(Picture(p.name, p.figure, p.caption) for p in plots)]),
        ],
        summary=_summary(results, frame),
        headline=[overview],
        notes=notes,
        printed=[file.relative_to(report.parent) for file in dict.fromkeys(files)],
    )


def _overview(
    results: list[dict[str, Any]],
    schemes: Mapping[str, Mapping[str, Any]],
    summaries: Mapping[str, pd.DataFrame],
) -> pd.DataFrame:
    rows = []
    for result in results:
        attack = schemes[result["scheme"]]["attack"]
        row = {name: result[name] for name in ("scheme", "variant", "cycles")}
        row |= {"leakage": result["verdict"], "at traces": result["traces"]}
        row["within"] = result.get("window") or "whole call"
        summary = summaries.get(attack["workflow"], pd.DataFrame())
        rows.append(row | _attack_cost(summary, attack["where"] | {"target": result["target"]}))
    frame = pd.DataFrame(rows).astype(dict.fromkeys(_OF_ATTACK[1:], float))
    frame.insert(3, "overhead", frame.cycles / frame.groupby("scheme").cycles.transform("first"))
    return frame


def _attack_cost(summary: pd.DataFrame, where: Mapping[str, Any]) -> dict[str, Any]:
    """Of the attacks that match: the cheapest that gave the key, or else the nearest."""
    for column, value in where.items():
        summary = summary[summary[column] == value] if column in summary else summary[:0]
    conditions = ["attack", "case", "noise", "traces"]
    rows = summary.reindex(columns=["metric", "value", *conditions])
    attacks = []
    for _, own in rows.groupby(conditions, dropna=False, sort=False):
        first, metrics = own.iloc[0], dict(zip(own.metric, own.value, strict=True))
        if "traces_needed" not in metrics:
            continue
        needed = metrics.get("median_traces", metrics["traces_needed"])
        budget, rank = metrics.get("budget", first.traces), metrics.get("key_rank_bits", math.nan)
        # Of an attack on one byte, even a guess at random has a low rank.
        is_near = rank <= _SEARCHABLE < metrics.get("control_key_rank_bits", math.inf)
        attacks.append(
            {
                "best attack": first.attack,
                "noise": first.noise,
                "traces needed": budget if pd.isna(needed) and is_near else needed,
                "budget": budget,
                "key rank bits": rank if pd.isna(needed) else math.nan,
            }
        )
    found = pd.DataFrame(attacks, columns=_OF_ATTACK).sort_values(
        ["traces needed", "key rank bits"]
    )
    return dict(found.iloc[0]) if attacks else dict.fromkeys(_OF_ATTACK)


def _summary(results: list[dict[str, Any]], frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {name: result.get(name) for name in ("target", "variant", "window", "model")}
        | {"metric": metric, "value": value}
        for result, row in zip(results, frame.to_dict("records"), strict=True)
        for metric, value in {
            "leak": float(row["leakage"] == "leak"),
            "clean": float(row["leakage"] == "clean"),
            "cycles": row["cycles"],
            "overhead": row["overhead"],
            "traces_needed": row["traces needed"],
        }.items()
    )


def _curves(results: list[dict[str, Any]], paths: list[Path], width: float) -> Iterator[_Plot]:
    own = {p: r for p, r in zip(paths, results, strict=True) if r["scheme"] == _CURVES_OF}
    data = pd.DataFrame(
        {"variant": result["variant"], "sample": at, "t": t, "threshold": result["threshold"]}
        for result in own.values()
        for at, t in result["thinned"]
    )
    if own:
        caption = "t along ML-KEM's decoder. Dashed: the corrected threshold; dotted: 4.5."
        yield _Plot("decoder", caption, data, figures.t_curves(data, width), list(own))


def _gathered_plots(folders: Mapping[str, Path], width: float) -> Iterator[_Plot]:
    def plot(name: str, caption: str, data: pd.DataFrame, y: str, **scales: str) -> _Plot:
        data = data.reset_index().rename_axis(columns=y)
        return _Plot(name, caption, data, figures.lines(data, width, **scales), [path])

    if "rekeying" in folders:
        table = pd.read_csv(path := folders["rekeying"] / "single-trace.csv")
        data = table.pivot_table("from one trace", "noise", "scheme")
        caption = "What one trace leaves of a 2-limiting design's key."
        yield plot("single-trace", caption, data, "bits of the key's rank", xscale="log")
    if "pairing" in folders:
        table = pd.read_csv(path := folders["pairing"] / "leakage.csv")
        data = table.pivot_table("bits read", "noise", "build").dropna(axis="columns")
        caption = "What one call shows of a refreshed share."
        yield plot("pairing-leakage", caption, data, "bits of a share read", xscale="log")
    if "timing" in folders:
        table = pd.read_csv(path := folders["timing"] / "figure-5.csv", index_col=0)
        costs = pd.read_csv(path.with_name("costs.csv"), index_col="modulus bits")
        windowed = costs[(costs.build == "windowed") & (costs.primes == "safe")]["mean cycles"]
        data = table[["constant time", "with buckets"]].assign(windowed=windowed) / 1e6
        caption = (
            "ElGamal at equal security. This holds for safe primes only; the `timing` workflow has "
            "short exponents too. `windowed` runs in constant time, four bits at a step."
        )
        yield plot("buckets", caption, data, "million cycles, safe primes")


def _write_table(folder: Path, table: Table, sources: Sequence[Path]) -> list[Path]:
    write_text(tex := folder / f"{table.name}.tex", to_latex(table.rows, table.numeric))
    return [tex, *_write_data(folder / table.name, table.frame, sources)]


def _write_data(stem: Path, data: pd.DataFrame, sources: Sequence[Path]) -> list[Path]:
    write_text(table := stem.with_suffix(".csv"), to_csv(data))
    provenance = {"format_version": 1, "sources": list(map(_provenance, sources))}
    write_text(origin := stem.with_suffix(".json"), to_json(provenance))
    return [table, origin]


def _provenance(source: Path) -> dict[str, Any]:
    """Of a measurement made here, or of another workflow's table."""
    if source.suffix == ".json":
        result = json.loads(source.read_text())
        return {name: result.get(name) for name in _ORIGIN}
    run = source.with_name(PROVENANCE.name)
    return {
        "workflow": source.parent.name,
        "table": source.name,
        "sha256": hashlib.sha256(source.read_bytes()).hexdigest(),
        "run": json.loads(run.read_text()) if run.is_file() else None,
    }
