"""The matrix of the `crosscheck` workflow."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pandas as pd

from leaklab._report.pages import SUMMARY_COLUMNS, Section, Table, write_report
from leaklab.errors import LeaklabError

_METHOD = [
    "Each target runs whole on each engine. Its buffers and its return value must be the same on "
    "all, and must be what the scheme's model in Python gives.",
    "Then it runs observed. Each leakage component and ELMO must give bit-identical samples, and "
    "the counts of instructions and cycles must be equal. Each engine follows as many whole calls, "
    "with different inputs, as its budget allows. If none fits it follows the window: one "
    "function's first call, picked by the seed and run from the state that it had.",
]


def report(
    report: Path, results: list[Path], engines: list[str], models: list[str], notes: list[str]
) -> None:
    rows = [row for path in results for row in json.loads(path.read_text())["comparisons"]]
    matrix = pd.DataFrame(_cells(row, engines) for row in rows)
    answers = [f"answer_{engine}" for engine in ("lockstep", *engines)]
    samples = [f"samples_{engine}" for engine in engines]
    counted = matrix.assign(
        scheme=[_scheme(name) for name in matrix.target],
        builds=1,
        known=matrix.oracle & matrix[answers].eq("ok").all(axis=1),
        whole=matrix[[f"whole_calls_{engine}" for engine in engines]].any(axis=1),
        identical=matrix[samples].eq("ok").all(axis=1),
    )
    titles = {
        "builds": "targets",
        "known": "known answers",
        "identical": "identical samples",
        "whole": "in whole calls",
    }

    def totals(*keys: str) -> pd.DataFrame:
        sums = counted.groupby(list(keys), sort=False)[list(titles)].sum()
        return sums.rename(columns=titles).reset_index()

    on = f"on lockstep, {', '.join(engines)}, under {', '.join(models)}"
    by_build = Table("builds", totals("core", "compiler"), f"Targets that pass {on}")
    by_scheme = Table("schemes", totals("scheme"), "The same, over all builds of each scheme")
    problems = [
        f"{row['target']} ({row['core']}, {row['compiler']}) on {problem}"
        for row in rows
        for problem in (*row["answers"].values(), *row["samples"].values())
        if problem
    ]
    if lacking := sorted(set(counted.scheme[~counted.oracle])):
        names = ", ".join(lacking)
        notes = [*notes, f"Without an `oracle`, the engines were only held to each other: {names}."]
    summary = totals("scheme", "core", "compiler").melt(
        ["scheme", "core", "compiler"], var_name="metric"
    )
    summary = summary.assign(
        target=summary.scheme, metric=summary.metric.str.replace(" ", "_"), variant="", window=""
    ).assign(model=" ".join(models))
    write_report(
        report,
        title="Cross-check of the engines",
        lead=f"{matrix.target.nunique():,} targets in {len(matrix):,} builds ran {on}.",
        sections=[
            Section("Totals", [*_METHOD, by_build, by_scheme]),
            Section("Matrix", [Table("matrix", matrix, "One row for each build of each target")]),
        ],
        summary=summary[[*SUMMARY_COLUMNS, "core", "compiler"]],
        headline=[by_build],
        notes=notes,
    )
    if problems:
        raise LeaklabError(
            f"the cross-check failed, with {len(problems):,} problems; tables/matrix.csv in the "
            "output folder marks them, and comparisons/ explains each. The first:\n"
            + "\n".join(problems[:5])
        )


def _scheme(target: str) -> str:
    return Path(target).name if Path(target).is_absolute() else target.partition("/")[0]


def _cells(row: dict[str, Any], engines: list[str]) -> dict[str, Any]:
    def cell(problem: str | None) -> str:
        return "not run" if problem is None else "FAILED" if problem else "ok"

    return {
        **{key: row[key] for key in ("target", "core", "compiler", "instructions")},
        "oracle": row["has_oracle"],
        **{f"answer_{name}": cell(row["answers"].get(name)) for name in ("lockstep", *engines)},
        **{key: row[key] for key in ("window", "window_instructions")},
        **{f"samples_{name}": cell(row["samples"].get(name)) for name in engines},
        **{f"whole_calls_{name}": row["whole_calls"].get(name, 0) for name in engines},
    }
