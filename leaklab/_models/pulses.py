"""Traces in time: each component's count starts a pulse in its instruction's cycle."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, FiniteFloat, model_validator

from leaklab._support.schema import Section

Reals = NDArray[np.float64]
_LONGEST_PULSE = 64
_Level = Annotated[FiniteFloat, Field(ge=-1e3, le=1e3)]


class Timeline(NamedTuple):
    """One trace's instructions in order."""

    addresses: NDArray[np.uint32]
    cycles: NDArray[np.uint32]
    """The estimate of how long each takes."""
    words: NDArray[np.uint32]
    """How many words each loads or stores."""
    counts: NDArray[np.uint16]
    """(instructions, components)."""

    def beats(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The instruction and the cycle of each beat, in which one word moves or one result comes.

        An instruction's beats share its counts evenly.
        """
        cycles = self.cycles.astype(np.intp)
        each = np.clip(self.words, 1, np.maximum(cycles, 1))
        instruction = np.repeat(np.arange(len(each)), each)
        starts, firsts = np.cumsum(cycles) - cycles, np.cumsum(each) - each
        return instruction, (starts - firsts)[instruction] + np.arange(len(instruction))


class TimeBase(Section):
    samples_per_cycle: Annotated[int, Field(ge=1, le=1000)] = 1
    lead: Annotated[int, Field(ge=0, lt=_LONGEST_PULSE)] = 0
    """By how many cycles the pulses begin before their instruction does."""
    noise: tuple[Annotated[_Level, Field(ge=0)], ...] | None = None
    """For each sample of a cycle, a factor on the model's noise."""
    pulses: dict[str, tuple[_Level, ...]] = Field(default_factory=dict)
    """Each component's samples for one bit at weight 1. The default is 1 for one cycle."""

    @model_validator(mode="after")
    def _fits_the_cycle(self) -> Self:
        if self.noise is not None and len(self.noise) != self.samples_per_cycle:
            raise ValueError("`noise` needs one factor for each sample of a cycle")
        for name, pulse in self.pulses.items():
            if not any(pulse) or len(pulse) > _LONGEST_PULSE * self.samples_per_cycle:
                raise ValueError(
                    f"the pulse of {name} must not be zero, or last over {_LONGEST_PULSE} cycles"
                )
        return self

    def shapes(self, weights: Mapping[str, float]) -> Reals:
        """The weighted pulses, as (components, cycles, samples of a cycle)."""
        width = self.samples_per_cycle
        box = (0.0,) * self.lead * width + (1.0,) * width
        pulses = [self.pulses.get(name, box) for name in weights]
        cycles = -(-max(map(len, (box, *pulses))) // width)
        shapes = np.zeros((len(pulses), cycles * width))
        for shape, pulse, weight in zip(shapes, pulses, weights.values(), strict=True):
            shape[: len(pulse)] = np.multiply(pulse, weight)
        return shapes.reshape(len(pulses), cycles, width)

    def noise_factors(self, samples: int) -> Reals | float:
        return np.resize(self.noise, samples) if self.noise else 1.0

    def samples(self, timeline: Timeline, shapes: Reals) -> Reals:
        """A trace without noise, from its first pulse's start to its last one's end."""
        instruction, cycle = timeline.beats()
        if not len(cycle):
            return np.empty(0)
        shared = (timeline.counts / np.bincount(instruction)[:, np.newaxis])[instruction]
        length = int(timeline.cycles.sum())
        by_cycle = np.column_stack([np.bincount(cycle, counts, length) for counts in shared.T])
        trace = np.zeros((len(by_cycle) + shapes.shape[1] - 1, self.samples_per_cycle))
        for lag in range(shapes.shape[1]):
            # Unlike a matrix product, this adds in the same order on every machine.
            trace[lag : lag + len(by_cycle)] += np.einsum("ck,ks->cs", by_cycle, shapes[:, lag])
        return trace.ravel()

    def addresses(self, timeline: Timeline, samples: int) -> NDArray[np.uint32]:
        """The instruction that is running at each sample."""
        running = np.repeat(timeline.addresses, timeline.cycles)
        cycle = np.arange(samples) // self.samples_per_cycle - self.lead
        return running[np.clip(cycle, 0, len(running) - 1)]
