"""The two ML-KEM devices of an attack, and what the attacker knows about its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from leaklab._attacks.request import Request
from leaklab._inputs.population import FIXED_CLASS, FRESH, Numbers, Values
from leaklab._simulation.bench import open_bench
from leaklab._simulation.device import FIRST_ATTACKED, Device, Samples, open_device, with_globals
from leaklab._simulation.event_records import events_of
from leaklab._simulation.setup import Setup
from leaklab._simulation.source import PROBES
from leaklab.errors import LeaklabError
from leaklab.schemes import _kpke
from leaklab.schemes._kpke import (
    PARAMETER_SETS,
    POLY_BYTES,
    SEED_BYTES,
    Bytes,
    Coefficients,
    N,
    Parameters,
    Q,
)
from leaklab.schemes.mlkem_attacks import algebra
from leaklab.schemes.mlkem_attacks.finishing import Relation, true_secret
from leaklab.schemes.mlkem_attacks.names import renamed, with_standard_names

FUNCTIONS = {"decoder": "poly_tomsg", "encoder": "poly_frommsg"}
#: The global in which masked builds keep the message's two shares.
_SHARES = "message"
_POLYNOMIAL = "polynomial"
#: Where each window's shares of a polynomial lie as it begins, given the bytes of them all.
_PROBES = {"poly_tomsg": "[r1]:{}@poly_tomsg", "poly_invntt": f"[r0]:{2 * N}@poly_invntt"}


def _share_count(setup: Setup) -> int:
    manifest = setup.target.manifest
    return int(manifest.defines.get("SHARES", 2)) if "masks" in manifest.buffers else 1


def by_coefficients(request: Request) -> bool:
    """Where the message's bits are never handled alone, the coefficients tell most."""
    defines, method = request.setup.target.manifest.defines, request.settings.get("method")
    is_possible = _share_count(request.setup) > 1 and "MLKEM_SHUFFLE" not in defines
    is_possible &= request.settings.get("point") != "encoder"
    if method == "coefficients" and not is_possible:
        raise LeaklabError("--method coefficients is for a decoder that is masked and not shuffled")
    is_neural = "neural" in (request.name, request.settings.get("classifier"))
    is_best = is_possible and bool(int(defines.get("MLKEM_WORD_COPY", 0))) and not is_neural
    return method == "coefficients" or (not method and is_best)


def parameters_of(sizes: Mapping[str, int]) -> Parameters | None:
    for each in PARAMETER_SETS:
        ek = each.k * POLY_BYTES + SEED_BYTES
        wanted = {"dk": 2 * ek + SEED_BYTES, "ek": ek, "c": each.ciphertext_bytes}
        if sum(renamed(sizes).get(name) == size for name, size in wanted.items()) >= 2:
            return each
    return None


