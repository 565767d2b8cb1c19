"""The report of the `silicon` workflow."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from leaklab._fitting.record import Alignment, InTime
from leaklab._models.pulses import TimeBase
from leaklab._report.fit_figure import capture_figure
from leaklab._report.pages import SUMMARY_COLUMNS, Picture, Section, Table, write_report

Json = dict[str, Any]
_CREDIT = (
    "The t-curves and their images are by Gao, Oswald and Page (sca-research/uELMO) and Gao "
    "(sca-research/ASM_MaskedAES), and the SAM4S traces by NewAE Technology "
    "(newaetech/chipwhisperer-traces). Each cause is its authors' attribution, not a proof."
)


def report(
    report: Path,
    cases: list[Path],
    captures: list[Path],
    pictures: list[Path],
    builds: list[Path],
    notes: list[str],
) -> None:
    measured, fitted, gated = (
        [json.loads(path.read_text()) for path in paths] for paths in (cases, captures, builds)
    )
    scores = Table(
        "scores",
        _scores(measured, fitted),
        "Each model against the measurements",
        dict.fromkeys(["variance explained", "with weights refitted"], ".1%"),
    )
    sections = [Section("Scores", [_SCORES, scores])]
    if measured:
        sites = Table("sites", _sites(measured), formats={"measured |t|": ".1f"})
        sections.append(Section("Site by site", [_SITES, sites, _CREDIT]))
    for capture, picture in zip(fitted, pictures, strict=True):
        sections += [_fit_section(capture, picture), _transfer_section(capture)]
    if len(cycles := _cycles(measured, fitted)):
        sections.append(Section("Cycles", [Table("cycles", cycles, formats={"error": "+.1%"})]))
    if gated:
        caption = f"The gate's verdict, with {gated[0]['traces']:,} traces"
        verdicts = Table("builds", pd.DataFrame(each["verdicts"] for each in gated), caption)
        sections.append(Section("The bundled masked builds", [verdicts]))
    summary = scores.frame.melt("model", var_name="metric").dropna().assign(target="all")
    write_report(
        report,
        title="The models against real chips",
        lead="How far each leakage model predicts public measurements.",
        sections=sections,
        summary=summary.reindex(columns=SUMMARY_COLUMNS),
        headline=[scores],
        notes=notes,
    )


_SCORES = (
    "Found and missed count the measured leaks of known cause. A false alarm is an instruction "
    "flagged where the measurement has no peak. The variance is that between measured traces which "
    "the fit did not see, with its alignment, and with one fitted pulse or one for each component."
)
_SITES = (
    "Each component is tested alone and without noise, in the authors' fixed-versus-random test. "
    "A case is a fair test only of the components that it did not shape."
)


def _scores(measured: list[Json], fitted: list[Json]) -> pd.DataFrame:
    rows: dict[str, Json] = {}
    for case in measured:
        for site in case["sites"]:
            for model, judged in site["models"].items():
                row = rows.setdefault(model, {"found": 0, "missed": 0})
                alarms = f"false alarms, {case['chip']}"
                row[alarms] = row.get(alarms, 0) + judged["instructions"] * (
                    site["kind"] == "quiet"
                )
                row["found" if judged["flagged"] else "missed"] += site["kind"] == "leak"
    for score in (score for capture in fitted for score in capture["scores"]):
        rows.setdefault(score["model"], {}).update(
            {
                "variance explained": score["as_it_stands"],
                "with weights refitted": score["refitted"],
            }
        )
    return pd.DataFrame([{"model": model, **row} for model, row in rows.items()] or {"model": []})


def _outcome(kind: str, judged: Json) -> str:
    if kind == "leak":
        return "found" if judged["flagged"] else "missed"
    word = "false alarm" if kind == "quiet" else "flagged"
    return f"{word} ({judged['instructions']})" if judged["instructions"] else "quiet"


def _sites(measured: list[Json]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "case": case["case"],
            "site": site["site"],
            "measured |t|": site["measured_t"],
            "cause": site["cause"] or site["kind"],
            **{model: _outcome(site["kind"], judged) for model, judged in site["models"].items()},
            "by": ", ".join(sorted({c for j in site["models"].values() for c in j["components"]})),
            "shaped": ", ".join(case["shaped"]),
        }
        for case in measured
        for site in case["sites"]
    )


def _cycles(measured: list[Json], fitted: list[Json]) -> pd.DataFrame:
    rows = [
        (case["chip"], f"{case['case']}, one turn", case["turn"]["measured"], turn["estimated"])
        for case in measured
        if (turn := case["turn"])
    ]
    for capture in fitted:
        found = capture["fit"]["alignment"]
        estimated = round(found["cycles"] * (1 + found["cycle_error"]))
        rows.append((capture["chip"], "the capture", found["cycles"], estimated))
    frame = pd.DataFrame(rows, columns=["chip", "code", "measured", "estimated"])
    return frame.assign(error=frame.estimated / frame.measured - 1)


def _fit_section(capture: Json, picture: Path) -> Section:
    fit = capture["fit"]
    with np.load(picture) as saved:
        arrays = dict(saved)
    measured, simulated = arrays.pop("measured"), arrays.pop("simulated")
    time = InTime(TimeBase(**fit["time"]), Alignment(**arrays), measured, simulated)
    names = ["explained_variance", "ceiling", "ceiling_error", "permuted_variance"]
    quality = pd.DataFrame([{name.replace("_", " "): fit[name] for name in names}])
    weights = pd.DataFrame({"weight": fit["weights"], "standard error": fit["errors"]})
    caption = f"Fitted to {fit['traces']} traces, and scored on {fit['unseen_traces']} others"
    return Section(
        f"The fit to the {capture['chip']}",
        [
            Table("fit", quality, caption, dict.fromkeys(quality.columns, "z.1%")),
            Picture("fit", capture_figure(time, fit["weights"], fit["explained_variance"])),
            Table(
                "weights",
                weights.reset_index(names="component"),
                formats=dict.fromkeys(weights.columns, ".2e"),
            ),
        ],
    )


def _transfer_section(capture: Json) -> Section:
    attacks = pd.DataFrame(capture["cpa"]).astype({"traces_needed": float})
    needed = attacks.fillna({"traces_needed": np.inf}).groupby("source").traces_needed
    cpa = needed.agg(attacks="size", median="median", fewest="min", most="max").reset_index()
    names = ["cycles", "traces", "key_success", "traces_needed", "guessing_entropy"]
    names += ["key_rank_bits", "control_key_rank_bits"]
    templates = pd.DataFrame(capture["templates"])[names].rename(
        columns=lambda n: n.replace("_", " ")
    )
    return Section(
        f"What the traces of `{capture['model']}` are worth",
        [
            Table("cpa", cpa, f"The traces that CPA needs, of {attacks.available.max()}"),
            "The templates saw only simulated traces, under random keys. With learnt cycles the "
            "simulation took each instruction's time from the fit; with estimated ones, only the "
            "start. The model itself was fitted to other traces of this firmware, key and board.",
            Table("templates", templates, "Templates from simulation, on measured traces"),
        ],
    )
