"""Chooses the input classes that apply to a target, and on which its firmware runs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from leaklab._inputs.classes import (
    FURTHER,
    MOST_CLASSES,
    STANDARD,
    FixedVersusRandom,
    InputClass,
    adds_nothing,
    named_classes,
)
from leaklab._inputs.population import RANDOM_CLASS, Mode, Population
from leaklab._simulation.bench import Bench
from leaklab._target.faults import described_faults
from leaklab.errors import LeaklabError

_SPECIAL = ("zeros", "ones", "equal")


def _try(bench: Bench, population: Population, mode: Mode) -> None:
    _, costs = bench.emulator.execute(population.batch(np.zeros(1, np.uint32), mode))
    if not bench.setup.target.manifest.may_return(returned := int(costs[0, 0])):
        raise LeaklabError(f"it returns {returned:#x}, which `returns` does not allow")


def usable_classes(
    bench: Bench,
    population: Population,
    count: int | None = None,
    names: Sequence[str] | None = None,
) -> tuple[FixedVersusRandom, list[str]]:
    """The classes in `names`, or the first `count`, or else all standard ones. Also returns notes.

    A special value that the firmware refuses, such as a zero scalar, is no input of its own.
    """
    if count is not None and not 1 <= count <= MOST_CLASSES:
        raise LeaklabError(f"--fixed-values must be from 1 to {MOST_CLASSES}")
    if names and count:
        raise LeaklabError("--classes names the classes, so it cannot go with --fixed-values")
    chosen: list[InputClass] = []
    notes = []
    for each in named_classes(names or [*STANDARD, *(FURTHER if count else ())]):
        if len(chosen) == count:
            break
        is_special = each.mode.secret in _SPECIAL or each.mode.with_random_secret != RANDOM_CLASS
        try:
            if adds_nothing(population, each, chosen):
                continue
            if is_special:
                with described_faults(bench.firmware):
                    _try(bench, population, each.mode)
        except LeaklabError as error:
            if not (is_special and chosen):
                raise
            notes.append(f"The input class {each.name} was left out, as it does not run: {error}.")
        else:
            chosen.append(each)
    if not chosen:
        raise LeaklabError("none of these --classes applies: the target has no such public input")
    return FixedVersusRandom(population, chosen), notes
