"""What a labels function predicts for each guess at a part of the secret."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.subkeys import Stage, plan_stages
from leaklab._attacks.variables import Labels
from leaklab._inputs.population import Values
from leaklab._support.plugins import Function
from leaklab.errors import LeaklabError

_MOST_SECRET_BYTES = 256
_TRIALS = 256
#: How many rows the user's function is given in one call.
_ROWS = 1 << 14


class Hypotheses:
    """Flips each bit of the secret, to find which bits each slot of the labels depends on."""

    def __init__(self, function: Function, secret: str, size: int, public: Mapping[str, int]):
        if size > _MOST_SECRET_BYTES:
            raise LeaklabError(
                f"{secret} has {size:,} bytes, and at most {_MOST_SECRET_BYTES} can be attacked"
            )
        self._function, self.secret, self.size = function, secret, size
        random = np.random.default_rng(0)
        sizes = {**public, secret: size}
        buffers = {n: random.integers(0, 256, (_TRIALS, s), np.uint8) for n, s in sizes.items()}
        labels, key = self.labels(buffers), buffers.pop(secret)
        flips = np.packbits(np.eye(8 * size, dtype=np.uint8), axis=1, bitorder="little")
        others = (self.labels(buffers | {secret: key ^ flip}) for flip in flips)
        depends = np.array([(other != labels).any(axis=0) for other in others]).T
        self.slots, self.stages = len(depends), plan_stages(depends, secret)
        self.subkeys = [subkey for stage in self.stages for subkey in stage.subkeys]
        few = {name: rows[:16] for name, rows in buffers.items()}
        guessed = self.under_guesses(few, self.stages[0], np.zeros(size, np.uint8))
        self.classes = 1 << max(int(max(labels.max(), guessed.max())).bit_length(), 1)

    def describe(self) -> str:
        """Tells apart the models that were trained for other labels."""
        first = self.stages[0]
        if len(first.slots) == self.slots and all(s.name[:5] == "byte " for s in self.subkeys):
            return f"bytes {[first.subkeys[n].bits[0] // 8 for n in first.owners]} of {self.secret}"
        return f"{', '.join(subkey.name for subkey in self.subkeys)} of {self.secret}"

    def labels(self, buffers: Values) -> Labels:
        count, labels = len(buffers[self.secret]), np.asarray(self._function(buffers))
        is_whole = labels.dtype.kind in "biu" and labels.ndim in (1, 2) and len(labels) == count
        if not is_whole or not labels.size or labels.min() < 0 or labels.max() > 255:
            raise LeaklabError(
                "the labels must be whole numbers from 0 to 255, one or a row for each trace"
            )
        return labels.astype(np.uint8).reshape(count, -1)

    def under_guesses(self, public: Values, stage: Stage, known: NDArray[np.uint8]) -> Labels:
        """(traces, the stage's slots, guesses), where earlier stages have found `known`.

        If `public` holds the secret's name, that is what each trace's key differs by.
        """
        count, values = len(next(iter(public.values()))), np.arange(stage.guesses)
        secrets = known | np.bitwise_or.reduce([s.placed(values, self.size) for s in stage.subkeys])
        step = min(1 << max((_ROWS // count).bit_length() - 1, 0), stage.guesses)
        tiled = {name: np.tile(rows, (step, 1)) for name, rows in public.items()}
        predicted = np.empty((count, len(stage.slots), stage.guesses), np.uint8)
        for start in range(0, stage.guesses, step):
            keys = secrets[start : start + step].repeat(count, axis=0) ^ tiled.get(self.secret, 0)
            labels = self.labels(tiled | {self.secret: keys})[:, stage.slots]
            predicted[:, :, start : start + step] = labels.reshape(step, count, -1).transpose(
                1, 2, 0
            )
        return predicted
