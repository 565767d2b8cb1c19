"""MATLAB's `.mat`: SciPy reads up to version 7, and version 7.3 is HDF5, stored by columns."""

from __future__ import annotations

import functools
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from leaklab._support.files import MIB
from leaklab._tracefiles.arrays import as_field, samples_name
from leaklab._tracefiles.rows import Array, Rows
from leaklab._tracefiles.tracefile import COMMON_NAMES, TraceFile, commonly_named
from leaklab.errors import LeaklabError

#: Each read may have to inflate the whole matrix, so there are few of them.
_STRIP_BYTES = 256 * MIB


class _Stored:
    """A matrix of version 7.3, which stays on disk."""

    def __init__(self, dataset: Any, is_turned: bool = True) -> None:
        self._dataset, self._is_turned = dataset, is_turned
        self.dtype, self.shape = dataset.dtype, dataset.shape[:: -1 if is_turned else 1]
        self._step = max(_STRIP_BYTES // max(self.shape[1] * self.dtype.itemsize, 1), 1)
        self._strip = functools.lru_cache(maxsize=1)(self._read_strip)

    def transpose(self) -> _Stored:
        return _Stored(self._dataset, not self._is_turned)

    def _read_strip(self, number: int) -> Array:
        rows = slice(number * self._step, (number + 1) * self._step)
        return np.asarray(self._dataset[:, rows].T if self._is_turned else self._dataset[rows])

    def __getitem__(self, rows: slice) -> Array:
        starts = range(rows.start - rows.start % self._step, rows.stop, self._step)
        return np.concatenate(
            [
                self._strip(start // self._step)[max(rows.start - start, 0) : rows.stop - start]
                for start in starts
            ]
        )


def _newer(group: Any, is_top: bool = True) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, item in group.items():
        if isinstance(item, h5py.Group):
            is_struct = is_top and item.attrs.get("MATLAB_class") == b"struct"
            found = (_newer(item, False) if is_struct else {}) | found
        elif item.ndim == 2 and item.size and item.dtype.kind in "iuf":
            if item.attrs.get("MATLAB_class") == b"char":
                codes = np.ascontiguousarray(item[()].T, "<u4")
                found[name] = codes.view(f"<U{codes.shape[1]}")
            else:
                found[name] = _Stored(item)
    return found


def _older(variables: dict[str, Any], is_top: bool = True) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in variables.items():
        if not isinstance(value, np.ndarray) or not value.size or name.startswith("__"):
            continue
        if value.dtype.names and value.size == 1 and is_top:
            found = _older({key: value[key].item() for key in value.dtype.names}, False) | found
        elif value.dtype.kind == "U":
            found[name] = value.reshape(-1, 1)
        elif value.ndim == 2 and value.dtype.kind in "biufc":
            found[name] = value
    return found


def _matrices(path: Path, stack: ExitStack) -> dict[str, Any]:
    """Those at the top, and the members of a struct there."""
    if h5py.is_hdf5(path):
        return _newer(stack.enter_context(h5py.File(path, "r", locking=False)))
    from scipy.io.matlab import MatReadError, loadmat

    try:
        return _older(loadmat(path))
    except MatReadError as error:
        raise ValueError(error) from error


def _rows(matrix: Any) -> Rows:
    return Rows.of(matrix.shape, matrix.dtype, lambda rows: np.ascontiguousarray(matrix[rows]))


def _field(matrix: Any, traces: int) -> Rows:
    if matrix.shape[0] != traces and (matrix.shape[1] == traces or matrix.shape[1] == 1):
        matrix = matrix.transpose()
    return as_field(_rows(matrix), matrix.shape, traces)


def read(path: Path, stack: ExitStack, detail: str) -> TraceFile:
    if not (matrices := _matrices(path, stack)):
        raise LeaklabError(f"{path} holds no matrix of numbers; save one called `traces`")
    samples, notes = matrices.pop(samples_name(path, matrices, detail)), []
    known = [matrix.shape for name, matrix in matrices.items() if name.lower() in COMMON_NAMES]
    by_rows, by_columns = (any(count in shape for shape in known) for count in samples.shape)
    if by_columns and not by_rows:
        samples = samples.transpose()
        notes.append("Each column is taken as a trace, since the fields have that many entries.")
    fields = {
        name: _field(matrix, samples.shape[0])
        for name, matrix in matrices.items()
        if matrix.shape != (1, 1) or name.lower() in COMMON_NAMES
    }
    return TraceFile(path, "MATLAB", _rows(samples), commonly_named(fields), notes=notes)
