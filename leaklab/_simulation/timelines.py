"""Each trace's instructions in order, with their cycles and the counts of some components."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._inputs.population import Batch
from leaklab._models.model import native_counts
from leaklab._models.pulses import Timeline

_ALL = range(1 << 40)


def timelines(
    emulator: _native.Emulator, batch: Batch, channels: Iterable[Iterable[str]], steps: range = _ALL
) -> tuple[tuple[NDArray[np.uint8], NDArray[np.uint64]], list[Timeline]]:
    """The outcomes, and these `steps` of the window. A channel's components are added up."""
    outcomes, traces = emulator.timelines(batch, native_counts(channels), steps.start, steps.stop)
    return outcomes, [Timeline(*steps.T, counts) for steps, counts in traces]  # type: ignore[call-arg]
