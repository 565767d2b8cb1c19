"""The report of the `compare` workflow. Every statement in it is computed from the results."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from leaklab._experiments.sharing import HOLDS
from leaklab._report.pages import Explorer, Picture, Section, Table, write_report
from leaklab._report.text import count, listed
from leaklab._simulation.setup import SIMULATED
from leaklab._studies.compare import figures as figures
from leaklab._studies.compare.attack_sections import on_keys, on_messages
from leaklab._studies.compare.ranking import ranking
from leaklab._studies.compare.tables import Results, Row, records, renamed

_FINDINGS_SHOWN = 2
_PEAKS = {"largest |t|": ",.1f", "threshold": ".2f", "detectable gap": ".2g"}
_OUTCOMES: dict[str, tuple[str, Callable[[Row], str]]] = {
    "leak": ("leaks", lambda row: count(row["findings"], "instruction")),
    "clean": ("shows no leak", lambda row: f"order {row['order']}, {row['traces']:,} traces"),
    "inconclusive": ("gives no verdict", lambda row: row["reasons"][0]),
}


def report(
    report: Path,
    builds: list[Path],
    gates: list[Path],
    reproduced: list[Path],
    assessments: list[Path],
    sweeps: list[Path],
    attacks: list[Path],
    settings: dict[str, Any],
) -> None:
    results = Results.read(builds, gates, reproduced, assessments, sweeps, attacks)
    first, table, conclusion = ranking(results)
    sections = [
        first,
        *([on_keys(results)] if len(results.key_attacks) else []),
        *([on_messages(results)] if len(results.attacks) else []),
        _leakage(results),
        _places(results),
        *([_keys_and_noise(results)] if len(results.sweeps) else []),
        _cost(results),
    ]
    baseline = f"`{_short(results.builds.target[0])}`"
    windows = [f"`{window}`" for window in results.builds.window.dropna().unique()]
    write_report(
        report,
        title=f"Leakage, attacks and cost of {count(len(builds), 'build')}",
        lead=f"This run compares {baseline} with the other builds, under seed {settings['seed']}."
        * (len(builds) > 1)
        + (f" The window of its t-tests and attacks is {listed(windows)}." if windows else ""),
        sections=sections,
        summary=results.summary(),
        headline=[table],
        conclusion=conclusion,
        notes=_notes(results, settings),
    )


def _short(target: str) -> str:
    return Path(target).name if Path(target).is_absolute() else target


def _notes(results: Results, settings: dict[str, Any]) -> list[str]:
    notes = list(settings["notes"])
    if settings["quick"]:
        notes.append("A quick run has few traces: it misses small leaks and weakens the attacks.")
    if len(results.reproduced):
        own = results.assessments[results.assessments.engine == settings["engine"]]
        notes.append(
            f"The {settings['engine']} engine is slow. It ran {len(own)} of the "
            f"{len(results.assessments)} assessments, and lockstep made all other traces. It also "
            f"made {results.reproduced.traces[0]:,} traces of each build under each model, "
            f"{results.reproduced.traces.sum():,} in all, which equal lockstep's bit for bit."
        )
    attacked = {*results.attacks.get("variant", []), *results.key_attacks.get("variant", [])}
    if settings["attacks"]["names"] and (
        others := [v for v in results.variants if v not in attacked]
    ):
        notes.append(
            f"The attacks are left out for {listed(others)}: they need AES's buffers, ML-KEM's "
            "`dk` and `c`, or the setting `attacks.labels`."
        )
    said = (
        note
        for row in records(results.assessments)
        for note in row["notes"]
        # A key that the study chose is nobody's secret.
        if note != SIMULATED and not (row["chosen"] and note.startswith(HOLDS))
    )
    return notes + list(dict.fromkeys(said))


def _statements(results: Results) -> list[str]:
    said = []
    for variant, frame in results.assessments.groupby("variant", sort=False):
        sentences = _outcomes(f"The {variant} build", frame[frame.masks == "on"])
        sentences += _outcomes("With its masks off it", frame[frame.masks == "off"])
        said.append(" ".join(sentences + _gain_statements(results, str(variant))))
    return said


def _outcomes(subject: str, frame: pd.DataFrame) -> list[str]:
    """A sentence for each verdict that these assessments gave."""
    sentences: list[str] = []
    for verdict, (words, detail) in _OUTCOMES.items():
        if rows := records(frame[frame.verdict == verdict]):
            models = listed([f"`{row['model']}` ({detail(row)})" for row in rows])
            sentences.append(f"{'It' if sentences else subject} {words} under {models}.")
    return sentences


def _gain_statements(results: Results, variant: str) -> list[str]:
    gains = results.gains()
    if gains.empty or (gains := gains[gains.variant == variant]).empty:
        return []
    gains = gains[gains.noise == gains.noise.min()]
    if gains.at_least.all():
        return []

    def factor(row: Row) -> str:
        weight = row["message_weight"]
        key = f"a message of weight {weight:.0f}" if row["chosen"] else "a drawn key"
        return f"{'at least ' * row['at_least']}{row['gain']:.3g} for {key}"

    ordered = records(gains.sort_values("gain"))
    factors = list(dict.fromkeys(map(factor, (ordered[0], ordered[-1]))))
    return [
        f"It divides the {results.variants[0]} build's peak by "
        f"{' and by '.join(factors)} (`{ordered[0]['model']}`, noise {ordered[0]['noise']:g})."
    ]


def _leakage(results: Results) -> Section:
    frame = results.assessments
    controls = [
        "; ".join(f"{name.replace('_', ' ')}: {verdict}" for name, verdict in each.items()) or None
        for each in frame.controls
    ]
    table = renamed(
        frame.assign(controls=pd.Series(controls, frame.index)),
        build="build",
        model="model",
        engine="engine",
        noise="noise",
        order="order",
        verdict="verdict",
        traces="traces",
        samples="samples",
        max_t="largest |t|",
        threshold="threshold",
        findings="findings",
        detectable_effect="detectable gap",
        controls="controls",
    ).dropna(axis="columns", how="all")
    curves = [
        Picture(
            f"t-{model}",
            figures.t_curves(results, model),
            f"t along the window under `{model}`, shaded by function. Each panel has its own "
            "scale.",
        )
        for model in frame.model.unique()
    ]
    return Section(
        "Leakage",
        [
            _statements(results),
            "Welch's test compares traces of fixed secrets with traces of random ones. The "
            "dashed line is the threshold, corrected for "
            "the number of tests; the dotted line is the customary 4.5, which chance alone "
            "passes in a long window. A peak is a finding once a second test, valid for any "
            "distribution, confirms it. `clean` means that every input class of the gate was "
            "tested, and holds only for this model, order and number of traces.",
            *_choice_of_key(results),
            Table(
                "assessments",
                table,
                "The detectable gap, in standard deviations, is found nine times in ten.",
                _PEAKS,
            ),
            Picture(
                "peak-against-traces",
                figures.growth(results),
                "A leak grows with the square root of the number of traces; chance stays level.",
            ),
            *curves,
        ],
    )


def _choice_of_key(results: Results) -> list[str]:
    chosen = results.assessments[results.assessments.chosen]
    return [
        f"A valid ciphertext of a message with {weight:.0f} of its 256 bits set is tried first, "
        "against the same ciphertext under other keys, and shown where it leaks. A message far "
        "from the average weight of 128 is the hardest to hide."
        for weight in set(chosen.get("message_weight", []))
    ]


def _places(results: Results) -> Section:
    caption = f"The {_FINDINGS_SHOWN} strongest findings of each assessment; `tvla/` has them all."
    table = Table("findings", results.findings(_FINDINGS_SHOWN), caption, {"|t|": ",.1f"})
    curves = {
        f"{row['build']}, {row['model']}": json.loads(
            Path(row["curves"]).with_suffix(".json").read_text()
        )
        for row in records(results.assessments)
    }
    return Section("Where it leaks", [Explorer(curves), *[table] * (not table.frame.empty)])


def _keys_and_noise(results: Results) -> Section:
    sweeps, gains = results.sweeps, results.gains()
    text = (
        f"Each point is an assessment of {sweeps.traces[0]:,} traces under `{sweeps.model[0]}`. "
        "It has one fixed key, so it can find a leak but not rule one out. "
        "Noise is the standard deviation of a Gaussian, in the model's units."
    )
    if sweeps.chosen.any() and sweeps.target.str.contains("shuffled").any():
        text += (
            " Shuffling hides which bit is decoded when, but not how many are set, so its gain "
            "depends on the fixed message. A valid ciphertext also puts every coefficient near 0 "
            "or q/2, which can tell it from the random class at any weight."
        )
    columns = {"variant": "build", "noise": "noise", "key": "key"}
    columns |= {"message_weight": "message weight", "verdict": "verdict", "max_t": "largest |t|"}
    every = renamed(sweeps, **columns, threshold="threshold").dropna(axis="columns", how="all")
    blocks: list[str | Table | Picture] = [
        text,
        Picture("keys-and-noise", figures.keys_and_noise(results)),
    ]
    if not gains.empty:
        factors = [f"{'≥ ' * row['at_least']}{row['gain']:.3g}" for row in records(gains)]
        wide = gains.assign(factor=factors).pivot_table(
            "factor", ["variant", "noise"], "key", aggfunc="first", sort=False
        )
        wide = wide.reset_index().sort_values(
            "variant", key=lambda v: v.map(results.variants.index), kind="stable"
        )
        caption = (
            f"The {results.variants[0]} build's peak divided by each other build's, by key. "
            "≥ marks a peak below the threshold, which then stands in for it."
        )
        blocks.append(Table("peak-reduction", wide.rename(columns={"variant": "build"}), caption))
    blocks.append(Table("sweep", every, "Every assessment of the sweep.", _PEAKS))
    return Section("Keys and noise", blocks)


def _cost(results: Results) -> Section:
    builds = results.builds
    table = renamed(
        builds.assign(digest=builds.elf_sha256.str[:12], target=builds.target.map(_short)),
        variant="build",
        target="target",
        window_instructions="in the window",
        instructions="whole call",
        cycles="cycles, estimated",
        core="core",
        compiler="compiler",
        opt="level",
        digest="ELF's SHA-256",
    )
    caption = "Instructions of one call, and what was built. Making random bytes is not counted."
    return Section("Cost", [Picture("cost", figures.cost(results)), Table("cost", table, caption)])
