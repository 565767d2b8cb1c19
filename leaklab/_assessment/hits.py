"""What a test found, reduced to the strongest place of each instruction."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab._assessment.sums import Column, Pair, Reals
from leaklab._findings.finding import Test
from leaklab._findings.grid import Grid

Integers = NDArray[np.integer]


class Hit(NamedTuple):
    """One instruction's strongest exceedance on one call path, in one channel, order and class."""

    column: Column
    path: int
    """An index into the grid's call paths."""
    excuse: int
    order: int
    pair: Pair
    t: float
    evidence: float
    confirmed: bool
    effect: float
    """The gap in standard deviations."""
    gap: float = 0.0
    """The largest gap between means at any of its positions, in the model's units."""
    error: float = 0.0
    """The standard error of `gap`."""
    visits: int = 1
    """At how many positions it is confirmed."""
    test: Test = "moment"
    partners: tuple[Column, ...] = ()
    """The earlier samples of a tuple."""

    @property
    def partner(self) -> Column | None:
        return self.partners[0] if self.partners else None

    @property
    def site(self) -> tuple[int, int, int]:
        return self.column.address, self.path, self.excuse


class Exceedances(NamedTuple):
    """One entry for each test that passed the threshold."""

    positions: Integers
    channels: Integers
    orders: Integers
    t: Reals
    evidence: Reals
    confirmed: NDArray[np.bool_]
    gaps: Reals
    errors: Reals
    reciprocals: Reals
    """The sum over the two groups of one over their traces."""


def strongest(
    found: Exceedances, grid: Grid, excuses: Integers, pair: Pair, test: Test
) -> Iterator[tuple[int, Hit]]:
    """Each hit, with the entry that it reports. `excuses` has one for each entry."""
    if not len(found.t):
        return
    addresses, paths = grid.addresses[found.positions], grid.call_path[found.positions]
    keys = (found.orders, found.channels, excuses, paths, addresses)
    strength = np.where(found.confirmed, np.abs(found.t), found.evidence)
    by_strength = np.lexsort((-strength, ~found.confirmed, *keys))
    changes = np.any([np.diff(key[by_strength].astype(np.int64)) != 0 for key in keys], axis=0)
    starts = np.flatnonzero(np.append(True, changes))
    gaps = found.gaps * (found.confirmed | (found.orders == 1))
    best, widest = by_strength[starts], np.lexsort((-gaps, *keys))[starts]
    by_position = np.lexsort((~found.confirmed, found.positions, *keys))
    is_first = np.append(True, changes | (np.diff(found.positions[by_position]) != 0))
    visits = np.add.reduceat((found.confirmed[by_position] & is_first).astype(np.int64), starts)
    effects = np.abs(found.t) * np.sqrt(found.reciprocals)
    own = (found.positions, addresses, found.channels, paths, excuses, found.orders)
    figures = (found.t, found.evidence, found.confirmed, effects)
    rows = [
        best,
        *(each[best] for each in (*own, *figures)),
        gaps[widest],
        found.errors[widest],
        visits,
    ]
    for entry, position, address, channel, path, excuse, order, *rest in zip(
        *(row.tolist() for row in rows), strict=True
    ):
        yield (
            entry,
            Hit._make(
                (Column(position, address, channel), path, excuse, order, pair, *rest, test, ())
            ),
        )


def site_numbers(grid: Grid, positions: Integers, channels: Integers) -> NDArray[np.int64]:
    """Equal for the samples of one instruction, call path and channel."""
    paths = grid.call_path[positions].astype(np.int64)
    return np.asarray(grid.addresses[positions] | (paths << 6 | channels) << 32)


def doubtful(hits: list[Hit]) -> list[Hit]:
    """Unconfirmed hits that would add an instruction, a path or a component to the findings."""
    settled = {(hit.site, hit.column.channel) for hit in hits if hit.confirmed}
    return [hit for hit in hits if (hit.site, hit.column.channel) not in settled]
