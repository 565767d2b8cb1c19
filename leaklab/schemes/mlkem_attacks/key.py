"""Recovering the whole secret from the messages of chosen ciphertexts.

If one polynomial of u is the constant U and the others are zero, message bit i is the decoding of
v[i] - U s[i]. So one ciphertext asks 256 questions, and each v[i] is chosen to halve the remaining
doubt about s[i].
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, expit, logit, softmax

from leaklab._attacks.record import AttackRecord
from leaklab._attacks.request import Request
from leaklab._attacks.shuffling import Doubles
from leaklab._inputs.population import Numbers, Values
from leaklab._simulation.device import Samples
from leaklab.schemes._kpke import SEED_BYTES, Bytes, Coefficients, N, Parameters
from leaklab.schemes.mlkem_attacks import algebra, finishing
from leaklab.schemes.mlkem_attacks.coefficients import CoefficientReader, reader_for
from leaklab.schemes.mlkem_attacks.finishing import Relation
from leaklab.schemes.mlkem_attacks.lab import FUNCTIONS, Lab, by_coefficients, open_lab
from leaklab.schemes.mlkem_attacks.outcomes import Outcome, report
from leaklab.schemes.mlkem_attacks.reader import Evidence, Reader, point_of

#: The attacked device, as the attacker has it: ciphertexts in, traces out.
Oracle: TypeAlias = Callable[[Bytes], Iterator[Samples]]

_BUDGETS = {None: 512, "coefficients": 4096, "order": 4096, "weight": 32768}
_FIRST_BATCH = {None: 1, "order": 16, "weight": 128}
_CONSTANTS_TRIED = 24
#: A shuffled message is measured again until this share of the doubt about it is left.
_ENOUGH = 0.2


class Question(NamedTuple):
    row: int
    c: Bytes
    answers: Doubles
    """(N, values): the message bit that each value of a coefficient would give."""


def recover_key(request: Request) -> AttackRecord:
    settings = request.settings
    with open_lab(
        request.setup, FUNCTIONS[point_of(request)], probed=by_coefficients(request)
    ) as lab:
        keys, parameters = lab.key_pairs(settings.get("keys") or 1), lab.parameters
        reader = reader_for(lab, request, lambda numbers: _own_inputs(lab, numbers))
        budget = settings.get("traces") or _BUDGETS[reader.details["method"]]
        scored = []
        for number, dk in enumerate(keys):
            random = np.random.default_rng([request.seed, number])
            ek = algebra.public_key(dk, parameters)
            outcome = _interrogate(lab.oracle(dk), ek, reader, parameters, budget, random)
            if outcome.key:
                m = random.integers(0, 256, (1, SEED_BYTES), np.uint8)
                outcome.is_proved = finishing.prove(request, outcome.key, dk, m, parameters)
            scored.append((outcome, finishing.true_secret(dk, parameters)[0]))
            request.progress(number + 1, len(keys))
    return report(request.name, lab, scored, finishing.PROOF, {"traces": budget, **reader.details})


def _own_inputs(lab: Lab, numbers: Numbers) -> Values:
    """Questions like the attack's, to a fresh s each."""
    parameters = lab.parameters
    choices = lab.own.random_bytes("question", numbers, N + 3).astype(np.int32)
    u = np.zeros((len(numbers), parameters.k, N), np.int32)
    constants = (choices[:, N] << 8 | choices[:, N + 1]) % (1 << parameters.du)
    u[np.arange(len(u)), choices[:, N + 2] % parameters.k, 0] = constants
    c = algebra.join_ciphertext(u, choices[:, :N] % (1 << parameters.dv), parameters)
    return {"dk": lab.own_secrets(numbers), "c": c}


