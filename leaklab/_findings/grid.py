"""Where in the program the samples of a window come from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Grid(NamedTuple):
    """Where each column's samples come from."""

    addresses: NDArray[np.uint32]
    call_path: NDArray[np.uint32]
    """An index into `call_paths`."""
    call_paths: list[list[int]]
