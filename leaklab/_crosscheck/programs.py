"""One run of a target, or of one function inside it, in a form that any engine can be given."""

from __future__ import annotations

import json
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from leaklab import _native
from leaklab._inputs.population import Batch
from leaklab._simulation import engines
from leaklab._target.faults import described_faults
from leaklab._target.firmware import Firmware

#: Fewer would run on the lockstep engine's scalar path, which assessments hardly use.
LANES = 8
_SHORTEST_WINDOW = 100


class Call(NamedTuple):
    """A function's first call in a run, with the state on entry."""

    address: int
    args: list[int]
    sp: int
    instructions: int
    ram: list[bytes]


@dataclass(frozen=True)
class Program:
    firmware: Firmware
    spec: dict[str, Any]
    images: list[bytes]
    lanes: Batch
    """`LANES` traces, each with inputs and randomness of its own."""

    @property
    def batch(self) -> Batch:
        return self.lane(0)

    def lane(self, index: int) -> Batch:
        return self.lanes[0][index : index + 1], self.lanes[1][index : index + 1]

    def replaying(self, call: Call) -> Program:
        """That call alone, with the arguments and the RAM that it had in the first lane."""
        ram, bottom = iter(call.ram), self.spec["stack"]["start"]
        regions = zip(self.spec["regions"], self.images, strict=True)
        spec = self.spec | {
            "calls": [{"address": call.address, "args": call.args}],
            "stack": {"start": bottom, "size": call.sp - bottom},
            "inputs": [],
            "outputs": [],
        }
        images = [next(ram) if region["writable"] else image for region, image in regions]
        return replace(self, spec=spec, images=images, lanes=(self.lanes[0], self.lanes[1][:, :0]))

    def replayable(self, calls: Sequence[Call], longest: int, seed: str) -> list[Call]:
        """The calls that could serve as a window, in an order that `seed` decides."""
        stack = self.spec["stack"]
        places = range(stack["start"] + 256, stack["start"] + stack["size"] + 1)
        fitting = [call for call in calls if call.sp % 8 == 0 and call.sp in places]
        fitting = [call for call in fitting if 0 < call.instructions <= longest]
        random.Random(seed).shuffle(fitting)
        return sorted(fitting, key=lambda call: call.instructions < _SHORTEST_WINDOW)


class Engines:
    """Starts engines on programs, and keeps Renode running in between until it is closed."""

    def __init__(self, names: Sequence[str]) -> None:
        self._kinds = {name: json.dumps(engines.describe(name)) for name in names}
        self._spares = _native.Spares()

    def close(self) -> None:
        self._spares.close()

    def images_for(self, engine: str, program: Program) -> list[bytes]:
        return program.images

    @contextmanager
    def open(
        self, engine: str, program: Program, *, alone: bool = False
    ) -> Iterator[_native.Emulator]:
        """With `alone` it may run unobserved, at full speed, and then gives outputs only."""
        spec, images = json.dumps(program.spec), self.images_for(engine, program)
        emulator = _native.Emulator(spec, images, self._kinds[engine], 1, alone, self._spares)
        try:
            with described_faults(program.firmware):
                yield emulator
        finally:
            emulator.close()
