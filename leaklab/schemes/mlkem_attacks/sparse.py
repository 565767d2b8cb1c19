"""Chosen ciphertexts that leave decryption's inverse NTT a quarter of its input.

The idea is that of Hamburg et al., "Chosen Ciphertext k-Trace Attacks on Masked CCA2 Secure Kyber".
If the NTT of u is zero outside one quarter, so is its product with s. Belief propagation then
finds that quarter of the product, and a division gives that quarter of s.
"""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.record import AttackRecord
from leaklab._attacks.request import Request
from leaklab._attacks.variables import Reals
from leaklab._inputs.population import Numbers, Values
from leaklab._simulation.device import Samples
from leaklab.errors import LeaklabError
from leaklab.schemes import _kpke
from leaklab.schemes._kpke import SEED_BYTES, Bytes, Coefficients, N, Parameters, Q
from leaklab.schemes.mlkem_attacks import algebra, finishing
from leaklab.schemes.mlkem_attacks.butterflies import ButterflyReader
from leaklab.schemes.mlkem_attacks.key import Oracle
from leaklab.schemes.mlkem_attacks.lab import Lab, open_lab
from leaklab.schemes.mlkem_attacks.outcomes import Outcome, report
from leaklab.schemes.mlkem_attacks.propagation import propagate, scaled
from leaklab.schemes.mlkem_attacks.transforms import BUTTERFLIES, Transform

_INVERSE = Transform(is_inverse=True)
_QUARTERS = 4
_QUARTER_OF = np.arange(N) // (N // _QUARTERS)
_PROFILING = 1024
_ROUNDS = 4
#: A quarter is not measured again once its likeliest value has this probability.
_SURE = 0.99
#: Belief propagation can be sure and wrong, so one trace of shares is doubted by this much.
_DOUBT = 0.01
_INVERSES = np.array([0, *(pow(value, -1, Q) for value in range(1, Q))], np.int32)


def recover_by_quarters(request: Request) -> AttackRecord:
    settings, scored = request.settings, []
    profiling = settings.get("profiling") or _PROFILING
    is_masked = "masks" in request.setup.target.manifest.buffers
    window = _INVERSE.function if is_masked else f"{_INVERSE.function}#1"
    with open_lab(request.setup, window, probed=is_masked) as lab:
        parameters, keys = lab.parameters, lab.key_pairs(settings.get("keys") or 1)
        fewest = _QUARTERS * parameters.k
        if (budget := settings.get("traces") or _ROUNDS * fewest) < fewest:
            raise LeaklabError(f"this attack needs --traces {fewest} or more")
        readers = [_reader(lab, quarter, profiling) for quarter in range(_QUARTERS)]
        for number, dk in enumerate(keys):
            ek = algebra.public_key(dk, parameters)
            outcome = _interrogate(lab.oracle(dk), ek, readers, parameters, budget)
            if outcome.key:
                m = lab.own.random_bytes("proof", np.array([number], np.uint32), SEED_BYTES)
                outcome.is_proved = finishing.prove(request, outcome.key, dk, m, parameters)
            scored.append((outcome, algebra.secret_of(dk, parameters)[0]))
            request.progress(number + 1, len(keys))
    details = {"traces": budget, "profiling": _QUARTERS * profiling, "order": lab.share_count}
    return report(request.name, lab, scored, finishing.PROOF, details)


