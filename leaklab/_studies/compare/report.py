"""The report of the `compare` workflow. Every statement in it is computed from the results."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from leaklab._report.pages import Explorer, Picture, Section, Table, write_report
from leaklab._report.text import count, number
from leaklab._simulation.setup import SIMULATED
from leaklab._studies.compare import figures as figures
from leaklab._studies.compare.tables import Results, Row, records, renamed

_FINDINGS_SHOWN = 2
_PEAKS = {"largest |t|": ",.1f", "threshold": ".2f", "detectable gap": ".2g"}
_OUTCOMES: dict[str, tuple[str, Callable[[Row], str]]] = {
    "leak": ("leaks", lambda row: count(row["findings"], "instruction")),
    "clean": ("shows no first-order leak", lambda row: f"{row['traces']:,} traces"),
    "inconclusive": ("gives no verdict", lambda row: row["reasons"][0]),
}
_SLOW_ENGINES = {
    "unicorn": "Unicorn runs a few million traced instructions a second",
    "renode": "Renode runs about 0.1 million traced instructions a second",
    "qemu": "QEMU runs about 0.1 million traced instructions a second",
}


def report(
    report: Path,
    builds: list[Path],
    assessments: list[Path],
    sweeps: list[Path],
    attacks: list[Path],
    settings: dict[str, Any],
) -> None:
    results = Results.read(builds, assessments, sweeps, attacks)
    comparison = _comparison(results)
    sections = [
        Section("Results", [comparison, _statements(results)]),
        _leakage(results),
        _places(results),
        *([_keys_and_noise(results)] if len(results.sweeps) else []),
        *([_attacks(results)] if len(results.attacks) else []),
        *([_key_attacks(results)] if len(results.key_attacks) else []),
        _cost(results),
    ]
    window = f"the window `{settings['window']}`" if settings["window"] else "the default window"
    targets = _listed([f"`{_short(target)}`" for target in results.builds.target.unique()])
    write_report(
        report,
        title=f"Leakage and cost of the {_listed(results.variants)} build{'s' * (len(builds) > 1)}",
        lead=f"This run compares {window} of {targets}, on the {settings['engine']} engine with "
        f"seed {settings['seed']}.",
        sections=sections,
        summary=results.summary(),
        headline=[comparison],
        notes=_notes(results, settings),
    )


def _short(target: str) -> str:
    return Path(target).name if Path(target).is_absolute() else target


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _notes(results: Results, settings: dict[str, Any]) -> list[str]:
    notes = list(settings["notes"])
    if settings["quick"]:
        notes.append("A quick run has few traces: it misses small leaks and weakens the attacks.")
    if speed := _SLOW_ENGINES.get(settings["engine"]):
        absent = {"the sweep of keys and noise": results.sweeps, "the attacks": results.attacks}
        names = [name for name, frame in absent.items() if frame.empty]
        notes.append(
            f"{speed}, so by default it gets far fewer traces than the lockstep engine: at most "
            f"{results.assessments.traces.max():,} in an assessment here."
            + (f" This run leaves out {_listed(names)}." if names else "")
        )
    attacked = {*results.attacks.get("variant", []), *results.key_attacks.get("variant", [])}
    if settings["attacks"]["names"] and (
        others := [v for v in results.variants if v not in attacked]
    ):
        notes.append(
            f"The attacks are left out for {_listed(others)}: they need AES's buffers, ML-KEM's "
            "`dk` and `c`, or the setting `attacks.labels`."
        )
    own = (note for row in results.assessments.notes for note in row if note != SIMULATED)
    return notes + list(dict.fromkeys(own))


def _comparison(results: Results) -> Table:
    rows: dict[str, Row] = {}
    costs = results.builds.set_index("variant").window_instructions
    for row in records(results.assessments):
        own = rows.setdefault(row["build"], {"build": row["build"]})
        own["instructions"] = costs[row["variant"]]
        own[row["model"]] = f"{row['verdict']} ({number(row['max_t'])} at {row['traces']:,})"
    caption = (
        "Instructions in the window; by model, the first-order verdict (largest |t| at traces)"
    )
    if not results.attacks.empty:
        noise = _middle_noise(results.attacks)
        caption += f"; by attack, message bits read from one trace at noise {noise:g}"
        for row in records(results.attacks[results.attacks.noise == noise]):
            rows[row["build"]][f"{row['attack']} attack"] = row["bit_accuracy"]
    if not (keys := results.key_attacks).empty:
        noise = _middle_noise(keys)
        caption += f"; by attack, the traces that gave every key at noise {noise:g}"
        for row in records(keys[keys.noise == noise]):
            needed = row["traces_needed"]
            rows[row["build"]][f"{row['attack']} traces"] = (
                f"{needed:,.0f}" if needed and needed > 0 else f"over {row['traces']:,}"
            )
    frame = pd.DataFrame(rows.values())
    formats = {str(name): ".1%" for name in frame if str(name).endswith(" attack")}
    return Table("comparison", frame, f"{caption}.", formats | {"instructions": ",d"})


def _middle_noise(attacks: pd.DataFrame) -> float:
    noises = sorted(set(attacks.noise))
    return float(noises[len(noises) // 2])


def _statements(results: Results) -> list[str]:
    said = []
    for variant, frame in results.assessments.groupby("variant", sort=False):
        sentences = _outcomes(f"The {variant} build", frame[frame.masks == "on"])
        sentences += _outcomes("With its masks off it", frame[frame.masks == "off"])
        said.append(" ".join(sentences + _gain_statements(results, str(variant))))
    return said + (_attack_statements(results) if len(results.attacks) else [])


def _outcomes(subject: str, frame: pd.DataFrame) -> list[str]:
    """A sentence for each verdict that these assessments gave."""
    sentences: list[str] = []
    for verdict, (words, detail) in _OUTCOMES.items():
        if rows := records(frame[frame.verdict == verdict]):
            models = _listed([f"`{row['model']}` ({detail(row)})" for row in rows])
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


def _attack_statements(results: Results) -> list[str]:
    noise = _middle_noise(results.attacks)
    said = []
    for attack, frame in results.attacks[results.attacks.noise == noise].groupby(
        "attack", sort=False
    ):
        parts = [
            f"{row['bit_accuracy']:.1%} of the bits and {row['recovered']} of {row['messages']} "
            f"messages from the {row['variant']} build"
            for row in records(frame)
        ]
        said.append(f"At noise {noise:g} the {attack} attack reads {'; '.join(parts)}.")
    return said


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
            "Welch's test compares traces of fixed secrets with traces of random ones, at "
            "first order, with no noise added. The dashed line is the threshold, corrected for "
            "the number of tests; the dotted line is the customary 4.5, which chance alone "
            "passes in a long window. A peak is a finding once a second test, valid for any "
            "distribution, confirms it. `clean` means that every input class of the gate was "
            "tested, and holds only for this model and number of traces.",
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
    if sweeps.chosen.any():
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


def _attacks(results: Results) -> Section:
    frame, first = results.attacks, records(results.attacks)[0]
    table = renamed(
        frame,
        attack="attack",
        variant="build",
        noise="noise",
        bit_accuracy="bits right",
        recovered="whole messages",
        messages="of",
        control_bit_accuracy="bits right, permuted labels",
    )
    text = (
        f"The attacker learns from {first['profiling']:,} traces of a copy of the device, under "
        "other keys, and there also knows the shares and the order of a shuffle. The attack then "
        "reads each 256-bit message from a single trace in time order, knowing neither. It is "
        f"scored on {count(first['keys'], 'key')} under `{first['model']}`; guessing gets half of "
        "the bits. It may combine samples, so a build that is clean at first order can fall to "
        "it, and a failure shows only that this attack with this budget failed."
    )
    return Section(
        "Attacks",
        [
            text,
            Picture("attacks", figures.attack_success(results), "Bars span the attacked keys."),
            Table("attacks", table, "", {name: ".1%" for name in table.columns if "bits" in name}),
        ],
    )


def _key_attacks(results: Results) -> Section:
    frame = results.key_attacks
    table = renamed(
        frame,
        attack="attack",
        variant="build",
        noise="noise",
        traces="budget",
        traces_needed="traces needed",
        key_success="keys recovered",
        key_rank_bits="key rank bits",
        control_key_rank_bits="with permuted labels",
    )
    text = (
        f"Each attack is scored on {count(frame['keys'][0], 'key')} under `{frame.model[0]}`. A "
        "failure shows only that this attack with this budget failed."
    )
    formats = {"keys recovered": ".0%", "traces needed": ",.0f"}
    return Section("Attacks on the key", [text, Table("key-attacks", table, "", formats)])


def _cost(results: Results) -> Section:
    builds = results.builds
    table = renamed(
        builds.assign(digest=builds.elf_sha256.str[:12]),
        variant="build",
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
