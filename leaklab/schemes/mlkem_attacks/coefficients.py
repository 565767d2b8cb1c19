"""Reading each share of each coefficient, where a masked decoder turns it into a fraction of q.

That loop takes one coefficient at a time, so it gives far more than the bit-sliced words after it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.profiling import CONTROL, learn
from leaklab._attacks.request import Request
from leaklab._attacks.saving import load_or_learn
from leaklab._attacks.variables import Labels, Reals, Variable
from leaklab._inputs.population import Values
from leaklab._simulation.device import Inputs, Samples
from leaklab.schemes._kpke import Coefficients, N, Q
from leaklab.schemes.mlkem_attacks.lab import Lab
from leaklab.schemes.mlkem_attacks.reader import MOST_CERTAIN, PROFILING, Reader

#: A valid ciphertext decrypts to within about this of 0 or q / 2.
_DECRYPTION_ERROR = 70
#: A Hamming weight is a sum of square waves, so few of its Fourier terms mod q are large.
_HARMONICS = 128
#: No reading rules a value out by more than this factor, since no template is exact.
_DOUBT = 0.1


def _weights(share: int, shares: int) -> tuple[Labels, Reals]:
    """Each residue's class, and each class's Hamming weights in `share_to_fractions`."""
    width = 12 + shares
    rounding = (1 << 30) + (1 << 32 - width) if share == 0 else 0
    fraction = ((np.arange(Q, dtype=np.int64) << 32) // Q + rounding) % (1 << 32)
    top = fraction >> 32 - width
    weights = np.bitwise_count([fraction, top, fraction ^ top]).T
    terms, classes = np.unique(weights, axis=0, return_inverse=True)
    return classes, terms.astype(np.float32)


class CoefficientReader(Reader):
    def __init__(self, lab: Lab, request: Request, inputs: Inputs) -> None:
        self._lab, self.method = lab, None
        self._shares = [f"coefficient share {n}" for n in range(lab.share_count)]
        self._classes, terms = zip(
            *(_weights(n, lab.share_count) for n in range(lab.share_count)), strict=True
        )
        weights = np.hstack([own[of] for own, of in zip(terms, self._classes, strict=True)])
        energy = (np.abs(np.fft.rfft(weights, axis=0)[1:]) ** 2).sum(axis=1)
        self._harmonics = 1 + np.argsort(-energy, kind="stable")[:_HARMONICS]
        turns = np.outer(np.arange(Q), self._harmonics) / Q
        self._circle = np.exp(2j * np.pi * turns).astype(np.complex64)
        members = (np.eye(each.max() + 1, dtype=np.float32)[each].T for each in self._classes)
        #: For each share and class: how many residues it has, and the sums of their Fourier terms.
        self._waves = [(m.sum(axis=1), m @ self._circle.view(np.float32)) for m in members]
        variables = {
            name: Variable(len(own), points=12, search="terms", terms=own, by_template=True)
            for name, own in zip(self._shares, terms, strict=True)
        }
        blocks = lab.own.profiling_set(request.settings.get("profiling") or PROFILING, inputs)
        self.profile = load_or_learn(
            request,
            "the coefficients of the ML-KEM decoder",
            variables,
            lambda classifier: learn(blocks, self._labels, variables, classifier, self._shares),
        )
        self.details = {
            "classifier": "template",
            "profiling": self.profile.traces,
            "point": "decoder",
            "method": "coefficients",
            "order": lab.share_count,
            "signal": self._signal(self._shares),
        }

    def _labels(self, buffers: Values) -> dict[str, Labels]:
        shares = self._lab.probed_shares(buffers).swapaxes(0, 1)
        return {n: c[s] for n, c, s in zip(self._shares, self._classes, shares, strict=True)}

    def _spectrum(self, trace: Samples, suffix: str) -> NDArray[np.complex64]:
        """(N, harmonics): of the distribution of the sum, which is the product of the shares'."""
        spectra = []
        for name, (sizes, waves) in zip(self._shares, self._waves, strict=True):
            likelihood = np.exp(np.maximum(self.profile.read(name + suffix, trace[None])[0], -40))
            spectra.append((likelihood @ waves).view(np.complex64) / (likelihood @ sizes)[:, None])
        return np.asarray(np.prod(spectra, axis=0))

    def steps(self, samples: Samples) -> Reals:
        blur = 2 * np.exp(-2 * (np.pi * self._harmonics * _DECRYPTION_ERROR / Q) ** 2)
        steps = np.empty((len(samples), 2, N), np.float32)
        for trace, reader in np.ndindex(len(samples), 2):
            terms = self._spectrum(samples[trace], CONTROL * reader).real * blur
            zero, one = (np.maximum(1 + terms @ s**self._harmonics, _DOUBT) for s in (1.0, -1.0))
            steps[trace, reader] = (one - zero) / (one + zero)
        return steps * MOST_CERTAIN

    def log_likelihoods(self, trace: Samples, candidates: Coefficients) -> Reals:
        """(2, N, candidates): of each sum of the shares in one trace, and the control's."""
        spectra = np.stack([self._spectrum(trace, suffix) for suffix in ("", CONTROL)])
        # The real part of a product with a conjugate is a dot product.
        terms = self._circle.view(np.float32)[candidates % Q] @ spectra.view(np.float32)[..., None]
        return np.asarray(np.log(np.maximum(1 + 2 * terms[..., 0], _DOUBT)))


def reader_for(lab: Lab, request: Request, inputs: Inputs) -> Reader:
    return (CoefficientReader if lab.reads_coefficients else Reader)(lab, request, inputs)
