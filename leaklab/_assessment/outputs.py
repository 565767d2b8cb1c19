"""Tells findings that show an output of the call, and nothing more, from those of the secret."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import Column, PositionSums, Reals
from leaklab._simulation.bench import BATCH, Bench, open_bench

#: For each group, and again for group 0: several times the terms that may explain a sample.
_TRACES, _MORE_TRACES = 32, 480
_MOST_BYTES, _MOST_COLUMNS = 4096, 20_000
_EXACT = 1e-6


def outputs_shown(
    campaign: SimulatedCampaign, suspects: Mapping[int, Sequence[int]]
) -> dict[int, str]:
    """By address, the output of which every sample in its suspect channels is an exact function."""
    setup = campaign.bench.setup
    buffers = setup.target.manifest.buffers
    names = [n for n, b in buffers.items() if b.role == "output" and b.shares == 1]
    names = [name for name in names if buffers[name].size <= _MOST_BYTES]
    is_exact = isinstance(campaign.sums, PositionSums) and not setup.model.noise
    if not (names and suspects and is_exact):
        return {}
    # Every engine gives the same samples, and only this one gives so many quickly.
    with open_bench(replace(setup.quiet(), engine="lockstep"), outputs=True) as bench:
        return _shown(_Explainer(campaign, bench, names), campaign.sums.grid.addresses, suspects)


def _shown(
    explainer: _Explainer, addresses: NDArray[np.uint32], leaking: Mapping[int, Sequence[int]]
) -> dict[int, str]:
    def columns(address: int, positions: Iterable[int]) -> list[Column]:
        return [Column(at, address, channel) for at in positions for channel in leaking[address]]

    # Most fail at their first visit already, and a loop can have very many.
    found = (each.tolist() for each in np.unique(addresses, return_index=True, return_counts=True))
    visits = {a: (at, count) for a, at, count in zip(*found, strict=True) if a in leaking}
    first = {a: columns(a, [visits[a][0]]) for a in sorted(visits, key=visits.__getitem__)}
    left = [
        address
        for address, possible in explainer.outputs_of(first, is_final=False).items()
        if possible
    ]
    totals = itertools.accumulate(visits[a][1] * len(leaking[a]) for a in left)
    left = [a for a, total in zip(left, totals, strict=True) if total <= _MOST_COLUMNS]
    whole = defaultdict[int, list[Column]](list)
    for position in np.flatnonzero(np.isin(addresses, left)).tolist():
        address = int(addresses[position])
        whole[address] += columns(address, [position])
    shown = explainer.outputs_of(whole, is_final=True)
    return {address: possible[0] for address, possible in shown.items() if possible}


def _terms(output: NDArray[np.uint8]) -> Iterator[Reals]:
    """For each two words, what a model can count of them: each bit, and the distances between
    their bytes, halves and words."""
    words = np.pad(output, ((0, 0), (4, -output.shape[1] % 4)))
    for start in range(0, words.shape[1] - 4, 4):
        both = np.ascontiguousarray(words[:, start : start + 8])
        units = (both.view(kind).T for kind in ("u1", "<u2", "<u4"))
        distances = [
            np.bitwise_count(a ^ b) for u in units for a, b in itertools.combinations(u, 2)
        ]
        terms = np.column_stack([np.unpackbits(both, axis=1), *distances, np.ones(len(both))])
        yield terms.astype(np.float64)


class _Explainer:
    def __init__(self, campaign: SimulatedCampaign, bench: Bench, names: Sequence[str]) -> None:
        self._campaign, self._bench, self._names = campaign, bench, names
        few, more = (np.arange(2 * count, dtype=np.uint32) for count in (_TRACES, _MORE_TRACES))
        batches = [batch for group, batch in campaign.classes.batches(few) if group]
        batches += [batch for _, batch in campaign.classes.batches(more, [0])]
        self._numbers, self._rows = map(np.concatenate, zip(*batches, strict=True))

    def outputs_of(
        self, columns: dict[int, list[Column]], *, is_final: bool
    ) -> dict[int, list[str]]:
        """By address, the outputs that explain all of its columns.

        Until it `is_final`, one batch of traces serves to rule most out.
        """
        flat, campaign = [column for own in columns.values() for column in own], self._campaign
        if not flat:
            return {}
        some = slice(None) if is_final else slice(-BATCH, None)
        batch = self._numbers[some], self._rows[some]
        after, samples = campaign.positions.gather_on(
            self._bench.emulator, batch, flat, campaign.rare
        )
        outputs = campaign.classes.population.unpack(after)
        limit = _EXACT * (1 + np.abs(samples).max(axis=0))
        explained = {
            name: _is_explained(_probes(outputs[name]), samples, limit) for name in self._names
        }
        varies = np.ptp(samples, axis=0) > 0
        ends = list(itertools.accumulate(map(len, columns.values()), initial=0))
        return {
            address: [name for name, holds in explained.items() if holds[start:end].all()]
            for address, (start, end) in zip(columns, itertools.pairwise(ends), strict=True)
            if varies[start:end].any() or not is_final
        }


def _is_explained(probes: Reals, samples: Reals, limit: Reals) -> NDArray[np.bool_]:
    parts = (probes.reshape(-1, len(samples)) @ samples).reshape(*probes.shape[:2], -1)
    return np.asarray((np.abs(parts).max(axis=1) < limit).any(axis=0))


def _probes(output: NDArray[np.uint8]) -> Reals:
    """For each two words, a few directions in which no weighted sum of their terms has a part."""
    drawn = np.random.default_rng(0).standard_normal((len(output), 3))
    rests = [drawn - terms @ np.linalg.lstsq(terms, drawn)[0] for terms in _terms(output)]
    return np.transpose(rests, (0, 2, 1))
