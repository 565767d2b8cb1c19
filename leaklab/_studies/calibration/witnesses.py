"""Decides whether a mutant leaks, with none of the gate's inputs, models, tracking or statistics.

Unlike the gate it is told the inputs that open a guard. It takes only the emulator's records.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from leaklab._simulation.bench import Bench

Bytes = NDArray[np.uint8]
Reals = NDArray[np.float32]
Rows = NDArray[np.uint32]

#: Traces for each secret in each of two samples. Most leaks show in the small ones.
SMALL, LARGE = 128, 2048
#: Chance passes this in both samples, with one sign, about twice in 10^11 tests.
_Z = 4.5


class _PathsDifferError(Exception):
    """The secret, or a share of it, decided which instructions ran."""


class Witness:
    """Runs one build with `command` and the low byte of `dice` held at `setting`."""

    def __init__(self, bench: Bench, setting: tuple[int, int], seed: int) -> None:
        self._bench, self._setting = bench, setting
        self._buffers, self._random = (
            bench.setup.target.manifest.buffers,
            np.random.default_rng(seed),
        )
        self._size = self._buffers["key"].size
        self._message = self._bytes(1, self._buffers["message"].size)

    def of_timing(self) -> str:
        """What differs between two runs that differ only in the secret; empty if nothing does."""
        equal, zeros = self._message[:, : self._size], np.zeros((1, self._size), np.uint8)
        one_byte = np.eye(self._size, dtype=np.uint8)
        keys = [zeros, ~zeros, equal, equal ^ one_byte, one_byte, self._bytes(32, self._size)]
        (_, costs), traces = self._run(np.vstack(keys), is_fresh=False)
        flash = self._bench.setup.target.manifest.memory.flash
        addresses = (accesses[:, 2] for _, _, accesses in traces)
        observed = {
            "cycles": costs[:, 2].tolist(),
            "path": [steps[:, 0].tobytes() for steps, _, _ in traces],
            "flash address": [
                a[a - np.uint32(flash.start) < flash.size].tobytes() for a in addresses
            ],
        }
        return next((name for name, seen in observed.items() if len(set(seen)) > 1), "")

    def of_power(self, traces: int) -> str:
        """Which moment of the weights of words and transitions depends on the secret, if any."""
        try:
            samples = [[self._weights(keys) for keys in self._secrets(traces)] for _ in range(2)]
        except _PathsDifferError:
            return "path"
        if len({group.shape for sample in samples for group in sample}) > 1:
            return "path"
        weights = np.array(samples)
        pooled = weights.reshape(-1, weights.shape[-1])
        varies = pooled.min(axis=0) < pooled.max(axis=0)
        centred = weights[..., varies] - pooled[:, varies].mean(axis=0, dtype=np.float32)
        for name, means, squares in self._moments(centred):
            variance = squares.mean(axis=(0, 1)) - means.mean(axis=(0, 1)) ** 2
            error = np.sqrt(np.maximum(variance, 1e-3) * 2 / traces)
            for one, other in itertools.combinations(range(means.shape[1]), 2):
                z = (means[:, one] - means[:, other]) / error
                if ((z > _Z).all(axis=0) | (z < -_Z).all(axis=0)).any():
                    return name
        return ""

    def _moments(self, centred: Reals) -> Iterator[tuple[str, Reals, Reals]]:
        """By sample and secret: the means of some figures, and the means of their squares."""
        squares, count = centred**2, centred.shape[2]
        yield "mean", centred.mean(axis=2), squares.mean(axis=2)
        yield "variance", squares.mean(axis=2), (squares**2).mean(axis=2)
        if self._buffers["key"].shares > 2:
            yield "pair", centred.mT @ centred / count, squares.mT @ squares / count

    def _secrets(self, count: int) -> list[Bytes]:
        zeros = np.zeros((count, self._size), np.uint8)
        equal = zeros | self._message[:, : self._size]
        return [zeros, ~zeros, equal, ~equal, self._bytes(count, self._size)]

    def _weights(self, keys: Bytes) -> Bytes:
        """A row for each trace, of every word that the model `transition` counts."""
        traces = self._run(keys, is_fresh=True)[1]
        if len({tuple(map(len, trace)) for trace in traces}) > 1:
            raise _PathsDifferError
        _, _, old, new = np.array([writes for _, writes, _ in traces]).transpose(2, 0, 1)
        accesses = np.array([accesses for _, _, accesses in traces])
        _, store, _, _, value, before, after = accesses.transpose(2, 0, 1)
        bus = after[:, 1:] ^ after[:, :-1]
        moved = np.hstack([new, old ^ new, value * store, before ^ after, bus])
        return np.asarray(np.bitwise_count(moved))

    def _run(
        self, keys: Bytes, *, is_fresh: bool
    ) -> tuple[tuple[Bytes, NDArray[np.uint64]], list[tuple[Rows, Rows, Rows]]]:
        count, (command, dice) = len(keys), self._setting
        masks = [self._bytes(count, self._size) for _ in range(1, self._buffers["key"].shares)]
        coins, dies = (
            self._bytes(count if is_fresh else 1, self._buffers[name].size)
            for name in ("coins", "dice")
        )
        dies[:, 0] = dice
        given = {
            "key": np.hstack([np.bitwise_xor.reduce([keys, *masks]), *masks]),
            "message": self._message,
            "coins": coins,
            "out": np.zeros((1, self._buffers["out"].size), np.uint8),
            "command": np.array([[command]], "<u4").view(np.uint8),
            "dice": dies,
        }
        rows = [
            np.broadcast_to(given[name], (count, given[name].shape[1])) for name in self._buffers
        ]
        return self._bench.emulator.events(
            (np.arange(count, dtype=np.uint32), np.ascontiguousarray(np.hstack(rows)))
        )

    def _bytes(self, count: int, size: int) -> Bytes:
        return self._random.integers(256, size=(count, size), dtype=np.uint8)
