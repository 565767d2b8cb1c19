"""The tables of the mutation test."""

from __future__ import annotations

import json
from pathlib import Path

import pandas as pd

from leaklab._report.pages import Section, Table
from leaklab._studies.calibration.mutation import MODEL

_RIGHT = ("found", "passed")
_COUNTS = ["builds", "leak", "found", "missed", "inconclusive", "sound", "false alarm"]


def outcome(witness: str, verdict: str) -> str:
    if verdict == "inconclusive":
        return verdict
    if witness:
        return "found" if verdict == "leak" else "missed"
    return "passed" if verdict == "clean" else "false alarm"


def read(results: list[Path]) -> pd.DataFrame:
    rows = (row for path in results for row in json.loads(path.read_text()))
    return pd.DataFrame(row | {"outcome": outcome(row["witness"], row["verdict"])} for row in rows)


def _counted(trials: pd.DataFrame) -> pd.DataFrame:
    leaks = trials.witness != ""
    return trials.assign(
        builds=1,
        leak=leaks,
        sound=~leaks,
        **{
            name: trials.outcome == name
            for name in _COUNTS
            if name not in ("builds", "leak", "sound")
        },
    )


def by(trials: pd.DataFrame, column: str) -> Table:
    """The originals are a kind of their own, and have no guard."""
    counted = _counted(trials[trials[column] != ""])
    frame = counted.groupby(["channel", column])[_COUNTS].sum().reset_index()
    return Table(f"mutants-by-{column}", frame, f"Mutants by {column}")


def headline(trials: pd.DataFrame) -> str:
    mutants = _counted(trials[trials.kind != "original"])[_COUNTS].sum()
    everything = _counted(trials)[_COUNTS].sum()
    return (
        f"Of {mutants['builds']} mutants {mutants['leak']} leak, and the gate found "
        f"{mutants['found']} of those. It flagged {everything['false alarm']} of "
        f"{everything['sound']} sound builds, and {everything['inconclusive']} runs were "
        "inconclusive."
    )


def section(trials: pd.DataFrame) -> Section:
    wrong = trials[~trials.outcome.isin(_RIGHT)]
    builds = trials.assign(build=trials.core + " " + trials.compiler + " " + trials.opt)
    return Section(
        "Planted faults",
        [
            "Faults were planted in small parts of the bundled firmware. A witness that shares no "
            "code with the gate's tests, and is told how to open each guard, says which builds "
            f"leak. The gate ran with its defaults, under the model `{MODEL}` or with "
            "`--timing-only`. Each build's manifest is in the folder `mutants`.",
            headline(trials),
            by(trials, "kind"),
            by(trials, "guard"),
            by(builds, "build"),
            *[Table("mutants-wrong", wrong, "Where the two disagree")] * bool(len(wrong)),
            Table("mutants", trials, "Every build"),
        ],
    )


def summary(trials: pd.DataFrame) -> pd.DataFrame:
    counts = _counted(trials).groupby(["subject", "kind"])[_COUNTS].sum().reset_index()
    melted = counts.melt(["subject", "kind"], var_name="metric")
    return melted.rename(columns={"subject": "target", "kind": "variant"})
