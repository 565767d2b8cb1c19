"""What the report of `compare` says of each attack."""

from __future__ import annotations

from leaklab._report.pages import Picture, Section, Table
from leaklab._report.text import count
from leaklab._studies.compare import attack_figures as attack_figures
from leaklab._studies.compare.tables import Results, records, renamed

#: The columns of an attack's curve that are drawn, where it has them.
_CURVES = {
    "key_success": "success rate",
    "guessing_entropy": "guessing entropy",
    "coefficient_accuracy": "coefficients right",
}
_COLUMNS = {
    "attack": "attack",
    "variant": "build",
    "noise": "noise",
    "key_success": "keys recovered",
    "spread": "median traces",
    "traces_needed": "traces needed",
    "key_rank_bits": "key rank bits",
    "control_key_rank_bits": "with permuted labels",
    "coefficient_accuracy": "coefficients right",
    "control_coefficient_accuracy": "right with permuted labels",
}


_READINGS = {
    "attack": "attack",
    "variant": "build",
    "noise": "noise",
    "order": "order",
    "function": "reads",
    "snr": "SNR",
    "index_bits": "bits of a shuffled index",
    "traces": "budget",
    "keys": "keys",
}


def on_keys(results: Results) -> Section:
    frame = results.key_attacks.assign(spread=results.key_attacks.cost.map(str))
    table = renamed(frame, **{name: shown for name, shown in _COLUMNS.items() if name in frame})
    formats = {name: ".1%" for name in table.columns if "right" in name}
    formats |= {"keys recovered": ".0%", "traces needed": ",.0f"}
    pictures = []
    for attack, own in frame.groupby("attack", sort=False):
        shown = results.at_middle_noise(own)
        if own.noise.nunique() > 1:
            caption = "Medians over the keys. A triangle marks a budget that did not suffice."
            figure = attack_figures.traces_against_noise(results, own)
            pictures.append(Picture(f"{attack}-traces-against-noise", figure, caption))
        pictures += [
            Picture(
                f"{attack}-{title.replace(' ', '-')}",
                attack_figures.progress(results, shown, column, title),
            )
            for column, title in _CURVES.items()
            if all(column in curve[0] for curve in shown.curve)
        ]
    text = (
        f"Under `{frame.model[0]}`. Profiling uses other keys on the attacker's own device, and is "
        "not counted. A failure shows only that this attack with this budget failed. `leaklab "
        "replay` runs any row again from its folder under `experiments/`."
    )
    caption = "`traces needed` is for the last key to fall."
    every = Table("key-attacks", table.dropna(axis="columns", how="all"), caption, formats)
    readings = renamed(frame, **_READINGS).dropna(axis="columns", how="all")
    read = Table("key-attack-signals", readings, "What each attack reads, and its budget.")
    return Section("Attacks on the key", [text, every, *pictures, read])


def on_messages(results: Results) -> Section:
    frame, first = results.attacks, records(results.attacks)[0]
    table = renamed(
        frame,
        attack="attack",
        variant="build",
        noise="noise",
        snr="SNR",
        bit_accuracy="bits right",
        recovered="whole messages",
        messages="of",
        control_bit_accuracy="bits right, permuted labels",
    )
    text = (
        f"The attacker learns from {first['profiling']:,} traces of a copy of the device, under "
        "other keys, and there knows its randomness too. The attack then "
        "reads each 256-bit message from a single trace. It is "
        f"scored on {count(first['keys'], 'key')} under `{first['model']}`; guessing gets half of "
        "the bits."
    )
    return Section(
        "Attacks on one message",
        [
            text,
            Picture("attacks", attack_figures.messages(results), "Bars span the attacked keys."),
            Table("attacks", table, "", {name: ".1%" for name in table.columns if "bits" in name}),
        ],
    )
