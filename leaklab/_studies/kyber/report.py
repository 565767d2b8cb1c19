"""The report of the `kyber` workflow. Every figure that it states comes from the results."""

from __future__ import annotations

import json
from pathlib import Path

import pandas as pd

from leaklab._report.curves import draw_thresholds
from leaklab._report.drawing import label, new_figure, plain_numbers
from leaklab._report.pages import Picture, Section, Table, write_report
from leaklab._studies.kyber import thesis as kyber_thesis
from leaklab._studies.kyber.thesis import Result

_FORMATS = {"peak |t|": ".1f", "threshold": ".2f", "traces": ",", "samples": ","}


def report(
    report: Path,
    cycles: Path,
    thesis: list[Path],
    bias: list[Path],
    ntt: list[Path],
    whole: list[Path],
    classes: list[Path],
    second_order: list[Path],
    other_models: list[Path],
    distance: int,
    notes: list[str],
) -> None:
    costs, followed = json.loads(cycles.read_text())["rows"], _by_model_and_variant(thesis)
    ntts, wholes, in_classes, pairs, others = map(
        _read, (ntt, whole, classes, second_order, other_models)
    )
    cycle_table, peaks = kyber_thesis.cycle_table(costs), kyber_thesis.peak_table(followed)
    verdicts = _verdicts("whole", wholes, "Whole decapsulation of ML-KEM-768", cycles=True)
    noises = {model: result["noise"] for (model, _), result in followed.items()}
    stated = " and ".join(f"{noise:g} under `{model}`" for model, noise in noises.items())
    sections = [
        Section(
            "Cycles",
            [
                "Ours are estimates at zero wait states for C built by Clang, with random bytes "
                "given. The thesis measured pqm4 and mkm4, which use assembly, with the chip's own "
                "generator. Its shuffle is `shuffled-biased`.",
                cycle_table,
            ],
        ),
        Section(
            "The five shuffled functions",
            [
                "As in the thesis, one fixed key pair is compared with random ones, against one "
                "ciphertext that is valid under the fixed pair, so a low peak here is no "
                "verdict. `poly_add` is the call that adds "
                f"the message. Each test has {next(iter(followed.values()))['traces'][-1]:,} "
                f"traces, and the noise has a standard deviation of {stated}. Dotted lines are at "
                "4.5, and dashed ones at the threshold corrected for the number of samples.",
                peaks,
                kyber_thesis.part_table(followed),
                *kyber_thesis.figures(followed),
            ],
        ),
        kyber_thesis.bias_section(_by_model_and_variant(bias)),
        Section(
            "The NTT shuffles",
            [
                "The inverse NTT of decryption, at the same noise. From here on the scheme is "
                "ML-KEM-768, and s and z vary against one ciphertext that both classes reject.",
                _verdicts("ntt", ntts, "poly_invntt under each shuffle"),
                _curves("ntt", ntts, "t in poly_invntt"),
            ],
        ),
        Section(
            "Whole decapsulations",
            [
                "Each component of `transition` is tested on its own, without noise.",
                verdicts,
                _curves("whole", wholes, "t over a whole decapsulation"),
                _peaks_by_function(wholes),
            ],
        ),
        *([_classes(in_classes)] if in_classes else []),
        *([_second_order(pairs, distance), _other_models(others)] if pairs else []),
    ]
    summary = kyber_thesis.summary_rows(costs, followed)
    summary += _summary_rows([*ntts, *wholes, *in_classes, *pairs, *others])
    write_report(
        report,
        title="Shuffled and masked Kyber",
        lead="The measurements of Garai's thesis “SCA Resistant Implementation of Post-Quantum "
        "Scheme: CRYSTALS - Kyber” in simulation, and the tests that it could not run.",
        sections=sections,
        summary=pd.DataFrame(summary).astype({"traces": "Int64"}),
        headline=[peaks, verdicts],
        notes=notes,
    )


def _read(paths: list[Path]) -> list[Result]:
    """A result's folder is its variant."""
    return [json.loads(path.read_text()) | {"variant": path.parent.name} for path in paths]


def _by_model_and_variant(paths: list[Path]) -> dict[tuple[str, str], Result]:
    pairs = zip(paths, _read(paths), strict=True)
    return {(path.stem, result["variant"]): result for path, result in pairs}


