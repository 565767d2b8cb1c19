"""Aligning stored traces as attacks do, and noticing when they need it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from leaklab._tracefiles.rows import Array, Rows, runs
from leaklab._tracefiles.tracefile import TraceFile, reading
from leaklab.errors import LeaklabError

Shifts = NDArray[np.int64]
MOST_SHIFT = 100_000
_PROBED_ROWS, _PROBED_SAMPLES, _PROBED_SHIFT = 64, 20_000, 500


def _filled(samples: Array) -> Array:
    """A shorter trace goes on at its own mean, which matches nothing."""
    samples = samples.astype(np.float32)
    if (missing := np.isnan(samples)).any():
        means = np.nansum(samples, axis=1) / np.maximum((~missing).sum(axis=1), 1)
        samples = np.where(missing, means[:, None], samples)
    return samples


def _first_rows(file: TraceFile, most: int) -> Array:
    with reading(file.path):
        return _filled(
            file.samples.read(next(runs(range(file.traces)[:most], 8 * file.samples.width)))
        )


def aligned(file: TraceFile, most: int) -> tuple[TraceFile, Shifts]:
    """Also returns each trace's shift, which is filled in as the traces are read."""
    from leaklab._attacks.alignment import align, best_shifts, shifted

    if not 1 <= most <= MOST_SHIFT:
        raise LeaklabError(f"--shift must be from 1 to {MOST_SHIFT:,}, not {most}")
    first, own = _first_rows(file, file.traces), file.samples
    reference = align(first, first[0], most).mean(axis=0)
    shifts = np.zeros(file.traces, np.int64)

    def read(rows: slice) -> Array:
        samples = own.read(rows)
        shifts[rows] = best_shifts(_filled(samples), reference, most)
        return shifted(samples, shifts[rows])

    note = f"Each trace was moved by up to {most:,} samples, to match the mean of the first ones."
    samples = Rows(own.count, own.width, own.dtype, read)
    return replace(file, samples=samples, aligned=None, notes=[*file.notes, note]), shifts


def jitter_of(file: TraceFile) -> int:
    """How far neighbouring traces are apart, if they match well once moved, and else 0."""
    rows = _first_rows(file, _PROBED_ROWS)[:, :_PROBED_SAMPLES].astype(np.float64)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
    if len(rows) < 8 or (width := rows.shape[1]) < 32:
        return 0
    spectra = np.fft.rfft(rows, 2 * width)
    lags = np.arange(-(most := min(width // 4, _PROBED_SHIFT)), most + 1)
    matches = np.fft.irfft(spectra[1:] * spectra[:-1].conj())[:, lags]
    best, chance = matches.max(axis=1), max(0.25, 4.5 / np.sqrt(width))
    gains = (best > chance) & (best - matches[:, most] > max(0.1, 3 / np.sqrt(width)))
    apart = np.abs(lags[matches.argmax(axis=1)])
    return int(np.quantile(apart[gains], 0.9)) + 1 if gains.mean() > 0.4 else 0
