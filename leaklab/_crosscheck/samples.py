"""Holds the lockstep engine's samples, in a batch of different inputs, against another engine's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._crosscheck.differences import first_difference, first_unequal, name_instruction
from leaklab._crosscheck.programs import Engines, Program
from leaklab._models.model import Model, load_model

#: Up to so many instructions, each component has its own stream of samples.
_LONGEST_APART = 50_000


class Samples:
    """The lockstep engine's for every lane of a program."""

    def __init__(
        self, engines: Engines, program: Program, instructions: int, models: Sequence[Model]
    ) -> None:
        self._engines, self._program = engines, program
        self._models = _merged(models, instructions <= _LONGEST_APART)
        with engines.open("lockstep", program) as emulator:
            self._ours = [emulator.record(program.lanes, native) for _, native in self._models]
            self._own_problem = _check_shortcuts(emulator, program)

    def problem(self, engine: str, lanes: int) -> str:
        """What differs in the first `lanes`, or else between a batch and its single traces."""
        with self._engines.open(engine, self._program) as emulator:
            found = next(self._differences(emulator, lanes), None)
        if not found:
            return self._own_problem
        lane, what, otherwise = found
        return f"{what}; {locate(self._engines, engine, self._program, lane) or otherwise}"

    def _differences(self, other: _native.Emulator, lanes: int) -> Iterator[tuple[int, str, str]]:
        """The lane, what differs, and what to say if the events do not."""
        for lane in range(lanes):
            for (name, native), ours in zip(self._models, self._ours, strict=True):
                (_, costs), (samples,), _, addresses = other.record(
                    self._program.lane(lane), native
                )
                if (index := first_unequal(ours[1][lane], samples)) is not None:
                    place = name_instruction(self._program.firmware, _at(addresses, index))
                    yield lane, f"the samples under {name} differ", f"the first comes from {place}"
                elif (ours[0][1][lane] != costs).any():
                    yield lane, "r0 or the cost differs", "the instructions agree"


def locate(engines: Engines, engine: str, program: Program, lane: int = 0) -> str | None:
    """The first instruction at which the two engines' events differ."""
    events = []
    for name in ("lockstep", engine):
        with engines.open(name, program) as emulator:
            events.append(emulator.events(program.lane(lane))[1][0])
    return first_difference(program.firmware, events[0], events[1], engine)


def _merged(models: Sequence[Model], apart: bool) -> list[tuple[str, _native.Model]]:
    """One run gives every weighted component. In a sum, unrelated weights keep errors apart."""
    counted = [model for model in models if model.weights]
    names = dict.fromkeys(component for model in counted for component in model.weights)
    weights = {name: 1.0 if apart else math.pi ** (place / 7) for place, name in enumerate(names)}
    title = " and ".join(model.name for model in counted)
    merged = [(title, Model(title, 0, weights).native(separate=apart))] if names else []
    return merged + [(model.name, model.native()) for model in models if not model.weights]


def _check_shortcuts(lockstep: _native.Emulator, program: Program) -> str:
    """A batch under `transition` takes shortcuts that a single trace does not."""
    model = load_model("transition", 0, None).native()
    for lane, batched in enumerate(lockstep.record(program.lanes, model)[1]):
        _, (alone,), _, addresses = lockstep.record(program.lane(lane), model)
        if (index := first_unequal(batched, alone)) is not None:
            place = name_instruction(program.firmware, _at(addresses, index))
            return f"the lockstep engine's batch differs from its single trace at {place}"
    return ""


def _at(addresses: NDArray[np.uint32], index: int) -> int:
    return int(addresses[min(index, len(addresses) - 1)])
