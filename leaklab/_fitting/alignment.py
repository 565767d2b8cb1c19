"""Finds the cycle of each beat in a capture, by dynamic programming over the stalls between them.

Scores are in units of chi-squared. Samples and counts are laid out as in `pulse_regression`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from leaklab._fitting.capture import Singles
from leaklab._fitting.pulse_regression import LAGS, LEAD, by_cycle, predict, variances
from leaklab._fitting.regression import Reals

Cycles = NDArray[np.intp]
#: By how many cycles a beat may come later than the estimate says, given the beat before it.
_STALLS = np.arange(-3, 13)
#: What each costs: an estimate is usually right, and more often short than long.
_COSTS = np.where(_STALLS > 0, 6.0 + 2 * _STALLS, np.where(_STALLS < 0, 6.0 - 4 * _STALLS, 0))
#: How far one round of refinement may move a beat.
REACH = 24
_FEWEST_VISITS = 4
_BEATS_AT_ONCE = 256
_NEVER = -1e30


def _costs(estimates: Cycles, scale: float) -> Reals:
    """For each beat and stall. No beat comes before the one before it."""
    gaps = np.diff(estimates, prepend=estimates[0])[:, np.newaxis] + _STALLS
    return np.asarray(np.where(gaps < 0, -_NEVER, _COSTS * scale))


def cost_of_stalls(late: Cycles) -> float:
    """Of successive beats that come so many cycles after their estimates."""
    return float(_COSTS[np.clip(np.diff(late), _STALLS[0], _STALLS[-1]) - _STALLS[0]].sum())


def _best_path(
    scores: Iterable[Reals], moves: Cycles, costs: Reals, has_open_ends: bool
) -> tuple[Cycles, float]:
    """The column of each row on the path with the highest score less costs, and that score.

    Without a stall, row i's column is `moves[i]` past that of the row before. With open ends, the
    first and last column stand for all before and after: they cost nothing to stay in.
    """
    rows = iter(scores)
    best = np.array(next(rows), np.float64)
    width, margin = len(best), int(np.abs(moves).max() + np.abs(_STALLS).max())
    padded, columns = np.full(width + 2 * margin, _NEVER), np.arange(width)
    windows = sliding_window_view(padded, len(_STALLS))[:, ::-1]
    stalls, leaving = np.zeros((len(moves), width), np.int8), np.zeros(len(moves), np.intp)
    for row, score in enumerate(rows, 1):
        padded[margin : margin + width] = best
        if has_open_ends:
            padded[:margin] = best[0]
        start = margin - moves[row] - _STALLS[-1]
        options = windows[start : start + width] - costs[row]
        stalls[row] = options.argmax(axis=1)
        following = options[columns, stalls[row]] + score
        if has_open_ends:
            near = max(width - 1 - moves[row], 0)
            leaving[row] = near + best[near:].argmax()
            following[0], following[-1] = best[0], best[leaving[row]]
        best = following
    path = np.full(len(moves), best.argmax())
    for row in range(len(moves) - 1, 0, -1):
        column = path[row]
        if has_open_ends and column in (0, width - 1):
            path[row - 1] = column and leaving[row]
        else:
            path[row - 1] = max(column - moves[row] - _STALLS[stalls[row, column]], 0)
    return path, float(best.max())


def first_guess(counts: Singles, estimates: Cycles, samples: Singles) -> Cycles | None:
    """Put each beat where its one count (beats, traces) correlates best with a cycle's samples.

    That needs neither a pulse nor a polarity. None if nothing correlates.
    """
    length, traces, phases = samples.shape
    spread = np.sqrt(variances(samples) + 1e-30).astype(np.float32)
    columns = (samples / spread[:, np.newaxis]).transpose(1, 2, 0).reshape(traces, -1)
    norms = np.linalg.norm(counts, axis=1, keepdims=True)

    def scores() -> Iterator[Reals]:
        for start in range(0, len(counts), _BEATS_AT_ONCE):
            part = slice(start, start + _BEATS_AT_ONCE)
            products = np.square(counts[part] / np.maximum(norms[part], 1e-6) @ columns)
            # Chance gives 1 for each phase, and the search finds some more.
            found = products.reshape(-1, phases, length).sum(axis=1) - 1.5 * phases
            yield from np.pad(found * (norms[part] > 1e-3), ((0, 0), (1, 1)))

    moves = np.diff(estimates, prepend=estimates[0])
    path, score = _best_path(scores(), moves, _costs(estimates, 1 + traces / 200), True)
    inside = np.flatnonzero((path > 0) & (path <= length))
    if score <= 0 or not len(inside):
        return None
    nearest = np.clip(np.arange(len(path)), inside[0], inside[-1])
    return np.asarray(path[nearest] - 1 + estimates - estimates[nearest])


def smoothed(estimates: Cycles, cycles: Cycles, beats: int) -> Cycles:
    """Without the stalls that are taken back within so many beats.

    Those can stand in for a component whose pulse comes late, such as a store's, and would keep
    that pulse from being learnt.
    """
    late = np.pad(cycles - estimates, beats, "edge")
    usual = np.median(sliding_window_view(late, 2 * beats + 1), axis=1).astype(np.intp)
    return np.maximum.accumulate(estimates + usual)


def with_usual_stalls(addresses: NDArray[np.uint32], estimates: Cycles, cycles: Cycles) -> Cycles:
    """Better estimates: code that runs again mostly stalls as it did before."""
    pairs = addresses[:-1].astype(np.uint64) << np.uint64(32) | addresses[1:]
    stalls, order = np.diff(cycles - estimates), np.argsort(pairs, kind="stable")
    usual = np.zeros_like(stalls)
    for same in np.split(order, np.flatnonzero(np.diff(pairs[order])) + 1):
        if len(same) >= _FEWEST_VISITS:
            usual[same] = int(np.median(stalls[same]))
    return np.concatenate([[0], np.maximum(np.diff(estimates) + usual, 0).cumsum()])


def refined(
    counts: Singles,
    estimates: Cycles,
    cycles: Cycles,
    pulses: Reals,
    samples: Singles,
    weights: Reals,
) -> Cycles:
    """Move beats so that their pulses fit better.

    Neighbours' pulses overlap and their counts correlate, so the score has what each beat shares
    with those before it. That is exact while changed stalls lie a pulse's length apart.
    """
    margin = 2 * (LAGS + REACH)
    edges = ((margin, margin), (0, 0), (0, 0))
    weighted = np.pad(samples * weights[:, np.newaxis].astype(np.float32), edges)
    weights = np.pad(weights, edges[:2])
    length = len(weighted)
    whole = predict(by_cycle(counts, cycles + margin, length), pulses)
    earlier, shapes = np.zeros_like(whole), pulses.transpose(1, 0, 2).astype(np.float32)
    begins, moves = cycles - LEAD + margin, np.diff(estimates - cycles, prepend=0)
    moves[0] = 0
    scores, overlaps = np.zeros((len(cycles), 2 * REACH + 1)), np.zeros((len(cycles), len(_STALLS)))
    for beat in np.flatnonzero((begins >= REACH) & (begins < length - LAGS - REACH)):
        own = slice(begins[beat], begins[beat] + LAGS)
        reach = slice(own.start - REACH, own.stop + REACH)
        wide = slice(own.start - LAGS, own.stop + LAGS)
        later = whole[wide] - earlier[wide]
        shared = _overlaps(earlier[wide], later, weights[wide])
        shifts = np.clip(moves[beat] + _STALLS, -LAGS, LAGS)
        overlaps[beat] = 2 * (shared[shifts + LAGS] - shared[LAGS])
        if counts[beat].any():
            pulse = counts[beat] @ shapes
            energy = np.einsum("lts,lts->ls", pulse, pulse + 2 * earlier[own])
            matched = np.einsum("cks,lks->cl", counts[beat].T @ weighted[reach], shapes)
            each = 2 * matched - weights[reach] @ energy.T
            scores[beat] = np.einsum("cll->c", sliding_window_view(each, LAGS, axis=0))
            earlier[own] += pulse
    # Where the model is far from exact, noise is not all that could pass for a stall.
    typical = np.percentile(scores[:, REACH], 90)
    costs = _costs(estimates, 1 + max(typical, 0) / 200) + overlaps
    # Of equally good paths, keep the present one.
    scores -= 1e-6 * np.abs(np.arange(-REACH, REACH + 1))
    return cycles + _best_path(scores, moves, costs, False)[0] - REACH


def _overlaps(earlier: Singles, later: Singles, weights: Reals) -> Reals:
    """Their weighted product, with `later` delayed by each of -LAGS to LAGS cycles."""
    size = len(earlier)
    weighted = earlier * weights[:, np.newaxis].astype(np.float32)
    products = weighted.reshape(size, -1) @ later.reshape(size, -1).T
    delays = np.subtract.outer(np.arange(size), np.arange(size)).ravel() + size
    return np.bincount(delays, products.ravel())[size - LAGS : size + LAGS + 1].astype(np.float64)
