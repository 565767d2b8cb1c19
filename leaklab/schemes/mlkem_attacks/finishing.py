"""From beliefs about a small vector to the vector itself, with public data as the judge."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leaklab._attacks.request import Request
from leaklab._attacks.shuffling import Doubles
from leaklab._simulation.execution import run_once
from leaklab._simulation.setup import Setup
from leaklab._target.catalogue import operations_of
from leaklab.schemes import _kpke
from leaklab.schemes._kpke import POLY_BYTES, SEED_BYTES, Bytes, Coefficients, N, Parameters
from leaklab.schemes.mlkem import _ciphertext
from leaklab.schemes.mlkem_attacks import algebra
from leaklab.schemes.mlkem_attacks.names import with_standard_names

PROOF = "proved by decapsulating a fresh ciphertext"
#: The search tries every three of this many likeliest corrections.
_CORRECTIONS = 96
_MOST_EXPECTED_ERRORS = 12
#: How far compression moves a coefficient of u.
_MOST_ROUNDING = 2


def small_values(eta: int) -> tuple[Coefficients, Doubles]:
    """The values of the centred binomial distribution, and their probabilities."""
    counts = np.bincount(np.bitwise_count(np.arange(4**eta)))
    return np.arange(-eta, eta + 1, dtype=np.int32), counts / counts.sum()


def likeliest(beliefs: Doubles) -> Coefficients:
    return np.asarray(beliefs.argmax(axis=-1) - beliefs.shape[-1] // 2, np.int32)


def expected_errors(beliefs: Doubles) -> float:
    return float((1 - beliefs.max(axis=-1)).sum())


@dataclass(frozen=True)
class Relation:
    """The public fact that `image` - `matrix` x is within `bound`, for the small vector x."""

    matrix: Coefficients
    """(k, k, N), in the NTT domain."""
    image: Coefficients
    bound: int

    @staticmethod
    def of_public_key(ek: Bytes, parameters: Parameters) -> Relation:
        t = _kpke.unpack12(ek[:, :-SEED_BYTES]).reshape(-1, N)
        matrix = _kpke.sample_matrix(ek[:, -SEED_BYTES:], parameters.k)[0]
        return Relation(matrix, algebra.inverse_ntt(t), parameters.eta1)

    @staticmethod
    def of_ciphertext(ek: Bytes, c: Bytes, parameters: Parameters) -> Relation:
        u = algebra.decompress(algebra.split_ciphertext(c, parameters)[0][0], parameters.du)
        matrix = _kpke.sample_matrix(ek[:, -SEED_BYTES:], parameters.k)[0].swapaxes(0, 1)
        return Relation(matrix, u, parameters.eta2 + _MOST_ROUNDING)

    def residue(self, x: Coefficients) -> Coefficients:
        product = _kpke.matrix_product(self.matrix[None], algebra.ntt(x)[None])[0]
        return algebra.centred(self.image - algebra.inverse_ntt(product))

    def holds(self, x: Coefficients) -> bool:
        return bool(np.abs(self.residue(x)).max() <= self.bound)

    def solve(self, beliefs: Doubles) -> Coefficients | None:
        """The likeliest x with up to three coefficients corrected, if one of those fits.

        `beliefs` is (k, N, values), summing to 1 over the values.
        """
        best = likeliest(beliefs)
        if self.holds(best):
            return best
        if expected_errors(beliefs) > _MOST_EXPECTED_ERRORS:
            return None
        others = np.where(beliefs.argmax(-1, keepdims=True) == np.arange(beliefs.shape[-1]), -1, 1)
        ranked = np.argsort(-(others * beliefs), axis=None, kind="stable")[:_CORRECTIONS]
        row, place, value = np.unravel_index(ranked, beliefs.shape)
        # The last correction changes nothing, so that fewer than three are tried too.
        change = np.append(value - beliefs.shape[-1] // 2 - best[row, place], 0)
        row, place = np.append(row, 0), np.append(place, 0)
        entries, residue = algebra.inverse_ntt(self.matrix[0]), self.residue(best)[0]
        tried = np.indices((len(change),) * 3).reshape(3, -1)
        tried = tried[:, (tried[0] <= tried[1]) & (tried[1] <= tried[2])]
        for column in range(8):
            effect = change * entries[row, (column - place) % N] * np.where(column < place, -1, 1)
            left = algebra.centred(residue[column] - effect[tried].sum(axis=0))
            tried = tried[:, np.abs(left) <= self.bound]
        for three in tried.T:
            x = best.copy()
            np.add.at(x, (row[three], place[three]), change[three])
            if self.holds(x):
                return x
        return None


def true_secret(dk: Bytes, parameters: Parameters) -> Coefficients:
    """s, for scoring and for the attacker's own device."""
    return algebra.centred(algebra.inverse_ntt(algebra.secret_of(dk, parameters)))


def encoded(s: Coefficients) -> bytes:
    """As it starts a dk."""
    return _kpke.pack(algebra.ntt(s)[None], 12).tobytes()


def prove(request: Request, key: bytes, dk: Bytes, m: Bytes, parameters: Parameters) -> bool:
    """Whether the firmware decapsulates a fresh ciphertext under `key` as it does under `dk`.

    z is not recovered and is left zero, so the two agree only if both accept the ciphertext.
    """
    target = with_standard_names(request.setup).target
    if "decaps" in operations_of(target.path):
        target = target.with_operation("decaps")
    c = _ciphertext(algebra.public_key(dk, parameters), m, parameters).tobytes()
    public = dk[0, parameters.k * POLY_BYTES : -SEED_BYTES].tobytes()
    output = (
        "m" if "decaps" not in operations_of(target.path) and "m" in target.manifest.sizes else "k"
    )
    real, forged = (
        run_once(Setup.of(target, {"inputs": {"dk": each, "c": c}})).buffers[output]
        for each in (dk.tobytes(), key + public + bytes(SEED_BYTES))
    )
    return real == forged and any(real)