@functools.cache
def sparse_u(quarter: int, du: int) -> Coefficients:
    """A compressed polynomial whose NTT is invertible in this quarter, and zero in the others.

    Such a polynomial has four blocks in fixed ratios, and each must survive compression.
    """
    one = algebra.ntt(np.eye(1, N, dtype=np.int32)) * (quarter == _QUARTER_OF)
    blocks = (
        np.arange(1, Q, dtype=np.int32)[:, None] * algebra.inverse_ntt(one)[0, :: N // _QUARTERS]
    )
    compressed = _kpke.compress(blocks, du)
    usable = compressed[(algebra.decompress(compressed, du) == blocks % Q).all(axis=1)]
    u = np.zeros(N, np.int32)
    u[:: N // _QUARTERS] = usable[0]
    return u


def _ciphertexts(quarter: int, rows: Coefficients, parameters: Parameters) -> Bytes:
    u = np.zeros((len(rows), parameters.k, N), np.int32)
    u[np.arange(len(rows)), rows] = sparse_u(quarter, parameters.du)
    return algebra.join_ciphertext(u, np.zeros((len(rows), N), np.int32), parameters)


def _reader(lab: Lab, quarter: int, traces: int) -> ButterflyReader:
    parameters = lab.parameters

    def inputs(numbers: Numbers) -> Values:
        rows = (numbers % parameters.k).astype(np.int32)
        return {"dk": lab.own_secrets(numbers), "c": _ciphertexts(quarter, rows, parameters)}

    def starts(buffers: Values) -> Coefficients:
        if lab.is_masked:
            products = lab.probed_shares(buffers)
        else:
            products = algebra.product_with_secret(buffers["dk"], buffers["c"], parameters)[:, None]
        return algebra.centred(products * _INVERSES[BUTTERFLIES])

    return ButterflyReader(lab, _INVERSE, inputs, starts, traces)


def _interrogate(
    oracle: Oracle, ek: Bytes, readers: list[ButterflyReader], parameters: Parameters, budget: int
) -> Outcome:
    """Measure each quarter until it is sure or its share of the budget is spent."""
    outcome, used, most = Outcome(), 0, budget // (_QUARTERS * parameters.k)
    found, control = np.zeros((2, parameters.k, N), np.int32)
    outcome.guesses[0] = found.copy()
    for row, quarter in np.ndindex(parameters.k, _QUARTERS):
        reader, inside = readers[quarter], quarter == _QUARTER_OF
        c = _ciphertexts(quarter, np.array([row], np.int32), parameters)
        evidence, count = np.ones((2, 1, 1, 1), np.float32), 0
        while count < most:
            more = min(max(count, 1), most - count)
            for samples in oracle(c.repeat(more, axis=0)):
                for passages in reader.passages(samples):
                    is_shared = len(passages) > 1
                    both = [_of_trace(reader, passages, inside, control=c) for c in (False, True)]
                    evidence = scaled(evidence * np.stack(both))
            count += more
            beliefs = _beliefs(evidence[0], inside, is_shared=is_shared)
            if beliefs.max(axis=1).prod() > _SURE:
                break
        # The chosen u is one constant in its quarter, so the division is by a number.
        u = algebra.ntt(algebra.decompress(sparse_u(quarter, parameters.du), parameters.du)[None])
        factor = BUTTERFLIES * _INVERSES[u.max()] % Q
        found[row, inside] = beliefs.argmax(axis=1) * factor % Q
        control[row, inside] = (
            _beliefs(evidence[1], inside, is_shared=is_shared).argmax(axis=1) * factor % Q
        )
        outcome.guesses[used := used + count] = found.copy()
    outcome.control, s = control, algebra.centred(algebra.inverse_ntt(found))
    if finishing.Relation.of_public_key(ek, parameters).holds(s):
        outcome.key = finishing.encoded(s)
    return outcome


def _of_trace(
    reader: ButterflyReader, passages: Samples, inside: NDArray[np.bool_], *, control: bool
) -> Reals:
    """Evidence on each butterfly. Masks differ from trace to trace, so with several shares it is
    on the sum of their inputs instead, each found on its own."""
    each = [reader.evidence(passage, control=control) for passage in passages]
    if len(each) == 1:
        return each[0]
    spectra = [np.fft.rfft(_beliefs(own, inside, is_shared=False)) for own in each]
    total = np.maximum(np.fft.irfft(np.prod(spectra, axis=0), Q), 0)
    return np.asarray(total + _DOUBT / Q, np.float32)[None]


def _beliefs(evidence: Reals, inside: NDArray[np.bool_], *, is_shared: bool) -> Reals:
    if is_shared:
        return np.asarray(evidence[0] / evidence[0].sum(axis=1, keepdims=True))
    evidence = evidence.copy()
    evidence[0, ~inside] = np.eye(1, Q)
    *_, beliefs = propagate(_INVERSE, evidence)
    return beliefs[inside]