class Lab:
    def __init__(self, own: Device, victim: Device) -> None:
        self.own, self.victim = own, victim
        self.manifest = victim.setup.target.manifest
        self.sizes = {name: buffer.size for name, buffer in self.manifest.buffers.items()}
        parameters = parameters_of(self.sizes)
        assert parameters
        self.parameters = parameters
        self.is_masked = "masks" in self.sizes
        self.share_count = _share_count(victim.setup)
        self.reads_coefficients = bool(own.setup.probes)
        """Whether the attacker's own device shows the polynomial that the window is given."""
        self.is_shuffled = "MLKEM_SHUFFLE" in self.manifest.defines
        self._next = FIRST_ATTACKED

    def fresh_numbers(self, count: int) -> range:
        """Numbers that no trace has had, so that masks, order and noise are new."""
        self._next += count
        if self._next > 1 << 32:
            raise LeaklabError("an attack takes at most 2^31 traces; ask for fewer keys or traces")
        return range(self._next - count, self._next)

    def own_keys(self, numbers: Numbers) -> Bytes:
        """A key for each number. They share a matrix, so that all run the same instructions."""
        rho = self.own.random_bytes("own rho", np.zeros_like(numbers), SEED_BYTES)
        others = self.own.random_bytes("own key", numbers, 2 * SEED_BYTES)
        return algebra.decapsulation_keys(np.hstack([rho, others]), self.parameters)

    def own_secrets(self, numbers: Numbers) -> Bytes:
        """A fresh s for each number, beside one ek. Chosen ciphertexts need no matching pair."""
        k, eta = self.parameters.k, self.parameters.eta1
        s = _kpke.binomial(self.own.random_bytes("own s", numbers, 64 * k * eta), eta)
        dk = self.own_keys(np.zeros(1, np.uint32)).repeat(len(numbers), axis=0)
        dk[:, : k * POLY_BYTES] = _kpke.pack(_kpke.ntt_of_noise(s), 12)
        return dk

    def oracle(self, dk: Bytes) -> Callable[[Bytes], Iterator[Samples]]:
        """The attacked device with its key sealed inside: ciphertexts in, traces out."""
        if self.given("c") is not None:
            raise LeaklabError("this attack chooses its ciphertexts, so --input cannot set c")

        def ask(c: Bytes) -> Iterator[Samples]:
            numbers = self.fresh_numbers(len(c))

            def inputs(chunk: Numbers) -> Values:
                return {"dk": dk.repeat(len(chunk), axis=0), "c": c[chunk - numbers.start]}

            return (block.samples for block in self.victim.record(numbers, inputs))

        return ask

    def given(self, name: str) -> Bytes | None:
        """One row, if the user set this buffer of the attacked device."""
        if name not in self.victim.setup.inputs:
            return None
        return self.victim.population.values(np.zeros(1, np.uint32), FIXED_CLASS)[name]

    def victim_keys(self, count: int) -> list[Bytes]:
        if (given := self.given("dk")) is not None:
            if count > 1:
                raise LeaklabError("--input sets one key, so --keys must be 1")
            if (
                _kpke.hash_h(algebra.public_key(given, self.parameters)) != given[:, -64:-32]
            ).any():
                raise LeaklabError("the input 'dk' is no ML-KEM key: its hash of ek is wrong")
            return [given]
        seeds = self.victim.random_bytes("key", np.arange(count, dtype=np.uint32), 3 * SEED_BYTES)
        return list(algebra.decapsulation_keys(seeds, self.parameters)[:, None])

    def key_pairs(self, count: int) -> list[Bytes]:
        """As `victim_keys`, for attacks that check their answer against the public key."""
        keys = self.victim_keys(count)
        relation = Relation.of_public_key(
            algebra.public_key(keys[0], self.parameters), self.parameters
        )
        if not relation.holds(true_secret(keys[0], self.parameters)[0]):
            raise LeaklabError(
                "the input 'dk' is no key pair: its ek does not belong to its s; "
                "take one from the operation keygen"
            )
        return keys

    def shares(self, buffers: Values) -> list[Bytes]:
        """The message's bits on the attacker's own device, in as many shares as it has."""
        if self.is_masked:
            return np.hsplit(algebra.bits_of(buffers[f"global {_SHARES}"]), self.share_count)
        return [algebra.decrypt(buffers["dk"], buffers["c"], self.parameters)]

    def probed_shares(self, buffers: Values) -> Coefficients:
        """(traces, shares, N), mod q: the polynomial that the window is given."""
        rows = np.ascontiguousarray(buffers[PROBES + _POLYNOMIAL]).view("<i2")
        return np.asarray(rows.reshape(len(rows), -1, N)[:, : self.share_count] % Q, np.int32)

    def visiting_order(self, buffers: Values, function: str) -> Bytes:
        """The coefficient that a shuffled `function` handles at each step."""
        draws = buffers["order"][:, self.first_draw(function) :]
        return permutations(
            draws, N, biased="biased" in str(self.manifest.defines["MLKEM_SHUFFLE"])
        )

    @functools.cache  # noqa: B019 - a lab lasts for one attack
    def first_draw(self, window: str) -> int:
        """Where in the buffer `order` this window starts to read, seen once in a debugger."""
        setup = replace(self.own.setup, engine="lockstep", window=window, threads=1)
        first = np.zeros(1, np.uint32)
        with open_bench(setup) as bench:
            _, traces = bench.emulator.events(self.own.population.batch(first, FRESH))
        addresses = events_of(first, traces).accesses["address"].astype(np.int64)
        offsets = addresses - setup.target.layout.buffers["order"]
        inside = offsets[(offsets >= 0) & (offsets < self.sizes["order"])]
        if not len(inside):
            raise LeaklabError(f"{window} draws nothing from the buffer `order` in this operation")
        return int(inside.min()) // 4 * 4


def permutations(draws: Bytes, count: int, *, biased: bool = False) -> Bytes:
    """What the firmware's shuffles make of each row of random bytes."""
    if biased:
        partners = draws[:, count - 1 : 0 : -1] & count - 1
    else:
        words = np.ascontiguousarray(draws[:, : 4 * (count - 1)]).view("<u4")
        partners = words * np.arange(count, 1, -1, dtype=np.int64) >> 32
    order, rows = np.tile(np.arange(count, dtype=np.uint8), (len(draws), 1)), np.arange(len(draws))
    for i, k in zip(range(count - 1, 0, -1), partners.T, strict=True):
        order[rows, i], order[rows, k] = order[rows, k], order[rows, i]
    return order


@contextmanager
def open_lab(setup: Setup, window: str, *, probed: bool = False) -> Iterator[Lab]:
    """`window` applies unless the user chose one. If `probed`, shares of polynomials are read."""
    setup = with_standard_names(setup)
    if setup.window == setup.target.manifest.window:
        setup = replace(setup, window=window)
    own = replace(setup, inputs={})
    if "masks" in setup.target.manifest.buffers:
        own = with_globals(own, {_SHARES: _share_count(setup) * SEED_BYTES})
    if probed:
        own = replace(
            own, probes={_POLYNOMIAL: _PROBES[window].format(2 * N * _share_count(setup))}
        )
    with open_device(own) as profiled, open_device(setup) as attacked:
        yield Lab(profiled, attacked)
