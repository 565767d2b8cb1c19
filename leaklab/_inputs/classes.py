"""The groups of traces that an assessment compares, and the inputs of each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from leaklab._inputs.population import (
    RANDOM_CLASS,
    Batch,
    Mode,
    Numbers,
    Population,
    fixed_class,
    parts,
)
from leaklab._target.manifest import Manifest
from leaklab.errors import LeaklabError

#: Enough traces that a value which still has not changed never will.
_TRACES_TO_SEE_VARIATION = 256


class Classes(Protocol):
    population: Population
    groups: int
    pairs: list[tuple[int, int]]
    """The groups to compare."""

    def batches(self, numbers: Numbers) -> Iterator[tuple[int, Batch]]:
        """Each group's share of these traces."""

    def batch(self, numbers: Numbers, group: int) -> Batch:
        """Traces that are known to be of `group`."""


class FixedVersusRandom:
    """Odd traces are of the random class, group 0. Each fixed value takes all the even ones."""

    def __init__(self, population: Population, modes: list[Mode]) -> None:
        self.population, self._modes = population, [RANDOM_CLASS, *modes]
        self.groups = len(self._modes)
        self.pairs = [(group, 0) for group in range(1, self.groups)]

    def batches(self, numbers: Numbers) -> Iterator[tuple[int, Batch]]:
        for group in range(self.groups):
            if len(own := numbers[numbers % 2 == (group == 0)]):
                yield group, self.batch(own, group)

    def batch(self, numbers: Numbers, group: int) -> Batch:
        return self.population.batch(numbers, self._modes[group])


def is_masked(manifest: Manifest) -> bool:
    """Whether `--masks off` changes anything."""
    buffers = manifest.buffers.values()
    sources = [part for buffer in buffers for part in parts(buffer) if part.role == "random"]
    stubs = [stub for stub in manifest.stubs.values() if stub.action != "return"]
    devices = [manifest.memory.rng, *manifest.memory.accelerators]
    return has_shares(manifest) or any(s and s.masking for s in (*sources, *stubs, *devices))


def has_shares(manifest: Manifest) -> bool:
    return any(b.shares > 1 and b.role != "output" for b in manifest.buffers.values())


def check_variation(manifest: Manifest, population: Population, masks: bool) -> None:
    """Refuse inputs with which an assessment could only say `clean`, or only `leak`."""
    if not any(bits.any() for bits in population.secret_bits.values()):
        raise LeaklabError(
            'nothing differs between the classes; give a buffer role = "secret", or use --vary'
        )
    numbers = np.arange(1, 2 * _TRACES_TO_SEE_VARIATION, 2, dtype=np.uint32)
    values = population.values(numbers, RANDOM_CLASS)
    changes = {name: (rows != rows[0]).any(axis=0) for name, rows in values.items()}
    if not any(
        (changes[name] & (bits != 0)).any() for name, bits in population.secret_bits.items()
    ):
        raise LeaklabError(
            "the secret never varies in the random class; check its generator or file"
        )
    for name, buffer in manifest.buffers.items():
        for part in parts(buffer):
            is_live = part.role == "random" and (masks or not part.masking)
            if is_live and not changes[name][part.start : part.start + part.size].any():
                raise LeaklabError(
                    f"the random buffer {name!r} is the same in every trace; to switch masks off "
                    "on purpose, use --masks off"
                )


def fixed_versus_random(population: Population, fixed_values: int) -> FixedVersusRandom:
    count = 1 if population.is_pinned else fixed_values
    return FixedVersusRandom(population, [fixed_class(choice) for choice in range(count)])
