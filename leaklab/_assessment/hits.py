"""What a test found, reduced to the strongest place of each instruction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from leaklab._assessment.sums import Column, Pair, Reals
from leaklab._findings.excuses import NONE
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
    visits: Integers | None = None
    """How many confirmed positions each stands for, if no two entries share one."""

    @staticmethod
    def joined(pieces: Sequence[Exceedances]) -> Exceedances:
        return Exceedances._make(map(np.concatenate, zip(*pieces, strict=True)))


def _greatest(values: Reals, ties: Integers, starts: Integers, group: Integers) -> Integers:
    """The index of each group's greatest value; among equals, of that with the least in `ties`."""
    is_top = values == np.maximum.reduceat(values, starts)[group]
    ranks = np.where(is_top, ties.astype(np.int64) << 32 | np.arange(len(values)), 1 << 62)
    return np.asarray(np.minimum.reduceat(ranks, starts) & 0xFFFF_FFFF)


def by_site(found: Exceedances, grid: Grid, excuses: Integers) -> tuple[Integers, Exceedances]:
    """The strongest entry of each instruction, call path, channel and order, and its index.

    It is given the widest gap and the visits of them all. `excuses` has one for each entry.
    """
    if not len(found.t):
        return np.empty(0, np.int64), found
    kinds = (found.channels << 2 | found.orders) << 1 | (excuses != NONE)
    keys = grid.addresses[found.positions].astype(np.uint64) << 32
    keys |= (grid.call_path[found.positions].astype(np.int64) << 9 | kinds).astype(np.uint64)
    order = np.argsort(keys, kind="stable")
    is_start = np.append(True, np.diff(keys[order]) != 0)
    starts, group = np.flatnonzero(is_start), np.cumsum(is_start) - 1
    confirmed, positions = found.confirmed[order], found.positions[order]
    strength = np.where(found.confirmed, np.abs(found.t), -1 / (1 + found.evidence))
    gaps = found.gaps * (found.confirmed | (found.orders == 1))
    errors = found.errors[order].astype(np.float32).view(np.int32)
    best = order[_greatest(strength[order], positions, starts, group)]
    widest = order[_greatest(gaps[order], errors, starts, group)]
    if found.visits is None:
        seen = np.unique((group << 32 | positions)[confirmed])
        visits = np.bincount(seen >> 32, minlength=len(starts))
    else:
        visits = np.add.reduceat(found.visits[order], starts)
    kept = Exceedances._make([*(cast(Reals, each)[best] for each in found[:-1]), visits])
    return best, kept._replace(gaps=gaps[widest], errors=found.errors[widest])


def _on_few_paths(found: Exceedances, places: Integers, most: int) -> NDArray[np.bool_]:
    """Of a place that is confirmed: the `most` strongest entries, and the widest gap's."""
    order = np.lexsort((found.positions, -np.abs(found.t), ~found.confirmed, places))
    is_start = np.append(True, np.diff(places[order]) != 0)
    starts, group = np.flatnonzero(is_start), np.cumsum(is_start) - 1
    is_kept = (np.arange(len(order)) - starts[group] < most) | ~found.confirmed[order[starts]][
        group
    ]
    gaps = (found.gaps * found.confirmed)[order]
    is_kept[_greatest(gaps, np.zeros(len(order), np.int64), starts, group)] = True
    return np.asarray(is_kept[np.argsort(order)])


def strongest(
    found: Exceedances,
    grid: Grid,
    excuses: Integers,
    pair: Pair,
    test: Test,
    paths: int | None = None,
) -> Iterator[tuple[int, Hit]]:
    """Each hit, with the entry that it reports; on at most about so many `paths` an instruction."""
    if not len(found.t):
        return
    entries, found = by_site(found, grid, excuses)
    addresses, excuses = grid.addresses[found.positions], excuses[entries]
    effects = np.abs(found.t) * np.sqrt(found.reciprocals)
    own = (found.positions, addresses, found.channels, grid.call_path[found.positions], excuses)
    figures = (found.t, found.evidence, found.confirmed, effects, found.gaps, found.errors)
    rows: list[Any] = [entries, *own, found.orders, *figures, found.visits]
    if paths:
        kinds = (found.channels << 2 | found.orders) << 20 | excuses.astype(np.int64) - NONE
        is_kept = _on_few_paths(found, addresses | kinds << 32, paths)
        rows = [row[is_kept] for row in rows]
    for entry, position, address, channel, path, excuse, order, *rest in zip(
        *(row.tolist() for row in rows), strict=True
    ):
        column = Column(position, address, channel)
        yield entry, Hit._make((column, path, excuse, order, pair, *rest, test, ()))


def site_numbers(grid: Grid, positions: Integers, channels: Integers) -> NDArray[np.int64]:
    """Equal for the samples of one instruction, call path and channel."""
    paths = grid.call_path[positions].astype(np.int64)
    return np.asarray(grid.addresses[positions] | (paths << 6 | channels) << 32)


def doubtful(hits: list[Hit]) -> list[Hit]:
    """Unconfirmed hits that would add an instruction, a path or a component to the findings."""
    settled = {(hit.site, hit.column.channel) for hit in hits if hit.confirmed}
    return [hit for hit in hits if (hit.site, hit.column.channel) not in settled]