def _open_findings(result: Result) -> int:
    return sum(not finding["declassified"] for finding in result["findings"])


def _peak(result: Result) -> float:
    return float("inf") if result["max_t"] is None else float(result["max_t"])


def _run(result: Result) -> Result:
    return {"target": result["target"], "model": Path(result["model"]).stem}


def _verdicts(name: str, results: list[Result], caption: str, *, cycles: bool = False) -> Table:
    rows = [
        _run(result)
        | {key: result[key] for key in ("traces", "samples", "verdict", "threshold")}
        | {"peak |t|": _peak(result), "findings": _open_findings(result)}
        | ({"cycles": round(result["cycles"])} if cycles else {})
        for result in results
    ]
    return Table(name, pd.DataFrame(rows), caption, _FORMATS)


def _curves(name: str, results: list[Result], caption: str) -> Picture:
    columns = 4 if len(results) % 4 == 0 else min(len(results), 3)
    count = -(-len(results) // columns)
    figure, rows = new_figure(count, columns, height=0.4 + 1.9 * count)
    panels = [axes for row in rows for axes in row]
    for axes, result in zip(panels, results, strict=False):
        positions, t = result["curve"]
        axes.plot([position / 1000 for position in positions], t, linewidth=0.6)
        draw_thresholds(axes, result["threshold"], (1, -1))
        plain_numbers(axes)
        title = f"{result['variant'].removeprefix('shuffled-ntt-')}, {_run(result)['model']}"
        label(axes, title, "thousand samples", "t")
    for axes in panels[len(results) :]:
        axes.set_visible(False)
    return Picture(name, figure, caption)


def _peaks_by_function(results: list[Result]) -> Table:
    peaks = {
        result["variant"]: {row["function"]: row["peak"] for row in result["functions"]}
        for result in results
    }
    frame = pd.DataFrame(peaks).sort_values(list(peaks), ascending=False)
    return Table(
        "whole-by-function",
        frame.rename_axis("function").reset_index(),
        "Largest finite |t| in each function's own instructions",
        dict.fromkeys(peaks, ".1f"),
    )


def _places(name: str, results: list[Result]) -> str | Table:
    rows = [
        _run(result)
        | {"function": row["function"], "peak |t|": row["peak"]}
        | {"findings": row["findings"], "declassified": row["declassified"]}
        for result in results
        for row in sorted(result["functions"], key=lambda row: -row["peak"])
        if row["findings"] or row["declassified"]
    ]
    if not rows:
        return "No instruction has a finding."
    return Table(name, pd.DataFrame(rows), "The functions with findings", _FORMATS)


def _classes(results: list[Result]) -> Section:
    return Section(
        "Other input classes",
        [
            "In `decaps-nearly-valid` the fixed class's re-encryption differs from the ciphertext "
            "in one coefficient. In `decaps-message` the ciphertext itself differs between the "
            "classes, and only code that handles it alone is declassified.",
            _verdicts("classes", results, "The masked decapsulation"),
            _places("classes-by-function", results),
        ],
    )


def _second_order(results: list[Result], distance: int) -> Section:
    verdicts = _verdicts("second-order", results, "The masked decoder, up to second order")
    verdicts.frame["first-order peak"] = [result["peak_by_order"][0] for result in results]
    return Section(
        "Second order",
        [
            "Two shares must leak at second order. This tests the centred products of samples up "
            f"to {distance:,} apart in `poly_tomsg`, without noise.",
            verdicts,
            _places("second-order-by-function", results),
        ],
    )


def _other_models(results: list[Result]) -> Section:
    return Section(
        "Masking under other models",
        [
            "The masked builds under further models, with no noise added to them.",
            _verdicts("other-models", results, "The whole masked decapsulation"),
            _places("other-models-by-function", results),
        ],
    )


def _summary_rows(results: list[Result]) -> list[Result]:
    return [
        _run(result)
        | {key: result[key] for key in ("variant", "window", "noise", "traces")}
        | {"metric": metric + "_second_order" * (result["order"] == 2), "value": value}
        for result in results
        for metric, value in (("max_t", _peak(result)), ("findings", _open_findings(result)))
    ]
