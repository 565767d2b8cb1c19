"""A fit in words, and as a page."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from leaklab._fitting.record import FitRecord


def fit_lines(fit: FitRecord) -> list[str]:
    return [*_left_out(fit), *_quality(fit), *fit.origin["notes"]]


def _left_out(fit: FitRecord) -> list[str]:
    by_reason = defaultdict(list)
    for name, reason in fit.left_out.items():
        by_reason[reason].append(name)
    return [f"Left out {', '.join(names)}: {reason}." for reason, names in by_reason.items()]


def _quality(fit: FitRecord) -> list[str]:
    lines = [
        f"Noise {fit.noise:.4g}. Fitted to {fit.traces:,} traces, the model explains "
        f"{fit.explained_variance:.1%} of the variance of {fit.unseen_traces:,} others."
    ]
    if not fit.time:
        return lines
    found = fit.time.alignment.to_json()
    return [
        *lines,
        "No ceiling can be given, as too few cycles are without data."
        if fit.ceiling is None
        else f"The noise of cycles without data puts the ceiling near {fit.ceiling:.0%}, give or "
        f"take {fit.ceiling_error:.0%}.",
        f"Control: with the inputs permuted it explains {fit.permuted_variance:z.1%}.",
        f"Instructions {found['first_instruction']:,} to {found['last_instruction']:,} of the "
        f"window lie at samples {found['first_sample']:,} to {found['last_sample']:,}. Their cycle "
        f"estimate is off by {found['cycle_error']:+z.1%}.",
    ]


def write_fit(fit: FitRecord, path: Path) -> None:
    import pandas as pd

    from leaklab._report.fit_figure import fit_figure
    from leaklab._report.pages import Picture, Section, Table, render

    rows = [(name, f"{w:.4g}", f"{fit.errors[name]:.2g}") for name, w in fit.weights.items()]
    weights = pd.DataFrame(rows, columns=["component", "weight", "standard error"])
    sections = [
        Section("The fit", [Picture("fit", fit_figure(fit))]),
        Section("Weights", [Table("weights", weights, "The signal of one bit"), *_left_out(fit)]),
    ]
    render(
        "report.html",
        path,
        title=f"A model fitted to {fit.origin['file']}",
        simulated="The fit holds for this firmware, board and probe.",
        lead=" ".join(_quality(fit)),
        sections=sections,
        notes=fit.origin["notes"],
    )
