"""What a labels function predicts for each guess at a byte of the secret."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.variables import Labels
from leaklab._inputs.population import Values
from leaklab._support.plugins import Function
from leaklab.errors import LeaklabError

GUESSES = 256
_MOST_SECRET_BYTES = 256
_PROBES = 64


class Hypotheses:
    """Each slot of the labels MUST depend on one byte of the secret. Probing finds which."""

    def __init__(self, function: Function, secret: str, size: int, public: Mapping[str, int]):
        if size > _MOST_SECRET_BYTES:
            raise LeaklabError(
                f"{secret} has {size:,} bytes, and at most {_MOST_SECRET_BYTES} can be attacked"
            )
        self._function, self.secret, self.size = function, secret, size
        random = np.random.default_rng(0)
        sizes = {**public, secret: size}
        buffers = {n: random.integers(0, 256, (_PROBES, s), np.uint8) for n, s in sizes.items()}
        labels = self.labels(buffers)
        changed = buffers[secret][:, None] ^ np.eye(size, dtype=np.uint8) * random.integers(
            1, 256, (_PROBES, 1, 1), np.uint8
        )
        others = (self.labels(buffers | {secret: key}) for key in changed.swapaxes(0, 1))
        depends = np.array([(other != labels).any(axis=0) for other in others])
        if (depends.sum(axis=0) != 1).any():
            raise LeaklabError(f"each column of the labels must depend on one byte of {secret}")
        #: For each slot.
        self.bytes: NDArray[np.intp] = depends.argmax(axis=0)
        self.classes = 1 << max(int(self.under_guesses(buffers).max()).bit_length(), 1)

    def labels(self, buffers: Values) -> Labels:
        count, labels = len(buffers[self.secret]), np.asarray(self._function(buffers))
        is_whole = labels.dtype.kind in "biu" and labels.ndim in (1, 2) and len(labels) == count
        if not is_whole or not labels.size or labels.min() < 0 or labels.max() > 255:
            raise LeaklabError(
                "the labels must be whole numbers from 0 to 255, one or a row for each trace"
            )
        return labels.astype(np.uint8).reshape(count, -1)

    def under_guesses(self, public: Values) -> Labels:
        """(traces, slots, guesses)"""
        shape = (len(next(iter(public.values()))), self.size)
        keys = (np.full(shape, guess, np.uint8) for guess in range(GUESSES))
        return np.stack([self.labels(public | {self.secret: key}) for key in keys], axis=2)
