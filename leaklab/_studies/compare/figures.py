"""The figures of the `compare` workflow. A build has one colour in all of them."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from leaklab._report.curves import draw_history, draw_t, draw_thresholds
from leaklab._report.drawing import COLOURS, INK, SOFT, label, literal, new_figure, plain_numbers
from leaklab._studies.compare.tables import Results, records

_STYLES: dict[str, tuple[Any, str]] = {"template": ("-", "o"), "neural": ("--", "s")}


def _colours(results: Results) -> dict[str, str]:
    """The second colour is the threshold's, so it comes last."""
    palette = [COLOURS[0], COLOURS[4], COLOURS[2], COLOURS[3], *COLOURS[5:], COLOURS[1]]
    return dict(zip(results.variants, palette, strict=False))


def _legend(figure: Figure, handles: list[Line2D]) -> None:
    figure.legend(handles=handles, loc="outside lower center", ncols=6, frameon=False, fontsize=9)


def _build_handles(results: Results) -> list[Line2D]:
    return [Line2D([], [], color=c, label=literal(name)) for name, c in _colours(results).items()]


def t_curves(results: Results, model: str) -> Figure:
    rows = records(results.assessments[results.assessments.model == model])
    figure, panels = new_figure(len(rows), height=0.3 + 1.75 * len(rows))
    for [axes], row in zip(panels, rows, strict=True):
        with np.load(row["curves"]) as saved:
            t, functions = saved["t_by_order"][0], saved["functions"][saved["function"]]
        draw_t(axes, t, row["threshold"], functions, _colours(results)[row["variant"]])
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
            line.set_color(_colours(results)[row["variant"]])
            if row["masks"] == "off":
                line.set(linestyle="--", marker="o", markersize=4, markerfacecolor="white")
        label(axes, str(model), "traces", "largest finite |t|" * (axes is panels[0]))
    panels[0].set_ylim(1, max(1.5 * results.assessments.max_finite_t.max(), 12))
    _legend(figure, panels[0].get_legend_handles_labels()[0])  # type: ignore[arg-type]
    return figure


def keys_and_noise(results: Results) -> Figure:
    sweeps = results.sweeps
    has_weights = bool(sweeps.message_weight.notna().all())
    by_noise = sweeps.groupby("noise")
    figure, [panels] = new_figure(1, len(by_noise), height=3.3, sharey=True)
    for axes, (noise, frame) in zip(panels, by_noise, strict=True):
        for variant, colour in _colours(results).items():
            own = frame[frame.variant == variant]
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
    _legend(figure, _build_handles(results) + [k for k, p in zip(kinds, present, strict=True) if p])
    return figure


def attack_success(results: Results) -> Figure:
    figure, [[bits, messages]] = new_figure(1, 2, height=3.4)
    noises = sorted(set(results.attacks.noise))
    groups = results.attacks.sort_values("noise").groupby(["variant", "attack"])
    for number, (_, frame) in enumerate(groups):
        colour = _colours(results)[frame.variant.iloc[0]]
        line, marker = _STYLES[frame.attack.iloc[0]]
        # Spread sideways, since saturated attacks would hide each other.
        x = np.arange(len(noises)) + 0.025 * (number - (len(groups) - 1) / 2)
        for axes, values in ((bits, frame.bit_accuracy), (messages, frame.message_success)):
            axes.plot(x, values, color=colour, linestyle=line, marker=marker, markersize=4)
        bits.vlines(x, frame.worst_key, frame.best_key, color=colour, linewidth=0.8)
        bits.plot(x, frame.control_bit_accuracy, "x", color=SOFT, markersize=3.5)
    for axes, title, low in (
        (bits, "Message bits read right", 0.45),
        (messages, "Whole messages", -0.05),
    ):
        axes.set_xticks(range(len(noises)), [f"{noise:g}" for noise in noises])
        axes.set_xlim(-0.3, len(noises) - 0.7)
        axes.set_ylim(min(low, axes.get_ylim()[0]), 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        label(axes, title, "noise")
    kinds = [
        Line2D([], [], color=INK, linestyle=line, marker=marker, ms=4, label=name)
        for name, (line, marker) in _STYLES.items()
        if name in set(results.attacks.attack)
    ]
    control = Line2D([], [], color=SOFT, marker="x", ms=4, linestyle="", label="permuted labels")
    _legend(figure, [*_build_handles(results), *kinds, control])
    return figure


def cost(results: Results) -> Figure:
    figure, [panels] = new_figure(1, 2, height=0.9 + 0.35 * len(results.variants), sharey=True)
    titles = {"window_instructions": "In the window", "instructions": "In the whole call"}
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        counts = results.builds[column]
        bars = axes.barh(results.variants, counts, 0.6, color=list(_colours(results).values()))
        texts = [f"{count:,} ({count / counts[0]:.2f} times)" for count in counts]
        axes.bar_label(bars, texts, padding=4, fontsize=8.5, color=INK)
        axes.set_xlim(0, 1.45 * counts.max())
        axes.grid(False)
        axes.locator_params(axis="x", nbins=5)
        plain_numbers(axes, "x")
        label(axes, title, "instructions")
    panels[0].invert_yaxis()
    return figure
