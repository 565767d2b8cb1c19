"""Recovering the message of a valid ciphertext, and with it the session key."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from leaklab._attacks import scoring
from leaklab._attacks.record import AttackRecord
from leaklab._attacks.request import Request
from leaklab._attacks.variables import Reals
from leaklab._inputs.population import Numbers, Values
from leaklab.errors import LeaklabError
from leaklab.schemes._kpke import SEED_BYTES, Bytes, N
from leaklab.schemes.mlkem import _ciphertext
from leaklab.schemes.mlkem_attacks import algebra
from leaklab.schemes.mlkem_attacks.coefficients import reader_for
from leaklab.schemes.mlkem_attacks.lab import FUNCTIONS, Lab, by_coefficients, open_lab
from leaklab.schemes.mlkem_attacks.reader import Evidence, Reader, flips_for, point_of

_TRACES_PER_OWN_KEY = 64
_SINGLE_TRACES = 128
_REPEATED_MESSAGES = 4


@dataclass(frozen=True)
class _Scored:
    """The attack on one message."""

    guess: Reals
    right: list[float]
    """The share of right bits at each checkpoint."""
    control: float
    steps_right: float
    information: float


def recover_messages(request: Request) -> AttackRecord:
    settings = request.settings
    repeats = settings.get("repeats") or 1
    traces = settings.get("traces") or (
        _SINGLE_TRACES if repeats == 1 else _REPEATED_MESSAGES * repeats
    )
    if traces % repeats:
        raise LeaklabError(f"--traces must be a multiple of --repeats, but {traces} is not")
    with open_lab(
        request.setup, FUNCTIONS[point_of(request)], probed=by_coefficients(request)
    ) as lab:
        keys = lab.victim_keys(settings.get("keys") or 1)

        def own_inputs(numbers: Numbers) -> Values:
            groups, which = np.unique(numbers // _TRACES_PER_OWN_KEY, return_inverse=True)
            own = lab.own_keys(groups)
            c = [_valid_ciphertexts(lab, dk[None], numbers[which == n]) for n, dk in enumerate(own)]
            return {"dk": own[which], "c": np.vstack(c)}

        reader = reader_for(lab, request, own_inputs)
        if repeats == 1:
            by_key = [list(_from_single_traces(lab, reader, dk, traces)) for dk in keys]
        else:
            messages = range(traces // repeats)
            by_key = [[_from_repeats(lab, reader, dk, repeats) for _ in messages] for dk in keys]
    scored = [each for messages in by_key for each in messages]
    metrics, curve = _metrics(scored), _curve(scored, repeats)
    summary = (
        f"Read {metrics['bit_accuracy']:.1%} of the message bits, and "
        f"{sum(each.right[-1] == 1 for each in scored)} of {len(scored)} whole messages, from "
        f"{scoring.traces_in_words(repeats)} each. With permuted labels: "
        f"{metrics['control_bit_accuracy']:.1%}."
    )
    details = {
        "message": np.packbits(scored[0].guess > 0, bitorder="little").tobytes().hex(),
        "by_key": [_metrics(messages) for messages in by_key],
        "traces": traces,
        "keys": len(keys),
        "repeats": repeats,
        **reader.details,
    }
    return AttackRecord(
        request.name, None, {**metrics}, summary, details, curve, lab.victim.setup.to_json()
    )


def _valid_ciphertexts(lab: Lab, dk: Bytes, numbers: Numbers) -> Bytes:
    ek = algebra.public_key(dk, lab.parameters)
    m = lab.own.random_bytes("message", numbers, SEED_BYTES)
    return _ciphertext(np.broadcast_to(ek, (len(m), ek.shape[1])), m, lab.parameters)


def _intercepted(lab: Lab, dk: Bytes, numbers: Numbers) -> Bytes:
    given = lab.given("c")
    return _valid_ciphertexts(lab, dk, numbers) if given is None else given.repeat(len(numbers), 0)


def _from_single_traces(lab: Lab, reader: Reader, dk: Bytes, count: int) -> Iterator[_Scored]:
    def inputs(numbers: Numbers) -> Values:
        return {"dk": dk.repeat(len(numbers), 0), "c": _intercepted(lab, dk, numbers)}

    for samples, buffers in lab.victim.record(lab.fresh_numbers(count), inputs):
        guesses = steps = reader.steps(samples)
        if reader.method == "order":
            guesses = np.stack(
                [a @ b for a, b in zip(guesses, reader.orders(samples), strict=True)]
            )
        elif reader.method == "weight":
            guesses = guesses.mean(axis=2, keepdims=True).repeat(N, axis=2)
        truth = algebra.decrypt(buffers["dk"], buffers["c"], lab.parameters)
        right = scoring.correctness(guesses, truth[:, None]).mean(axis=2).tolist()
        by_step = _score_steps(lab, reader, steps, buffers).tolist()
        for guess, (attack, control), rest in zip(guesses[:, 0], right, by_step, strict=True):
            yield _Scored(guess, [attack], control, *rest)


def _from_repeats(lab: Lab, reader: Reader, dk: Bytes, repeats: int) -> _Scored:
    numbers = lab.fresh_numbers(repeats)
    c = _intercepted(lab, dk, np.array(numbers[:1], np.uint32))

    def inputs(chunk: Numbers) -> Values:
        flipped = algebra.flip(c, flips_for(lab, chunk), lab.parameters)
        return {"dk": dk.repeat(len(chunk), 0), "c": flipped}

    evidence = Evidence(reader)
    guesses, by_step, done = [], [], 0
    for checkpoint in _checkpoints(repeats):
        for samples, buffers in lab.victim.record(numbers[done:checkpoint], inputs):
            flips = flips_for(lab, np.array(numbers[done : done + len(samples)], np.uint32))
            by_step.append(_score_steps(lab, reader, evidence.add(samples, flips), buffers))
            done += len(samples)
        guesses.append(evidence.log_odds().astype(np.float32))
    guesses.append(evidence.log_odds(control=True).astype(np.float32))
    truth = algebra.decrypt(dk, c, lab.parameters)
    *right, control_right = scoring.correctness(np.stack(guesses), truth).mean(axis=1).tolist()
    return _Scored(guesses[-2], right, control_right, *np.vstack(by_step).mean(axis=0).tolist())


def _checkpoints(repeats: int) -> list[int]:
    return sorted({max(repeats >> shift, 1) for shift in range(6)})


def _score_steps(lab: Lab, reader: Reader, steps: Reals, buffers: Values) -> Reals:
    """For each trace, the share of steps whose bit was read right, and the information per step."""
    truth = algebra.decrypt(buffers["dk"], buffers["c"], lab.parameters)
    truth = np.take_along_axis(truth, reader.true_order(buffers), axis=1)
    information = np.log2(1 + steps[:, 0] * (2.0 * truth - 1))
    scores = np.stack([scoring.correctness(steps[:, 0], truth), information], axis=1)
    return np.asarray(scores.mean(axis=2))


def _metrics(scored: list[_Scored]) -> dict[str, float]:
    columns: dict[str, list[float]] = {
        "bit_accuracy": [each.right[-1] for each in scored],
        "message_success": [each.right[-1] == 1 for each in scored],
        "step_accuracy": [each.steps_right for each in scored],
        "perceived_information": [each.information for each in scored],
        "control_bit_accuracy": [each.control for each in scored],
    }
    return {name: float(np.mean(values)) for name, values in columns.items()}


def _curve(scored: list[_Scored], repeats: int) -> list[dict[str, Any]]:
    rows = []
    columns = np.array([each.right for each in scored]).T
    for traces, right in zip(_checkpoints(repeats), columns, strict=True):
        rows.append(
            {
                "traces_per_message": traces,
                **scoring.mean_with_band("bit_accuracy", right, 0, 1),
                **scoring.rate_with_band("message_success", right == 1),
            }
        )
    return rows
