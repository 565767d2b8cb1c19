"""Finds the first instruction at which another engine parts from the lockstep engine."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from leaklab._target.firmware import Firmware

Rows: TypeAlias = NDArray[np.uint32]
#: One trace's steps, register writes and memory accesses; see `leaklab.Events`.
Events: TypeAlias = tuple[Rows, Rows, Rows]


def first_unequal(ours: NDArray[np.generic], theirs: NDArray[np.generic]) -> int | None:
    """The first row that differs, or that one of them lacks."""
    shared = min(len(ours), len(theirs))
    unequal = np.nonzero(ours[:shared] != theirs[:shared])[0]
    if len(unequal):
        return int(unequal[0])
    return None if len(ours) == len(theirs) else shared


def name_instruction(firmware: Firmware, address: int) -> str:
    return f"`{firmware.disassemble(address)}` at {firmware.describe(address)}"


def first_difference(firmware: Firmware, ours: Events, theirs: Events, engine: str) -> str | None:
    """Names the instruction, and says what it did on each side."""
    # A wrong turn is the doing of the instruction before it.
    turn = first_unequal(ours[0][:, 0], theirs[0][:, 0])
    suspects = [] if turn is None else [max(turn - 1, 0)]
    if (condition := first_unequal(ours[0][:, 2], theirs[0][:, 2])) is not None:
        suspects.append(condition)
    for left, right in zip(ours[1:], theirs[1:], strict=True):
        if (row := first_unequal(left, right)) is not None:
            suspects.append(min(int(rows[row, 0]) for rows in (left, right) if row < len(rows)))
    if not suspects:
        return None
    step = min(suspects)
    place = name_instruction(firmware, int(max(theirs[0], ours[0], key=len)[step, 0]))
    return (
        f"the first instruction that differs is number {step + 1:,}, {place}: on lockstep it "
        f"{_effects(ours, step)}; on {engine} it {_effects(theirs, step)}"
    )


def _effects(events: Events, step: int) -> str:
    steps, writes, accesses = events
    if step >= len(steps):
        return "is not reached"
    done = [] if steps[step, 2] else ["fails its condition"]
    for _, store, address, _, value, *_ in accesses[accesses[:, 0] == step].tolist():
        done.append(f"{'stores' if store else 'loads'} {value:#x} at {address:#010x}")
    for _, register, _, new in writes[writes[:, 0] == step].tolist():
        name = f"r{register}" if register < 16 else f"s{register - 16}"
        done.append(f"sets {name} to {new:#x}")
    done.append(f"goes to {steps[step + 1, 0]:#010x}" if step + 1 < len(steps) else "returns")
    return ", ".join(done)
