"""The groups of traces that an assessment compares, and the inputs of each."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from leaklab._inputs.population import (
    RANDOM_CLASS,
    Batch,
    Mode,
    Numbers,
    Pattern,
    Population,
    parts,
)
from leaklab._support.files import suggest
from leaklab._target.manifest import Manifest
from leaklab.errors import LeaklabError

#: Enough traces that a value which still has not changed never will.
_TRACES_TO_SEE_VARIATION = 256


class Classes(Protocol):
    population: Population
    groups: int
    pairs: list[tuple[int, int]]
    """The groups to compare."""
    names: dict[tuple[int, int], str]
    """Of each pair."""

    def batches(
        self, numbers: Numbers, groups: Collection[int] | None = None
    ) -> Iterator[tuple[int, Batch]]:
        """The share of these traces that each of `groups` has, by default all."""

    def batch(self, numbers: Numbers, group: int) -> Batch:
        """Traces that are known to be of `group`."""


class InputClass(NamedTuple):
    """A fixed secret, to be compared with random ones under the same public inputs."""

    name: str
    mode: Mode


def _fixed(
    secret: Pattern, choice: int = 0, public: Pattern = "drawn", fresh: bool = False
) -> Mode:
    return Mode(False, fresh, secret, choice, public)


#: A value of average weight hides at first order, and a special value can defeat a mask.
STANDARD = {
    "average": _fixed("drawn"),
    "sparse": _fixed("sparse", 1),
    "dense": _fixed("dense", 2),
    "zeros": _fixed("zeros", 3),
    "ones": _fixed("ones", 4),
    "equal": _fixed("equal", 0),
    "equal-2": _fixed("equal", 1),
    "equal-3": _fixed("equal", 2),
    "zero-public": _fixed("sparse", 65, public="zeros"),
    "ones-public": _fixed("dense", 66, public="ones"),
    "fresh-public": _fixed("sparse", 67, fresh=True),
}
MOST_CLASSES = 64
FURTHER = {f"drawn-{n}": _fixed("drawn", n - 1) for n in range(4, MOST_CLASSES + 1)}


def named_classes(names: Iterable[str]) -> list[InputClass]:
    known, wanted = STANDARD | FURTHER, dict.fromkeys(name.strip().lower() for name in names)
    for name in wanted.keys() - known.keys():
        raise LeaklabError(
            f"there is no input class {name!r}; choose from {', '.join(STANDARD)}, and drawn-4 to "
            f"drawn-{MOST_CLASSES}{suggest(name, known)}"
        )
    return [InputClass(name, known[name]) for name in wanted]


def adds_nothing(
    population: Population, candidate: InputClass, others: Sequence[InputClass]
) -> bool:
    """Whether it has what one of the others has, as when an input is pinned or absent."""

    def inputs(mode: Mode) -> bytes:
        values = population.values(np.arange(2, dtype=np.uint32), mode)
        return b"".join(rows.tobytes() for rows in values.values())

    mode = candidate.mode
    if mode.with_random_secret != RANDOM_CLASS:
        return inputs(mode.with_random_secret) == inputs(RANDOM_CLASS)
    if mode.secret == "equal" and inputs(mode) == inputs(replace(mode, secret="drawn")):
        return True
    return bool(others) and (
        population.is_pinned
        or (
            mode.secret in ("zeros", "ones")
            and inputs(mode) in map(inputs, (each.mode for each in others))
        )
    )


class FixedVersusRandom:
    """Odd traces have random secrets, and each class takes all the even ones.

    Classes with the same public inputs share their random group, which comes before them.
    """

    def __init__(self, population: Population, classes: Sequence[InputClass]) -> None:
        self.population, self.classes = population, list(classes)
        self.modes: list[Mode] = []
        self.pairs: list[tuple[int, int]] = []
        for each in classes:
            if (random := each.mode.with_random_secret) not in self.modes:
                self.modes.append(random)
            self.pairs.append((len(self.modes), self.modes.index(random)))
            self.modes.append(each.mode)
        self.groups, self._random = len(self.modes), {random for _, random in self.pairs}
        self.names = {pair: each.name for pair, each in zip(self.pairs, classes, strict=True)}

    def batches(
        self, numbers: Numbers, groups: Collection[int] | None = None
    ) -> Iterator[tuple[int, Batch]]:
        for group in range(self.groups) if groups is None else groups:
            if len(own := numbers[numbers % 2 == (group in self._random)]):
                yield group, self.batch(own, group)

    def batch(self, numbers: Numbers, group: int) -> Batch:
        return self.population.batch(numbers, self.modes[group])


def is_masked(manifest: Manifest) -> bool:
    """Whether `--masks off` changes anything."""
    buffers = manifest.buffers.values()
    sources = [part for buffer in buffers for part in parts(buffer) if part.role == "random"]
    stubs = [stub for stub in manifest.stubs.values() if stub.action != "return"]
    drawn = [each for each in (*stubs, manifest.memory.rng) if each and not each.buffer]
    return has_shares(manifest) or any(
        s.masking for s in (*sources, *drawn, *manifest.memory.accelerators)
    )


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


def claimed_order(manifest: Manifest, vary: str | None = None) -> int:
    """n shares claim order n - 1. Where secrets differ in their shares, the weakest decides."""
    counts = [
        buffer.shares
        for name, buffer in manifest.buffers.items()
        if (name == vary if vary else any(part.role == "secret" for part in parts(buffer)))
    ]
    return manifest.order or min((count - 1 for count in counts if count > 1), default=1)
