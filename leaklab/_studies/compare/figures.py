"""The figures of the `compare` workflow. A build has one colour in all of them."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from leaklab._report.curves import draw_history, draw_t, draw_thresholds
from leaklab._report.drawing import INK, SOFT, label, legend, literal, new_figure, plain_numbers
from leaklab._studies.compare.tables import Results, records


def build_handles(results: Results) -> list[Line2D]:
    return [Line2D([], [], color=results.colour(v), label=literal(v)) for v in results.variants]


def t_curves(results: Results, model: str) -> Figure:
    rows = records(results.assessments[results.assessments.model == model])
    figure, panels = new_figure(len(rows), height=0.3 + 1.75 * len(rows))
    for [axes], row in zip(panels, rows, strict=True):
        with np.load(row["curves"]) as saved:
            t, functions = saved["t_by_order"][0], saved["functions"][saved["function"]]
        draw_t(axes, t, row["threshold"], functions, results.colour(row["variant"]))
        title = f"{row['build']}: {row['verdict']} at {row['traces']:,} traces"
        label(axes, title, "sample" * (row is rows[-1]), "t")
    return figure


def growth(results: Results) -> Figure:
    by_model = results.assessments.groupby("model", sort=False)
    figure, [panels] = new_figure(1, len(by_model), height=3.3, sharey=True)
    for axes, (model, frame) in zip(panels, by_model, strict=True):
        histories = {
            row["build"]: [(each["traces"], each["max_finite_t"]) for each in row["history"]]
            for row in records(frame)
        }
        draw_history(axes, histories, frame.threshold.max())
        for line, row in zip(axes.lines, records(frame), strict=False):
            line.set_color(results.colour(row["variant"]))
            if row["masks"] == "off":
                line.set(linestyle="--", marker="o", markersize=4, markerfacecolor="white")
        label(axes, str(model), "traces", "largest finite |t|" * (axes is panels[0]))
    panels[0].set_ylim(1, max(1.5 * results.assessments.max_finite_t.max(), 12))
    legend(figure, panels[0].get_legend_handles_labels()[0])
    return figure


def keys_and_noise(results: Results) -> Figure:
    sweeps = results.sweeps
    has_weights = bool(sweeps.message_weight.notna().all())
    by_noise = sweeps.groupby("noise")
    figure, [panels] = new_figure(1, len(by_noise), height=3.3, sharey=True)
    for axes, (noise, frame) in zip(panels, by_noise, strict=True):
        for variant in results.variants:
            own, colour = frame[frame.variant == variant], results.colour(variant)
            own = own.assign(x=own.message_weight if has_weights else np.arange(len(own)) + 1)
            chosen, drawn = own[own.chosen].sort_values("x"), own[~own.chosen]
            axes.plot(chosen.x, chosen.max_finite_t, "o-", color=colour, markersize=4)
            axes.plot(drawn.x, drawn.max_finite_t, "D", color=colour, markersize=4.5, mfc="none")
        draw_thresholds(axes, frame.threshold.max())
        axes.set(yscale="log", ylim=(1, max(1.5 * sweeps.max_finite_t.max(), 12)))
        axes.locator_params(axis="x", integer=True, nbins=6)
        plain_numbers(axes, "y")
        x = "bits set in the fixed message" if has_weights else "key"
        label(axes, f"noise {noise:g}", x, "largest finite |t|" * (axes is panels[0]))
    kinds = [
        Line2D([], [], color=SOFT, marker="o", ms=4, label="chosen message, valid ciphertext"),
        Line2D([], [], color=SOFT, marker="D", ms=4.5, mfc="none", ls="", label="drawn key"),
    ]
    present = [sweeps.chosen.any(), not sweeps.chosen.all()]
    legend(figure, build_handles(results) + [k for k, p in zip(kinds, present, strict=True) if p])
    return figure


def cost(results: Results) -> Figure:
    figure, [panels] = new_figure(1, 2, height=0.9 + 0.35 * len(results.variants), sharey=True)
    titles = {"window_instructions": "In the window", "instructions": "In the whole call"}
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        counts = results.builds[column]
        bars = axes.barh(
            results.variants, counts, 0.6, color=list(map(results.colour, results.variants))
        )
        texts = [f"{count:,} ({count / counts[0]:.2f} times)" for count in counts]
        axes.bar_label(bars, texts, padding=4, fontsize=8.5, color=INK)
        axes.set_xlim(0, 1.45 * counts.max())
        axes.grid(False)
        axes.locator_params(axis="x", nbins=5)
        plain_numbers(axes, "x")
        label(axes, title, "instructions")
    panels[0].invert_yaxis()
    return figure
