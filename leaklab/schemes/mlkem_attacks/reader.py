"""Reading message bits from traces of the decoder or encoder, masked or shuffled or both."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from leaklab._attacks.profiling import CONTROL, learn
from leaklab._attacks.request import Request
from leaklab._attacks.saving import load_or_learn
from leaklab._attacks.shuffling import Doubles, Equations, assignment
from leaklab._attacks.signals import signal_of
from leaklab._attacks.variables import Labels, Reals, Variable
from leaklab._inputs.population import Numbers, Values
from leaklab._simulation.device import Inputs, Samples
from leaklab.schemes._kpke import Bytes, N
from leaklab.schemes.mlkem_attacks import algebra
from leaklab.schemes.mlkem_attacks.lab import FUNCTIONS, Lab

#: No single reading is trusted further than this, so that one outlier can be outvoted.
MOST_CERTAIN = 1 - 1e-4
_INDICES_AT_ONCE = 32
PROFILING = 2048


def point_of(request: Request) -> str:
    return request.settings.get("point") or "decoder"


class Reader:
    """Profiles the attacker's own device. A step is one turn of the function's loop."""

    def __init__(self, lab: Lab, request: Request, inputs: Inputs) -> None:
        settings = request.settings
        self._lab, self._function = lab, FUNCTIONS[point_of(request)]
        self._shares = [f"share {n}" for n in range(lab.share_count)]
        by_weight = settings.get("method") == "weight"
        self.method = ("weight" if by_weight else "order") if lab.is_shuffled else None
        variables = {name: Variable(2, alike=True) for name in self._shares}
        if self.method == "order":
            variables["index"] = Variable(N, points=48, by_template=True)
        blocks = lab.own.profiling_set(settings.get("profiling") or PROFILING, inputs)
        self.profile = load_or_learn(
            request,
            f"the ML-KEM {point_of(request)}",
            variables,
            lambda classifier: learn(blocks, self._labels, variables, classifier, self._shares),
        )
        self.details: dict[str, Any] = {
            "classifier": self.profile.classifier.name,
            "profiling": self.profile.traces,
            "point": point_of(request),
            "method": self.method,
            "order": lab.share_count,
            "signal": self._signal(self._shares),
        }
        if "information" in (index := self.profile.arrays.get("index", {})):
            self.details["index_bits"] = float(index["information"])

    def _signal(self, names: list[str]) -> dict[str, Any] | None:
        return signal_of((self.profile.arrays[name] for name in names), self._lab.own)

    def _labels(self, buffers: Values) -> dict[str, Labels]:
        shares, order = self._lab.shares(buffers), self.true_order(buffers)
        by_step = (np.take_along_axis(share, order, axis=1) for share in shares)
        return {**dict(zip(self._shares, by_step, strict=True)), "index": order}

    def true_order(self, buffers: Values) -> Bytes:
        """For profiling and scoring only."""
        if self._lab.is_shuffled:
            return self._lab.visiting_order(buffers, self._function)
        return np.tile(np.arange(N, dtype=np.uint8), (len(buffers["c"]), 1))

    def steps(self, samples: Samples) -> Reals:
        """(traces, 2, steps): each step's expected bit, as -1 or 1, and the control's."""
        product = np.full((len(samples), 2, N), -MOST_CERTAIN, np.float32)
        for name in self._shares:
            for reader, suffix in enumerate(("", CONTROL)):
                logs = self.profile.read(name + suffix, samples)
                product[:, reader] *= np.tanh((logs[..., 0] - logs[..., 1]) / 2)
        return product

    def orders(self, samples: Samples) -> Iterator[Reals]:
        """For each trace, the probability (steps, coefficients) that a step had a coefficient."""
        for start in range(0, len(samples), _INDICES_AT_ONCE):
            logs = self.profile.read("index", samples[start : start + _INDICES_AT_ONCE])
            yield from map(assignment, logs)


class Evidence:
    """What traces of one message, each with known bits flipped, say about it."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._sum = reader, np.zeros((2, N))
        self._equations = Equations(2, N)

    def add(self, samples: Samples, flips: Bytes) -> Reals:
        """Returns the steps that it read."""
        steps, signs = self._reader.steps(samples), 1 - 2 * flips.astype(np.float32)
        if self._reader.method == "order":
            for each in zip(steps, signs, self._reader.orders(samples), strict=True):
                self._equations.add(*each)
        elif self._reader.method == "weight":
            self._equations.add_weights(steps, signs)
        else:
            self._sum += (2 * np.arctanh(steps) * signs[:, None]).sum(axis=0)
        return steps

    def log_odds(self, prior: Doubles | None = None, *, control: bool = False) -> Doubles:
        """That each bit is 1, without its own prior. Priors help to tell the other bits apart."""
        if not self._reader.method:
            return np.array(self._sum[int(control)])
        return self._equations.evidence(int(control), np.zeros(N) if prior is None else prior)


def flips_for(lab: Lab, numbers: Numbers) -> Bytes:
    """Random bits to invert in each trace. They turn bias into noise that averages out."""
    return algebra.bits_of(lab.victim.random_bytes("flips", numbers, N // 8))
