"""The `single-trace` attack: an exponent, or the operand of an inversion or of a Jacobi symbol."""

from __future__ import annotations

import functools
import io
import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from leaklab._attacks.record import AttackRecord
from leaklab._attacks.request import Request
from leaklab._inputs.population import FRESH
from leaklab.errors import LeaklabError
from leaklab.schemes._bn import Curve
from leaklab.schemes.bn_attacks.lab import Call, Lab
from leaklab.schemes.bn_attacks.segments import Mark, PathReader, Reals, marks_in

_MARKS = ("g1_double", "g1_add", "walk_halve", "walk_swap", "walk_subtract")
#: By the called function, or by the sampler that it is given.
_WINDOWS = {
    "kem_decaps": "draw_refresh",
    "kem_first_half": "draw_refresh",
    "&random_scalar": "g1_from_scalar",
    "bn_invert": "fp_invert",
    "bn_legendre": "fp_is_square",
    "bn_encode": "fp_is_square",
    "&random_sampler": "fp_is_square",
    "&try_and_increment": "fp_is_square",
    "&fouque_tibouchi": "fp_is_square",
}
_PROFILING = 16
_DIGIT_BITS = 4
_DIGIT_POINTS = 384

#: From a trace's marks and samples, the secret numbers; none if the trace does not hold them.
Decoder = Callable[[list[Mark], Reals], list[int]]


def read_secret(request: Request) -> AttackRecord:
    manifest = request.setup.target.manifest
    aim = str(manifest.args[-1] if manifest.call == "bn_sample" else manifest.call)
    if aim not in _WINDOWS:
        raise LeaklabError(
            "the attack 'single-trace' needs a sampler, an inversion, a Legendre symbol, or a "
            "decapsulation that refreshes its shares"
        )
    lab, keys = Lab(request, _WINDOWS[aim]), request.settings.get("keys") or 4
    firmware, curve = lab.victim.target.firmware, lab.curve
    names = {s.code_address: n for n in (_WINDOWS[aim], *_MARKS) for s in firmware.named(n)}
    profiled = list(lab.profiled(_PROFILING, batch=1))
    reader, charted = PathReader(profiled, names), [marks_in(call, names) for call in profiled]
    is_exponent = not _WINDOWS[aim].startswith("fp_")
    decode: Decoder = (
        _exponent_decoder(lab, profiled, charted)
        if is_exponent
        else functools.partial(_operands, curve=curve, aim=aim)
    )
    guesses, rows = [], []
    for key in range(keys):
        (call,) = lab.attacked(key, 1, FRESH)
        guesses.append(decode(reader.read(call.samples), call.samples))
        truth = _secrets(lab, aim, call)
        # Another trace's guess shows what chance gives.
        other = _secrets(lab, aim, profiled[key % _PROFILING])
        scores = {"bit_accuracy": _agreement(guesses[-1], truth, curve)}
        scores["control_bit_accuracy"] = _agreement(guesses[-1], other, curve)
        rows.append({"secret": key + 1, "secret_success": float(guesses[-1] == truth), **scores})
    metrics: dict[str, float | None] = {
        name: float(np.mean([row[name] for row in rows])) for name in list(rows[0])[1:]
    }
    what = "exponent" if is_exponent else "operand"
    summary = (
        f"One trace gave the whole {what} for {sum(row['secret_success'] for row in rows):.0f} of "
        f"{keys} secrets, and {metrics['bit_accuracy']:.0%} of the bits."
        if any(guesses)
        else f"The order of this window's operations holds no {what} to read."
    )
    details = {"keys": keys, "traces": 1, "profiling": _PROFILING, "is_readable": any(guesses)}
    guess = {"best_guess": curve.pack(guesses[0]).hex()}
    return AttackRecord(
        request.name, None, metrics, summary, details | guess, rows, lab.victim.to_json()
    )