def _interrogate(
    oracle: Oracle,
    ek: Bytes,
    reader: Reader,
    parameters: Parameters,
    budget: int,
    random: np.random.Generator,
) -> Outcome:
    """Ask until the public key confirms an s. The control hears the same answers."""
    relation, outcome = Relation.of_public_key(ek, parameters), Outcome()
    logs = np.tile(np.log(finishing.small_values(parameters.eta1)[1]), (2, parameters.k, N, 1))
    used = 0
    while True:
        beliefs, control = softmax(logs, axis=-1)
        outcome.note(used, beliefs, control)
        if (s := relation.solve(beliefs)) is not None:
            outcome.guesses[used], outcome.key = s, finishing.encoded(s)
        if outcome.key or used == budget:
            return outcome
        if isinstance(reader, CoefficientReader):
            count = min(max(parameters.k, used // 8), budget - used)
            _measure(oracle, reader, logs, used + np.arange(count), parameters, random)
            used += count
            continue
        question = _best_question(beliefs, parameters, random)
        ones = (np.stack([beliefs, control])[:, question.row] * question.answers).sum(axis=-1)
        prior, control_prior = logit(np.clip(ones, 1e-6, 1 - 1e-6))
        evidence, started = Evidence(reader), used
        while True:
            count = min(max(_FIRST_BATCH[reader.method], used // 32), budget - used)
            flips = random.integers(0, 2, (count, N), np.uint8)
            samples = np.vstack(list(oracle(algebra.flip(question.c, flips, parameters))))
            evidence.add(samples, flips)
            used, odds = used + count, evidence.log_odds(prior)
            # No question may take so much that the others cannot be asked.
            is_spent = used == budget or used - started >= budget / (4 * parameters.k)
            if not reader.method or is_spent or _doubt(prior + odds) < _ENOUGH * _doubt(prior):
                break
        both = np.stack([odds, evidence.log_odds(control_prior, control=True)])
        logs[:, question.row] += both[..., None] * question.answers


def _measure(
    oracle: Oracle,
    reader: CoefficientReader,
    logs: Doubles,
    turns: NDArray[np.int64],
    parameters: Parameters,
    random: np.random.Generator,
) -> None:
    """Adds to `logs` what one trace for each turn says of v - U s itself, not only of its bit."""
    values, rows = finishing.small_values(parameters.eta1)[0], turns % parameters.k
    # Such a U spaces the values of s evenly around the circle, in one order or another.
    spacing = random.integers(1, parameters.eta1 + 1, len(turns)) / len(values)
    u = np.zeros((len(turns), parameters.k, N), np.int32)
    u[np.arange(len(u)), rows, 0] = constants = (spacing * (1 << parameters.du)).astype(np.int32)
    v = random.integers(0, 1 << parameters.dv, (len(turns), N), np.int32)
    traces = np.vstack(list(oracle(algebra.join_ciphertext(u, v, parameters))))
    products = algebra.decompress(constants, parameters.du)[:, None, None] * values
    candidates = algebra.decompress(v, parameters.dv)[..., None] - products
    for trace, row, own in zip(traces, rows, candidates, strict=True):
        logs[:, row] += reader.log_likelihoods(trace, own)


def _doubt(log_odds: Doubles) -> float:
    return float((entr(expit(log_odds)) + entr(expit(-log_odds))).sum())


def _best_question(
    beliefs: Doubles, parameters: Parameters, random: np.random.Generator
) -> Question:
    row = int(entr(beliefs).sum(axis=(1, 2)).argmax())
    constants = random.integers(1, 1 << parameters.du, _CONSTANTS_TRIED, np.int32)
    answers = _answers(constants, parameters)
    ones = answers @ beliefs[row].T
    # Only where adding half of q inverts the bit for every value can the answer be flipped.
    is_sound = (answers != np.roll(answers, answers.shape[1] // 2, axis=1)).all(axis=2)
    gains = np.where(is_sound[..., None], np.sqrt(np.abs(ones * (1 - ones))), -1)
    best = gains.max(axis=1).sum(axis=1).argmax()
    # Among equal questions a random one, so that a reader's bias does not repeat.
    v = (gains[best] * (1 + 1e-3 * random.random(gains[best].shape))).argmax(axis=0)
    u = np.zeros((1, parameters.k, N), np.int32)
    u[0, row, 0] = constants[best]
    c = algebra.join_ciphertext(u, v[None].astype(np.int32), parameters)
    return Question(row, c, answers[best, v])


def _answers(constants: Coefficients, parameters: Parameters) -> Doubles:
    """(constants, every v, values of s)"""
    v = algebra.decompress(np.arange(1 << parameters.dv, dtype=np.int32), parameters.dv)
    u = algebra.decompress(constants, parameters.du)
    values = finishing.small_values(parameters.eta1)[0]
    return algebra.decode(v[:, None] - u[:, None, None] * values).astype(np.float64)
