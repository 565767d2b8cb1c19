"""Reading the Hamming weights of every butterfly's values from one passage through a transform."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.points import gather
from leaklab._attacks.profiling import CONTROL, Classifier, Profile, derangement, find_points, fit
from leaklab._attacks.shuffling import assignment
from leaklab._attacks.templates import Arrays
from leaklab._attacks.variables import Labels, Reals, Variable
from leaklab._inputs.population import Values
from leaklab._simulation.device import Inputs, Samples
from leaklab.errors import LeaklabError
from leaklab.schemes._kpke import Bytes, Coefficients, N, Q
from leaklab.schemes.mlkem_attacks.algebra import centred
from leaklab.schemes.mlkem_attacks.lab import Lab, permutations
from leaklab.schemes.mlkem_attacks.propagation import scaled
from leaklab.schemes.mlkem_attacks.transforms import BUTTERFLIES, LAYERS, Transform

_WEIGHTS = np.arange(33)
#: A coefficient sits in a register with its sign extended, and in memory without.
_SIGNED = Variable(33, terms=np.stack([_WEIGHTS, _WEIGHTS > 16], axis=1).astype(np.float32))
_VALUES = ("low", "high", "new low", "new high", "product", "fraction")
#: Templates are not exact, so no weight is taken to be less likely than this beside the best.
_DOUBT = 1e-3
_RESIDUES = np.arange(Q, dtype=np.int32)


def _weight(values: Coefficients) -> Labels:
    return np.bitwise_count(values.astype(np.uint32))


def _fraction(products: Coefficients) -> Coefficients:
    """What the firmware's multiplication holds just before a product."""
    return (products * 65536 + Q // 2) // Q


@functools.cache
def _weights_of_residues(spread: float) -> Reals:
    """(weights, Q): how a residue's weight is spread over the unreduced integers that it may be."""
    integers = centred(_RESIDUES) + Q * np.arange(-9, 10, dtype=np.int32)[:, None]
    logs = -0.5 * (integers / max(spread, 1.0)) ** 2
    odds = np.exp(np.maximum(logs - logs.max(axis=0), -30))
    table = np.zeros((len(_WEIGHTS), Q), np.float32)
    np.add.at(table, (_weight(integers), _RESIDUES), odds / odds.sum(axis=0))
    return table


class ButterflyReader:
    """Profiles the attacker's own device. A step is the n-th butterfly in time."""

    def __init__(
        self,
        lab: Lab,
        transform: Transform,
        inputs: Inputs,
        starts: Callable[[Values], Coefficients],
        traces: int,
    ) -> None:
        """`starts` gives level 0 of a trace's first passages, as (traces, passages, N)."""
        self._lab, self._transform = lab, transform
        shuffle = str(lab.manifest.defines.get("MLKEM_NTT_LAYER"))
        #: For each layer, how many neighbouring butterflies are put in one random order.
        self._runs = [
            {"layer_coarse_full": BUTTERFLIES, "layer_coarse_in_group": span}.get(shuffle, 1)
            for span, *_ in map(transform.layer, range(LAYERS))
        ]
        passages, levels, orders = [], [], []
        for samples, buffers in lab.own.profiling_set(traces, inputs)():
            self._count = (start := starts(buffers)).shape[1]
            passages.append(self.passages(samples).reshape(len(samples) * self._count, -1))
            levels.append(start.reshape(-1, N))
            orders.append(self._orders(buffers).reshape(-1, LAYERS, BUTTERFLIES))
        self._profile = self._learn(np.vstack(passages), np.vstack(levels), np.vstack(orders))

    @functools.cached_property
    def _ends(self) -> NDArray[np.intp]:
        """(passages, steps): the sample of each step's second store, as a debugger shows it."""
        addresses, firmware = self._lab.own.addresses, self._lab.own.bench.firmware
        known = np.unique(addresses).tolist()
        stores = [address for address in known if firmware.disassemble(address).startswith("strh")]
        # A model may give one instruction several samples.
        ends = np.flatnonzero(np.isin(addresses, stores) & (np.diff(addresses, append=0) != 0))
        if not len(ends) or len(ends) % (LAYERS * N):
            raise LeaklabError(
                f"the window must be {self._transform.function}, with two halfword stores for each "
                f"butterfly; this one has {len(ends):,}"
            )
        return ends[1::2].reshape(-1, LAYERS * BUTTERFLIES)

    def passages(self, samples: Samples) -> Samples:
        """(traces, passages, samples)"""
        width = samples.shape[1] // len(self._ends)
        return samples[:, : self._count * width].reshape(len(samples), self._count, width)

    def _orders(self, buffers: Values) -> Bytes:
        traces = len(next(iter(buffers.values())))
        if max(self._runs) == 1:
            return np.tile(np.arange(BUTTERFLIES, dtype=np.uint8), (traces, self._count * LAYERS))
        place, pieces = self._lab.first_draw(self._transform.function), []
        for run in self._runs * self._count:
            for first in range(0, BUTTERFLIES, run):
                pieces.append(first + permutations(buffers["order"][:, place:], run))
                place += 4 * (run - 1)
        return np.hstack(pieces)

    def _learn(self, passages: Samples, starts: Coefficients, orders: Bytes) -> Profile:
        levels, products = self._transform.run(starts)
        # Rounded, so that a few tables serve all coefficients.
        self._spreads = 2 ** (np.round(4 * np.log2(np.maximum(levels.std(axis=0), 1))) / 4)
        values = np.empty((len(_VALUES), *products.shape), np.uint8)
        for number, (span, low, _) in enumerate(map(self._transform.layer, range(LAYERS))):
            around = [levels[:, number + after, low + up] for after in (0, 1) for up in (0, span)]
            own = products[:, number]
            values[:, :, number] = _weight(np.stack([*around, own, _fraction(own)]))
        counts = (values[..., None] == _WEIGHTS).mean(axis=(1, 3), dtype=np.float32)
        self._shares = counts + _DOUBT
        labels = dict(zip(_VALUES, np.take_along_axis(values, orders[None], axis=3), strict=True))
        labels = {name: each.reshape(len(passages), -1) for name, each in labels.items()}
        ends = self._ends[0]
        around_step = ends[:, None] + np.arange(-int(np.median(ends[2:] - ends[:-2])), 4)
        variables = dict.fromkeys(_VALUES, _SIGNED)
        chosen = dict.fromkeys(_VALUES, Arrays(points=around_step.clip(0, passages.shape[1] - 1)))
        if max(self._runs) > 1:
            # The drawing of the order leaks too, so these points may lie anywhere.
            labels["index"] = orders.reshape(len(passages), -1)
            variables["index"] = Variable(BUTTERFLIES)
            chosen |= find_points(iter([(passages, labels)]), {"index": variables["index"]})[0]
        arrays = {}
        wrong = derangement(np.random.default_rng(self._lab.own.setup.seed), len(passages))
        for name, variable in variables.items():
            for suffix, dealt in (("", labels[name]), (CONTROL, labels[name][wrong])):
                features = gather(passages, chosen[name])
                arrays[name + suffix] = chosen[name] | fit(features, dealt, variable, Classifier())
        return Profile(variables, arrays, Classifier(), len(passages))

    def evidence(self, passage: Samples, *, control: bool = False) -> Reals:
        """(levels, N, Q): the likelihood of each residue, from the samples of one passage."""

        def read(name: str) -> Reals:
            logs = self._profile.read(name + CONTROL * control, passage[None])
            return logs.reshape(LAYERS, BUTTERFLIES, -1)

        odds = np.exp(np.stack([read(name) for name in _VALUES]))
        odds = np.maximum(odds, _DOUBT * odds.max(axis=-1, keepdims=True))
        odds /= (odds * self._shares[:, :, None]).sum(axis=-1, keepdims=True)
        for number, logs in enumerate(read("index") if max(self._runs) > 1 else ()):
            run = np.arange(BUTTERFLIES) // self._runs[number]
            order = assignment(np.where(run[:, None] == run, logs, -np.inf))
            odds[:, number] = order.T @ odds[:, number]
        return self._by_residue(odds)

    def _by_residue(self, odds: Reals) -> Reals:
        transform, products = self._transform, centred(_RESIDUES)
        layers = [transform.layer(number) for number in range(LAYERS)]
        by_weight = np.ones((LAYERS + 1, N, len(_WEIGHTS)), np.float32)
        for number, (span, low, _) in enumerate(layers):
            for value, (after, up) in enumerate((a, u) for a in (0, 1) for u in (0, span)):
                by_weight[number + after, low + up] *= odds[value, number]
        evidence = np.empty((LAYERS + 1, N, Q), np.float32)
        for spread in np.unique(self._spreads).tolist():
            alike = self._spreads == spread
            evidence[alike] = by_weight[alike] @ _weights_of_residues(spread)
        for number, (span, low, twiddles) in enumerate(layers):
            of_product = odds[5, number][:, _weight(_fraction(products))]
            if transform.is_inverse:  # The product is the new high, and has been counted.
                evidence[number + 1, low + span] *= of_product
            else:
                of_product *= odds[4, number][:, _weight(products)]
                turned = _RESIDUES * twiddles[:, None] % Q
                evidence[number, low + span] *= np.take_along_axis(of_product, turned, axis=1)
        # Several templates read each sample, so their product would count it more than once.
        return np.sqrt(scaled(evidence))
