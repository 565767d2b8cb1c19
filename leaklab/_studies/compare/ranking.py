"""Which build is safest, against what, and at what price."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from leaklab._report.pages import Section, Table
from leaklab._report.text import count, listed
from leaklab._studies.attack_cost import FEWEST_FOR_INTERVAL
from leaklab._studies.compare.tables import Results, Row, records

_ORDINALS = {1: "first", 2: "second", 3: "third", 4: "fourth"}
_FORMATS = {"cycles": ",d", "times": ".2f", "bits from one trace": ".1%", "order": ".0f"}


@dataclass(frozen=True)
class _Standing:
    build: Row
    gate: Row | None
    attack: Row | None
    """The cheapest that ends in the key, or of those that failed the nearest."""
    message: Row | None
    """The attack that reads most of a message."""

    @property
    def name(self) -> str:
        return f"`{self.build['variant']}`"

    @property
    def passes(self) -> bool:
        return bool(self.gate and self.gate["passed"])

    @property
    def strength(self) -> tuple[float, ...]:
        of_key = _effort(self.attack) if self.attack else (0, 0)
        return (*of_key, -self.message["bit_accuracy"] if self.message else -1, self.passes)


def _effort(attack: Row) -> tuple[float, float]:
    """Traces, and then what is left of the key."""
    if pd.notna(attack.get("key_rank_bits")):
        return attack["cost"].median, attack["key_rank_bits"]
    return attack["cost"].median, -attack["coefficient_accuracy"]


def _standings(results: Results) -> list[_Standing]:
    def own(frame: pd.DataFrame, variant: str) -> list[Row]:
        return [row for row in records(frame) if row["variant"] == variant]

    keys, messages = map(results.at_middle_noise, (results.key_attacks, results.attacks))
    standings = [
        _Standing(
            build,
            next(iter(own(results.gates, build["variant"])), None),
            min(own(keys, build["variant"]), key=_effort, default=None),
            max(own(messages, build["variant"]), key=lambda r: r["bit_accuracy"], default=None),
        )
        for build in records(results.builds)
    ]
    return sorted(standings, key=lambda each: each.strength, reverse=True)


def ranking(results: Results) -> tuple[Section, Table, list[str]]:
    """The section, and apart its table and its conclusion."""
    standings, first = _standings(results), records(results.builds)[0]
    frame = pd.DataFrame(_cells(each, first) for each in standings).dropna(axis=1, how="all")
    table = Table("ranking", frame, _caption(results, standings), _FORMATS)
    conclusion = _conclusion(standings, first)
    return (
        Section("Which build is safest", [conclusion[0], table, conclusion[1:]]),
        table,
        conclusion,
    )


def _cells(standing: _Standing, first: Row) -> Row:
    gate, attack = standing.gate, standing.attack or {}
    reading = attack or standing.message or {}
    return {
        "build": standing.build["variant"],
        "gate": gate and f"{'pass' if standing.passes else 'fail'} ({_gate_words(gate)})",
        "best attack": reading.get("attack"),
        "order": reading.get("order"),
        "noise": reading.get("noise"),
        "SNR": reading.get("snr"),
        "traces for the key": _traces(attack) if attack else None,
        "bits from one trace": standing.message and standing.message["bit_accuracy"],
        "cycles": standing.build["cycles"],
        "times": standing.build["cycles"] / first["cycles"],
    }


def _gate_words(gate: Row) -> str:
    if gate["verdict"] == "inconclusive":
        return "inconclusive"
    return f"order {gate['order']}" if gate["passed"] else count(gate["findings"], "finding")


def _traces(attack: Row) -> str:
    if attack["cost"].is_met or pd.isna(attack.get("key_rank_bits")):
        return str(attack["cost"])
    return f"{attack['cost']}, rank 2^{attack['key_rank_bits']:.0f}"


def _caption(results: Results, standings: list[_Standing]) -> str:
    parts = []
    if attacks := [each.attack for each in standings if each.attack]:
        keys = min(attack["cost"].keys for attack in attacks)
        spread = "95% interval" if keys >= FEWEST_FOR_INTERVAL else "range"
        parts.append(
            f"Hardest to attack first, under `{attacks[0]['model']}`. Traces are "
            + (f"the median of {keys} keys, with its {spread}." if keys > 1 else "for one key.")
        )
    if any(each.attack or each.message for each in standings):
        parts.append(
            "The order is how many samples an attack combines. SNR is that of its best one."
        )
    if gates := records(results.gates):
        traces = min(gate["traces"] for gate in gates)
        parts.append(
            f"The gate is `leaklab check` under `{gates[0]['model']}`, at {traces:,} traces."
        )
    return " ".join([*parts, "Cycles are estimates for the whole call."])


def _conclusion(standings: list[_Standing], first: Row) -> list[str]:
    passing = [each for each in standings if each.passes]
    attacked = [each for each in standings if each.attack or each.message]
    if not attacked:
        names = [each.name for each in passing]
        said = [f"The gate passes {listed(names) if names else 'no build'}."]
        return said * any(each.gate for each in standings) + ["No attack ran, so none is ranked."]
    best = next((each for each in attacked if each.passes), attacked[0])
    title = "Of the builds that pass the gate, the" if best.passes else "The"
    said = [
        "No attacked build passes the gate. "
        * bool(best.gate and not best.passes)
        + f"{title} hardest to attack is {best.name}: {_fate(best)}. It takes "
        f"{best.build['cycles'] / first['cycles']:.2f} times the cycles of `{first['variant']}`."
    ]
    if close := [each.name for each in attacked if each is not best and _is_close(each, best)]:
        lack = "keys" if best.attack and best.attack["cost"].is_met else "traces"
        said[0] += f" This run has too few {lack} to tell it from {listed(close)}."
    said += [_unsafe(each) for each in attacked[: attacked.index(best)]]
    said += [
        f"{each.name} passes the gate at {_ORDINALS[each.gate['order']]} order; {_fate(each)}."
        for each in passing
        if each is not best and each.gate and each in attacked
    ]
    return [*said, "A better attack, or one on other code, may need fewer traces."]


def _is_close(one: _Standing, other: _Standing) -> bool:
    """Whether their intervals overlap. A few keys give none, so they count as a factor of two."""
    if not (one.attack and other.attack and one.passes == other.passes):
        return False
    costs = one.attack["cost"], other.attack["cost"]
    doubt = 1 if min(cost.keys for cost in costs) >= FEWEST_FOR_INTERVAL else 2
    if not all(cost.is_met for cost in costs):
        return not any(cost.is_met for cost in costs)
    return bool(max(c.low for c in costs) <= doubt * min(c.high for c in costs))


def _fate(standing: _Standing) -> str:
    attack = standing.attack or standing.message
    assert attack
    name = f"the {_ORDINALS.get(attack['order'], 'higher')}-order `{attack['attack']}` attack"
    if not standing.attack:
        outcome = f"reads {attack['bit_accuracy']:.1%} of a message's bits from one trace"
    elif attack["cost"].is_met:
        outcome = f"takes its key in {count(int(attack['cost'].median), 'trace')}"
    else:
        outcome = f"did not take its key in {count(attack['cost'].budget, 'trace')}"
    words = f"{name} {outcome} at noise {attack['noise']:g}"
    if pd.notna(attack["function"]):
        words += f", reading `{attack['function']}` at an SNR of {attack['snr']:.2g}"
    if pd.notna(attack["index_bits"]):
        words += f", and {attack['index_bits']:.1f} of the 8 bits of each shuffled index"
    return words


def _unsafe(standing: _Standing) -> str:
    """For a build that costs an attack more than the safest, and yet fails the gate."""
    assert standing.gate
    words = f"{standing.name} is not counted, as it fails the gate, though {_fate(standing)}."
    inside = standing.build["window_functions"]
    if outside := [f"`{name}`" for name in standing.gate["functions"] if name not in inside]:
        words += f" It also leaks outside the window, most of all in {listed(outside[:2])}."
    return words
