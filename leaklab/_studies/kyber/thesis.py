"""The part of the `kyber` report that repeats the tables and figures of Garai's thesis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leaklab._assessment.statistics import CUSTOMARY_THRESHOLD, threshold
from leaklab._report.curves import draw_history, draw_t
from leaklab._report.drawing import COLOURS, label, new_figure
from leaklab._report.pages import Picture, Section, Table

Result = dict[str, Any]
#: By model and variant.
Results = Mapping[tuple[str, str], Result]

_VARIANTS = ("plain", "shuffled-biased", "shuffled")
_PARTS = ("entry", "first", "middle", "last")
#: Table 4.1, measured on an STM32F407: plain, shuffled, and masked and shuffled.
_PUBLISHED_CYCLES = {
    "decaps": (797_645, 873_757, 3_081_293),
    "indcpa_dec": (43_902, 80_865, 170_361),
    "indcpa_enc": (612_132, 650_940, 2_580_950),
    "poly_tomsg": (3_296, 21_826, 84_782),
    "poly_sub": (765, 19_199, 21_266),
    "poly_frommsg": (1_716, 19_710, 147_530),
    "poly_add": (765, 19_199, 38_370),
    "poly_compress": (2_889, 5_127, 347_430),
}
_PUBLISHED_VARIANTS = ("plain", "shuffled-biased", "masked-shuffled")


class _Test(NamedTuple):
    function: str
    parts: Sequence[str]
    scope: str
    figures: tuple[int, int]
    """The thesis's numbers for the curve and for the peak's growth."""
    published: str
    """What its text says of the peak at 10,000 traces: plain, then shuffled."""


_TESTS = [
    _Test("poly_tomsg", _PARTS, "whole", (1, 2), "over 100; under 10, past 4.5 at 1,000"),
    _Test("poly_tomsg", _PARTS[2:], "without the first bit", (3, 4), "past 4.5 at 3,000"),
    _Test("poly_sub", _PARTS, "whole", (5, 6), "nearly 100; under 10"),
    _Test("poly_frommsg", _PARTS, "whole", (7, 8), "over 100; just over 15"),
    _Test("poly_frommsg", _PARTS[:3], "without the last bit", (9, 10), "past 4.5 at 2,000"),
    _Test("poly_add", _PARTS, "whole", (11, 12), "nearly 100; just over 10"),
    _Test("poly_add", _PARTS[2:3], "without both ends", (13, 14), "under 6"),
    _Test("poly_compress", _PARTS, "whole", (15, 16), "no gain from shuffling"),
]


def cycle_table(rows: list[Result]) -> Table:
    frame = pd.DataFrame(rows).rename(columns={"window": "function"}).drop(columns="target")
    frame = frame[frame.variant.isin(_PUBLISHED_VARIANTS)].copy()
    published = {
        (function, variant): count
        for function, counts in _PUBLISHED_CYCLES.items()
        for variant, count in zip(_PUBLISHED_VARIANTS, counts, strict=True)
    }
    places = zip(frame.function, frame.variant, strict=True)
    frame["published cycles"] = [published[place] for place in places]
    plain = frame[frame.variant == "plain"].set_index("function")
    frame.insert(3, "factor", frame.cycles / frame.function.map(plain.cycles))
    frame["published factor"] = frame["published cycles"] / frame.function.map(
        plain["published cycles"]
    )
    order = frame.function.map(list(_PUBLISHED_CYCLES).index)
    frame = frame.iloc[np.argsort(order.to_numpy(), kind="stable")]
    return Table(
        "table-4-1",
        frame[["function", *frame.columns.drop("function")]],
        "Table 4.1: cycles of one call in Kyber768, and the factor over plain",
        {"factor": ".2f", "published factor": ".2f", "cycles": ",", "published cycles": ","},
    )


def peak_table(results: Results) -> Table:
    rows = [
        {"function": test.function, "samples": test.scope, "model": model}
        | {variant: _history(results[model, variant], test)[-1][1] for variant in _VARIANTS}
        | {
            "biased past 4.5 at": _crossing(_history(results[model, "shuffled-biased"], test)),
            "published": test.published,
        }
        for test in _TESTS
        for model in _models(results)
    ]
    formats = dict.fromkeys(_VARIANTS, ".1f") | {"biased past 4.5 at": ",.0f"}
    return Table("peaks", pd.DataFrame(rows), "Peak |t| in the five functions", formats)


def part_table(results: Results) -> Table:
    rows = [
        {"function": function, "model": model, "variant": variant}
        | {part: found["peaks"][part][-1] for part in _PARTS}
        for (model, variant), result in results.items()
        for function, found in result["functions"].items()
        if variant != "plain"
    ]
    caption = (
        "Peak |t| by part of a shuffled function: its entry, up to the end of drawing the "
        "permutation; its first item; the middle ones; and its last item, with the return"
    )
    return Table("parts", pd.DataFrame(rows), caption, dict.fromkeys(_PARTS, ".1f"))


def figures(results: Results) -> list[Picture]:
    return [draw(results, test) for test in _TESTS for draw in (_curves, _growth)]


def bias_section(results: Results) -> Section:
    rows = [
        {"model": model, "variant": variant, "key": key}
        | {part: run["functions"]["poly_tomsg"]["peaks"][part][-1] for part in _PARTS}
        for (model, variant), result in results.items()
        for key, run in enumerate(result["keys"])
    ]
    frame = pd.DataFrame(rows)
    medians = frame.groupby(["model", "variant"])[list(_PARTS)].median()
    points = []
    for model in _models(results):
        biased, uniform = (medians.xs(model).loc[variant] for variant in _VARIANTS[1:])
        points.append(
            f"Under `{model}` the first bit's median peak is {biased['first']:.1f} with the biased "
            f"shuffle and {uniform['first']:.1f} with the uniform one. The middle bits reach "
            f"{biased['middle']:.1f} and {uniform['middle']:.1f}, and the last bit "
            f"{biased['last']:.1f} and {uniform['last']:.1f}."
        )
    return Section(
        "Does the bias explain the first bit's peak?",
        [
            f"Algorithm 8 visits coefficient 0 first in {(255 / 256) ** 255:.1%} of calls, against "
            f"{1 / 256:.1%} for a uniform shuffle. What that shows depends on the fixed key's "
            "coefficient 0, so the decoder's test is repeated for several keys.",
            points,
            Table("bias", frame, "Peak |t| by part of poly_tomsg", dict.fromkeys(_PARTS, ".1f")),
        ],
    )


def summary_rows(cycles: list[Result], results: Results) -> list[Result]:
    rows = [
        {name: row[name] for name in ("target", "variant", "window")}
        | {"metric": "cycles", "value": row["cycles"]}
        for row in cycles
    ]
    for (model, variant), result in results.items():
        for test in _TESTS:
            traces, peak = _history(result, test)[-1]
            metric = "max_t" if test.scope == "whole" else f"max_t {test.scope}"
            rows.append(
                {"target": result["target"], "variant": variant, "window": test.function}
                | {"model": model, "metric": metric.replace(" ", "_"), "value": peak}
                | {"noise": result["noise"], "traces": traces}
            )
    return rows


def _models(results: Results) -> list[str]:
    return list(dict.fromkeys(model for model, _ in results))


def _history(result: Result, test: _Test) -> list[tuple[int, float]]:
    peaks = result["functions"][test.function]["peaks"]
    highest = np.max([peaks[part] for part in test.parts], axis=0)
    return list(zip(result["traces"], highest.tolist(), strict=True))


def _crossing(history: list[tuple[int, float]]) -> float:
    """The count of traces from which the peak stays above 4.5."""
    since = np.nan
    for traces, peak in reversed(history):
        if peak <= CUSTOMARY_THRESHOLD:
            break
        since = traces
    return since


def _t(result: Result, test: _Test) -> list[float]:
    found = result["functions"][test.function]
    part_of = np.repeat(_PARTS, [found["samples"][part] for part in _PARTS])
    return list(np.array(found["t"])[np.isin(part_of, test.parts)])


def _subject(test: _Test) -> str:
    return test.function if test.scope == "whole" else f"{test.function} {test.scope}"


def _curves(results: Results, test: _Test) -> Picture:
    models = _models(results)
    figure, rows = new_figure(len(models), len(_VARIANTS), height=0.4 + 1.9 * len(models))
    for model, row in zip(models, rows, strict=True):
        for variant, axes, colour in zip(_VARIANTS, row, COLOURS, strict=False):
            t = _t(results[model, variant], test)
            draw_t(axes, t, threshold(len(t)), colour=colour)
            label(axes, f"{variant}, {model}", "sample" * (model == models[-1]), "t")
    number = test.figures[0]
    return Picture(f"figure-4-{number}", figure, f"Figure 4.{number}: t in {_subject(test)}")


def _growth(results: Results, test: _Test) -> Picture:
    models = _models(results)
    figure, [row] = new_figure(1, len(models), height=2.8)
    for model, axes in zip(models, row, strict=True):
        histories = {variant: _history(results[model, variant], test) for variant in _VARIANTS}
        draw_history(axes, histories, threshold(len(_t(results[model, "shuffled"], test))))
        label(axes, model, "traces", "peak |t|")
    row[0].legend(frameon=False, fontsize=8, loc="lower right", ncols=3)
    number = test.figures[1]
    caption = f"Figure 4.{number}: peak |t| in {_subject(test)}"
    return Picture(f"figure-4-{number}", figure, caption)
