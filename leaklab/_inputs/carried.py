"""Firmware that carries state from call to call runs as many short chains, side by side."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import NDArray

from leaklab._inputs.sharing import Bytes
from leaklab._support.files import MIB

#: A trace follows the one whose number is this much lower, which is of the same class.
WIDTH = 256
_REMEMBERED_BYTES = 64 * MIB


def longest(length: int, traces: int) -> int:
    """The most traces that one chain has among the first so many."""
    return min(length, -(-traces // WIDTH))


def next_start(length: int, traces: int) -> int:
    """The first number from `traces` on whose chain began no earlier."""
    return traces + -traces % (WIDTH * length) if length > 1 else traces


class Chains:
    """Remembers what recent calls left, so that each step of a chain is run once."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._left: dict[tuple[Hashable, int], Bytes] = {}

    def inherit(
        self,
        state: Bytes,
        numbers: NDArray[np.uint32],
        kind: Hashable,
        run: Callable[[NDArray[np.uint32]], Bytes],
    ) -> Bytes:
        """`state`, but past a chain's start with what the call before left, as `run` gives it."""
        follows = numbers // WIDTH % self._length > 0
        earlier = (numbers[follows] - WIDTH).tolist()
        rows = {
            number: self._left[kind, number] for number in earlier if (kind, number) in self._left
        }
        if missing := [number for number in earlier if number not in rows]:
            rows |= zip(missing, run(np.array(missing, np.uint32)), strict=True)
            if len(self._left) * (state.shape[1] + 256) > _REMEMBERED_BYTES:
                self._left.clear()
            self._left |= {(kind, number): rows[number] for number in missing}
        inherited = state.copy()
        for place, number in zip(np.flatnonzero(follows), earlier, strict=True):
            inherited[place] = rows[number]
        return inherited
