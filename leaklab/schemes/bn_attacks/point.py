"""Recovering the secret point from the multiplications by its x in Miller's loop.

`cpa` takes the first line of many calls, and `horizontal` every line of one call.
"""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

import numpy as np

from leaklab._attacks.profiling import derangement
from leaklab._attacks.record import AttackRecord
from leaklab._attacks.request import Request
from leaklab._attacks.scoring import traces_in_words
from leaklab.errors import LeaklabError
from leaklab.schemes._bn import Curve, Point
from leaklab.schemes.bn_attacks import products
from leaklab.schemes.bn_attacks.lab import Call, Lab, words
from leaklab.schemes.bn_attacks.lines import CLOSING_LINES, first_words, line_count
from leaklab.schemes.bn_attacks.products import Leak, Reals, Words

_PROFILING = 16
_FEWEST_TRACES = 8


class _Progress(NamedTuple):
    """Against one key, after each number of traces."""

    keys: list[bytes | None]
    bits_read: list[float]
    control_bits_read: int


def recover_point(request: Request) -> AttackRecord:
    lab, is_horizontal = Lab(request, "line_at_point"), request.name == "horizontal"
    if lab.manifest.call == "mac_verify":
        raise LeaklabError("verification gives out no tag to confirm a key by; attack tagging")
    keys = request.settings.get("keys") or 1
    traces = 1 if is_horizontal else request.settings.get("traces") or 256
    lines = line_count(lab.curve) if is_horizontal else 1
    stops = sorted({min(_FEWEST_TRACES << n, traces) for n in range(traces.bit_length())})
    leaks = _profile(lab)
    runs = [_attack_key(lab, key, stops, lines, leaks) for key in range(keys)]
    curve = [
        {
            "traces": stop,
            "key_success": float(np.mean([bool(run.keys[at]) for run in runs])),
            "bits_read": float(np.mean([run.bits_read[at] for run in runs])),
        }
        for at, stop in enumerate(stops)
    ]
    lasting = list(itertools.takewhile(lambda row: row["key_success"] == 1, reversed(curve)))
    metrics: dict[str, float | None] = {
        "key_success": curve[-1]["key_success"],
        "traces_needed": lasting[-1]["traces"] if lasting else None,
        "bits_read": curve[-1]["bits_read"],
        "control_bits_read": float(np.mean([run.control_bits_read for run in runs])),
    }
    summary = (
        f"{sum(bool(run.keys[-1]) for run in runs)} of {keys} keys were recovered from "
        f"{traces_in_words(traces)}. The guess at a share's x was right in its lowest "
        f"{metrics['bits_read']:.0f} bits, against {metrics['control_bits_read']:.0f} with "
        "permuted inputs."
    )
    details = {"keys": keys, "traces": traces, "profiling": _PROFILING}
    origin = lab.victim.to_json()
    return AttackRecord(request.name, runs[0].keys[-1], metrics, summary, details, curve, origin)


def _profile(lab: Lab) -> list[list[Leak]]:
    """For the real and for the imaginary half of a line's factor."""
    curve, lines, calls = lab.curve, line_count(lab.curve), list(lab.profiled(_PROFILING))
    samples = np.vstack([_by_line(curve, call)[0, :lines] for call in calls])
    factors = np.vstack([_factors(curve, call, lines) for call in calls])
    secrets = [words(curve.pack(_paired_xs(curve, call)[:1])) for call in calls]
    return [products.locate(samples, np.repeat(secrets, lines, 0), half) for half in factors.T]


def _attack_key(
    lab: Lab, key: int, stops: list[int], lines: int, leaks: list[list[Leak]]
) -> _Progress:
    curve, calls = lab.curve, lab.attacked(key, stops[-1])
    first, observed, known = next(calls), [], []
    for call in itertools.chain([first], calls):
        by_share = _by_line(curve, call)[:, :lines]
        halves = [[products.standardised(s, half) for half in leaks] for s in by_share]
        observed.append([np.stack(pair, axis=1).reshape(2 * lines, -1) for pair in halves])
        known.append(_factors(curve, call, lines).ravel())
    values, factors, truth = np.hstack(observed), np.hstack(known), _paired_xs(curve, first)
    confirmed = functools.cache(functools.partial(_confirmed, curve, first))
    keys, bits_read = [], []
    for used in (slice(2 * lines * stop) for stop in stops):
        xs = tuple(products.search(each[used], factors[used], leaks[0]) for each in values)
        keys.append(confirmed(xs))
        right = [_low_bits_right(curve, *pair) for pair in zip(xs, truth, strict=True)]
        bits_read.append(float(np.mean(right)))
    wrong = derangement(np.random.default_rng(lab.victim.seed), len(factors))
    control = products.search(values[0], factors[wrong], leaks[0])
    return _Progress(keys, bits_read, _low_bits_right(curve, control, truth[0]))


def _public_point(curve: Curve, call: Call) -> Point:
    if "c" in call.before:
        return curve.point_of(call.before["c"])
    return curve.hash_to_g2(call.before["message"])


def _factors(curve: Curve, call: Call, lines: int) -> Words:
    return np.array(first_words(curve, _public_point(curve, call), lines), np.uint64)


def _by_line(curve: Curve, call: Call) -> Reals:
    """(shares, lines, samples)."""
    shape = (1 + ("shares" in call.before), line_count(curve) + CLOSING_LINES)
    if len(call.samples) % (shape[0] * shape[1]):
        raise LeaklabError("this attack needs a multiplication that runs in constant time")
    return call.samples.reshape(*shape, -1)


def _paired_xs(curve: Curve, call: Call) -> list[int]:
    """In Montgomery form. The KEM refreshes its shares before it pairs them, and the MAC after."""
    buffers = call.after if "c" in call.before else call.before
    coordinates = curve.unpack(buffers.get("shares") or buffers["key"])
    return [x * curve.radix % curve.p for x in coordinates[::2]]


def _confirmed(curve: Curve, call: Call, xs: tuple[int, ...]) -> bytes | None:
    """The key that these shares make, if it explains the call's result."""
    first, *others = points = [curve.lift(x * pow(curve.radix, -1, curve.p)) for x in xs]
    if not all(points):
        return None
    sums = [curve.add(first, each) for other in others for each in (other, curve.negative(other))]
    result = curve.gt_of(call.after.get("k") or call.after["tag"])
    for key in filter(None, sums or [first]):
        for signed in (key, curve.negative(key)):
            if curve.pairing(signed, _public_point(curve, call)) == result:
                return curve.g1_bytes(signed)
    return None


def _low_bits_right(curve: Curve, guess: int, truth: int) -> int:
    wrong = guess ^ truth | 1 << curve.p.bit_length()
    return (wrong & -wrong).bit_length() - 1
