"""One trace of the NTT of a small vector gives s at key generation, and y at encapsulation."""

from __future__ import annotations

import hashlib

import numpy as np

from leaklab._attacks.record import AttackRecord
from leaklab._attacks.request import Request
from leaklab._attacks.shuffling import Doubles
from leaklab._inputs.population import Numbers, Values
from leaklab._simulation.device import Inputs, Samples
from leaklab.errors import LeaklabError
from leaklab.schemes import _kpke
from leaklab.schemes._kpke import SEED_BYTES, Bytes, Coefficients, N, Parameters, Q
from leaklab.schemes.mlkem_attacks import algebra, finishing
from leaklab.schemes.mlkem_attacks.butterflies import ButterflyReader
from leaklab.schemes.mlkem_attacks.finishing import Relation
from leaklab.schemes.mlkem_attacks.lab import Lab, open_lab
from leaklab.schemes.mlkem_attacks.outcomes import Outcome, report
from leaklab.schemes.mlkem_attacks.propagation import propagate
from leaklab.schemes.mlkem_attacks.transforms import Transform

_FORWARD = Transform(is_inverse=False)
_PROFILING = 512
_SESSION_PROOF = "equal to the session key that the device made"


def recover_small_vector(request: Request) -> AttackRecord:
    settings = request.settings
    profiling, keys = settings.get("profiling") or _PROFILING, settings.get("keys") or 1
    with open_lab(request.setup, _FORWARD.function) as lab:
        is_keygen, scored = "d" in lab.sizes, []
        if keys > 1 and lab.given("d" if is_keygen else "m") is not None:
            raise LeaklabError("--input sets one secret, so --keys must be 1")
        reader = ButterflyReader(
            lab, _FORWARD, lambda numbers: {}, lambda own: _small_vector(lab, own), profiling
        )
        for number in range(keys):
            ((samples, buffers),) = lab.victim.record(lab.fresh_numbers(1), _recipient(lab))
            public = {name: buffers[name] for name in buffers.keys() & {"ek", "c"}}
            outcome = _attack(lab, reader, samples, public)
            if outcome.key and is_keygen:
                m = lab.own.random_bytes("proof", np.array([number], np.uint32), SEED_BYTES)
                dk = buffers["dk"]
                outcome.is_proved = finishing.prove(request, outcome.key, dk, m, lab.parameters)
            elif outcome.key:
                outcome.is_proved = outcome.key == buffers["k"].tobytes()
            scored.append((outcome, _small_vector(lab, buffers)[0]))
            request.progress(number + 1, keys)
    proof = finishing.PROOF if is_keygen else _SESSION_PROOF
    return report(request.name, lab, scored, proof, {"traces": 1, "profiling": profiling})


def _recipient(lab: Lab) -> Inputs:
    """Encapsulation goes to a real key, unless the user named one."""

    def inputs(numbers: Numbers) -> Values:
        if "m" not in lab.sizes or lab.given("ek") is not None:
            return {}
        return {"ek": algebra.public_key(lab.own_keys(numbers), lab.parameters)}

    return inputs


def _is_kyber(lab: Lab) -> bool:
    return bool(lab.manifest.defines.get("MLKEM_ROUND3"))


def _small_vector(lab: Lab, buffers: Values) -> Coefficients:
    """For profiling and scoring only."""
    parameters = lab.parameters
    if "d" in buffers:
        return finishing.true_secret(buffers["dk"], parameters)
    m = _kpke.hash_h(buffers["m"]) if _is_kyber(lab) else buffers["m"]
    coins = _kpke.hash_g(np.hstack([m, _kpke.hash_h(buffers["ek"])]))[:, SEED_BYTES:]
    return _kpke.sample_noise(coins, range(parameters.k), parameters.eta1)


def _attack(lab: Lab, reader: ButterflyReader, samples: Samples, public: Values) -> Outcome:
    parameters, (passages,) = lab.parameters, reader.passages(samples)
    beliefs, control = (
        np.stack([_beliefs(reader, passage, parameters, is_control) for passage in passages])
        for is_control in (False, True)
    )
    outcome = Outcome()
    outcome.note(1, beliefs, control)
    ek, c = public["ek"], public.get("c")
    relation = (
        Relation.of_public_key(ek, parameters)
        if c is None
        else Relation.of_ciphertext(ek, c, parameters)
    )
    if (x := relation.solve(beliefs)) is not None:
        outcome.guesses[1] = x
        outcome.key = finishing.encoded(x) if c is None else _session_key(lab, ek, c, x)
    return outcome


def _beliefs(
    reader: ButterflyReader, passage: Samples, parameters: Parameters, is_control: bool
) -> Doubles:
    values, chances = finishing.small_values(parameters.eta1)
    evidence, prior = reader.evidence(passage, control=is_control), np.zeros(Q, np.float32)
    prior[values] = chances
    evidence[0] *= prior
    *_, beliefs = propagate(_FORWARD, evidence)
    return np.asarray(beliefs[:, values], np.float64)


def _session_key(lab: Lab, ek: Bytes, c: Bytes, y: Coefficients) -> bytes:
    parameters = lab.parameters
    t = _kpke.unpack12(ek[:, :-SEED_BYTES]).reshape(1, 1, -1, N)
    v = algebra.decompress(algebra.split_ciphertext(c, parameters)[1], parameters.dv)
    mask = algebra.inverse_ntt(_kpke.matrix_product(t, algebra.ntt(y)[None])[:, 0])
    m = np.packbits(algebra.decode(v - mask), axis=1, bitorder="little")
    key = _kpke.hash_g(np.hstack([m, _kpke.hash_h(ek)]))[0, :SEED_BYTES].tobytes()
    if _is_kyber(lab):
        return hashlib.shake_256(key + _kpke.hash_h(c).tobytes()).digest(SEED_BYTES)
    return key
