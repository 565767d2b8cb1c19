"""The `tag` attack: verification compares the right tag with the attacker's, and so leaks it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.profiling import derangement
from leaklab._attacks.record import AttackRecord
from leaklab._attacks.request import Request
from leaklab._attacks.scoring import checkpoints
from leaklab._inputs.population import FIXED_CLASS, Values
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.setup import Setup
from leaklab.errors import LeaklabError
from leaklab.schemes.bn_attacks.lab import (
    FIRST_KEY,
    Call,
    Lab,
    correlations,
    weight,
    words,
)

_PROFILING = 256
#: Twice the unknowns of one word's regression.
_FEWEST_TRACES = 64
_WEAKEST_SHARE = 0.6


def forge_tag(request: Request) -> AttackRecord:
    traces, lab = request.settings.get("traces") or 2048, Lab(request, "tags_match")
    if lab.manifest.call != "mac_verify" or traces < _FEWEST_TRACES:
        raise LeaklabError(f"the attack 'tag' needs `verify`, and {_FEWEST_TRACES} traces or more")
    lab.randomise("tag")
    own = list(lab.profiled(_PROFILING))
    distances = weight(_given(own) ^ np.array(list(map(words, _right_tags(lab, own)))))
    fits = np.array([correlations(_samples(own).T, column) for column in distances.T])
    # Each word is read from the few samples that show it best.
    fits *= np.abs(fits) >= _WEAKEST_SHARE * np.abs(fits).max(axis=1, keepdims=True)
    # Those also hold the weight of the given word itself, which would tilt every bit one way.
    columns = zip(distances.T, weight(_given(own)).T, fits @ _samples(own).T, strict=True)
    own_share = [
        np.linalg.lstsq(np.c_[w, d, np.ones(len(d))], seen)[0][0] for d, w, seen in columns
    ]

    calls = list(lab.attacked(0, traces, replace(FIXED_CLASS, choice=FIRST_KEY)))
    given, truth = _given(calls), _right_tags(lab, calls[:1])[0]
    observed = _samples(calls) @ fits.T - own_share * weight(given)
    stops = [stop for stop in checkpoints(traces) if stop >= _FEWEST_TRACES]
    guesses = [_regressed(observed[:stop], given[:stop]) for stop in stops]
    offered = [calls[0].before | {"tag": guess} for guess in guesses]
    accepted = [not returned for returned in _executed(lab.victim, offered)[1]]
    curve = [
        {"traces": stop, "bit_accuracy": _agreement(guess, truth), "forged": float(is_accepted)}
        for stop, guess, is_accepted in zip(stops, guesses, accepted, strict=True)
    ]
    control = _regressed(observed, given[derangement(np.random.default_rng(request.seed), traces)])
    metrics: dict[str, float | None] = {
        "forgery_success": float(any(accepted)),
        "traces_needed": next((row["traces"] for row in curve if row["forged"]), None),
        "bit_accuracy": curve[-1]["bit_accuracy"],
        "control_bit_accuracy": _agreement(control, truth),
    }
    summary = (
        f"After {metrics['traces_needed']:,} wrong tags the device accepted a forged one."
        if any(accepted)
        else f"{traces:,} wrong tags gave {metrics['bit_accuracy']:.1%} of the right one's bits."
    )
    best = guesses[accepted.index(True) if any(accepted) else -1]
    details = {"best_guess": best.hex(), "traces": traces, "profiling": _PROFILING}
    return AttackRecord(request.name, None, metrics, summary, details, curve, lab.victim.to_json())


def _samples(calls: list[Call]) -> NDArray[np.float64]:
    return np.array([call.samples for call in calls])


def _given(calls: list[Call]) -> NDArray[np.uint64]:
    return np.array([words(call.before["tag"]) for call in calls])


def _executed(setup: Setup, calls: list[dict[str, bytes]]) -> tuple[Values, list[int]]:
    """The buffers after each call, and what it returned."""
    values = {n: np.array([np.frombuffer(c[n], np.uint8) for c in calls]) for n in calls[0]}
    population, numbers = population_of(setup), np.arange(len(calls), dtype=np.uint32)
    with open_bench(setup, outputs=True) as bench:
        outputs, costs = bench.emulator.execute(population.pack(numbers, values))
    return population.unpack(outputs), costs[:, 0].tolist()


def _right_tags(lab: Lab, calls: list[Call]) -> list[bytes]:
    """For one's own keys, and for scoring."""
    tagging = replace(lab.victim, target=lab.victim.target.altered(call="mac_tag"))
    return [tag.tobytes() for tag in _executed(tagging, [c.before for c in calls])[0]["tag"]]


def _regressed(observed: NDArray[np.float64], given: NDArray[np.uint64]) -> bytes:
    """Setting a bit of the given tag lowers its distance from the right one if that has it too."""
    bits = []
    for samples, column in zip(observed.T, given.T, strict=True):
        design = column[:, None] >> np.arange(32, dtype=np.uint64) & np.uint64(1)
        slopes = np.linalg.lstsq(design - design.mean(axis=0), samples - samples.mean())[0]
        bits.append(slopes < 0)
    return np.packbits(bits, bitorder="little").tobytes()


def _agreement(guess: bytes, truth: bytes) -> float:
    return 1 - float(weight(words(guess) ^ words(truth)).mean()) / 32