def _exponent_decoder(lab: Lab, profiled: Sequence[Call], charted: list[list[Mark]]) -> Decoder:
    """Square-and-multiply shows its bits in its path. A regular power shows each digit in the
    table entry that it keeps."""
    if not any(mark.name == "g1_double" for mark in charted[0]):
        return lambda marks, samples: []
    if len({tuple(marks) for marks in charted}) > 1:
        return lambda marks, samples: [_bits_of_path(marks) % lab.curve.n]
    choices, digits = [], []
    for call, marks in zip(profiled, charted, strict=True):
        own, exponent = _table_scans(marks, call.samples), _scalar(lab.curve, call.before)
        if "BLINDED" in lab.manifest.defines:
            exponent += lab.curve.n * int.from_bytes(call.before["blinding"][:4], "little")
        choices += own
        digits += [int(digit, 16) for digit in f"{exponent:0{len(own)}x}"]
    length = min(map(len, choices))
    scans, labels = np.array([scan[:length] for scan in choices]), np.array(digits)
    means = np.array([scans[labels == digit].mean(axis=0) for digit in range(1 << _DIGIT_BITS)])
    spread = (scans - means[labels]).var(axis=0) + 0.01 * scans.var() + 1e-9
    points = np.argsort(means.var(axis=0) / spread)[-_DIGIT_POINTS:]

    def decode(marks: list[Mark], samples: Reals) -> list[int]:
        found = [scan[points] for scan in _table_scans(marks, samples) if len(scan) >= length]
        distances = [((scan - means[:, points]) ** 2 / spread[points]).sum(1) for scan in found]
        return [int("0" + "".join(f"{each.argmin():x}" for each in distances), 16) % lab.curve.n]

    return decode


def _steps(marks: list[Mark]) -> list[tuple[Mark, Mark]]:
    """Each doubling, and what came next."""
    return [pair for pair in itertools.pairwise(marks) if pair[0].name == "g1_double"]


def _bits_of_path(marks: list[Mark]) -> int:
    return int("0" + "".join(str(int(then.name == "g1_add")) for _, then in _steps(marks)), 2)


def _table_scans(marks: list[Mark], samples: Reals) -> list[Reals]:
    return [samples[a.start : b.start] for a, b in _steps(marks) if b.name == "g1_add"]


def _operands(marks: list[Mark], samples: Reals, curve: Curve, aim: str) -> list[int]:
    """Each walk ends at (0, 1), and every step can be undone."""
    found, u, v = [], 0, 1
    for name, _ in reversed(marks[:-1]):
        if name == "walk_halve":
            u *= 2
        elif name == "walk_subtract":
            u += v
        elif name == "walk_swap":
            u, v = v, u
        elif name.startswith("fp_"):
            found.append(u * pow(curve.radix, -1, curve.p) % curve.p)
            u, v = 0, 1
    # An encoding takes three symbols, of which the last is that of t.
    return list(filter(None, found[3::-3] if aim == "&fouque_tibouchi" else found[:1]))


def _scalar(curve: Curve, buffers: Mapping[str, bytes]) -> int:
    return curve.draw(buffers["coins"][: curve.draw_size], curve.n)


def _secrets(lab: Lab, aim: str, call: Call) -> list[int]:
    """For scoring. Of a sampler by rejection it is y squared, which leaves six points."""
    curve = lab.curve
    if not _WINDOWS[aim].startswith("fp_"):
        return [_scalar(curve, call.before)]
    if aim == "&fouque_tibouchi":
        coins = io.BytesIO(call.before["coins"])
        return [curve.draw(coins.read(curve.draw_size), curve.p) for _ in range(2)]
    if aim.startswith("&"):
        return [curve.unpack(call.after["point"])[1] ** 2 % curve.p]
    return curve.unpack(call.before["t" if aim == "bn_encode" else "a"])


def _agreement(guess: list[int], truth: list[int], curve: Curve) -> float:
    """No guess is as good as a coin."""
    if len(guess) != len(truth):
        return 0.5
    wrong = sum((a ^ b).bit_count() for a, b in zip(guess, truth, strict=True))
    return 1 - wrong / len(truth) / curve.p.bit_length()
