"""What a fit finds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab._models.pulses import Reals, TimeBase


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where in a capture each instruction lies, in order of execution."""

    steps: NDArray[np.intp]
    """Its number in the window."""
    addresses: NDArray[np.uint32]
    cycles: NDArray[np.intp]
    """The cycle of the capture in which its pulses peak."""
    estimates: NDArray[np.intp]
    """The same by the cycle estimates alone, from the first instruction that shows."""
    shows: NDArray[np.bool_]
    """Whether its data shows in the capture. The others are placed between those that do."""
    samples: NDArray[np.intp]
    """The first sample of its cycle, counted from the start of the file's traces."""

    @property
    def cycle_error(self) -> float:
        """By what share the estimate is too long, from the first that shows to the last."""
        first, last = np.flatnonzero(self.shows)[[0, -1]]
        taken = self.cycles[last] - self.cycles[first]
        return float((self.estimates[last] - self.cycles[last]) / max(taken, 1))

    def to_json(self) -> dict[str, Any]:
        first, last = np.flatnonzero(self.shows)[[0, -1]]
        return {
            "first_instruction": int(self.steps[first]),
            "first_sample": int(self.samples[first]),
            "last_instruction": int(self.steps[last]),
            "last_sample": int(self.samples[last]),
            "cycles": int(self.cycles[last] - self.cycles[first]),
            "cycle_error": self.cycle_error,
        }


@dataclass(frozen=True, eq=False)
class InTime:
    """What only the fit to a capture in time has."""

    base: TimeBase
    alignment: Alignment
    measured: Reals
    """(cycles, samples of a cycle): one unseen trace, less the mean of the seen ones."""
    simulated: Reals
    """What the model makes of the same inputs."""


@dataclass(frozen=True)
class FitRecord:
    weights: dict[str, float]
    """Of the components that the traces show. In time, each is the height of a pulse."""
    errors: dict[str, float]
    """The standard error of each weight, if what is left over is independent noise."""
    noise: float
    """The standard deviation of all that the weights do not explain."""
    explained_variance: float
    """The share of the variance between unseen traces that the weights predict."""
    left_out: dict[str, str]
    """Each other component, with the reason."""
    traces: int
    unseen_traces: int
    origin: dict[str, Any] = field(repr=False)
    ceiling: float | None = None
    """Roughly the most that any model could explain, by the noise of cycles without data. None if
    the capture has too few of them, or the fit is not in time."""
    ceiling_error: float | None = None
    permuted_variance: float | None = None
    """A control for a fit in time: what it explains with each trace given another's inputs."""
    time: InTime | None = field(repr=False, default=None)

    def to_json(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name not in ("origin", "time")}
        if self.time:
            own["time"] = self.time.base.model_dump(mode="json")
            own["alignment"] = self.time.alignment.to_json()
        return {"format_version": 1, **own, **self.origin}
