"""Inputs as they were measured: two random bits fill each word, and the fixed class has a = 0."""

import numpy as np
from numpy.typing import NDArray

from leaklab import Draw


def two_bits(draw: Draw) -> dict[str, NDArray[np.uint8]]:
    a = draw.secret("a", 1) * (not draw.fixed)
    a2, b1, b2, mask = np.split(draw.random("shares", 4), 4, axis=1)
    words = np.hstack([a ^ a2, a2, b1, b2, mask]) % 4 * np.uint8(0x55)
    filled = np.repeat(words, 4, axis=1)
    return {"shares": filled[:, :16], "mask": filled[:, 16:]}
