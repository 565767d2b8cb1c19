"""Which of a file's traces are of the fixed class, group 1, and which of the random one."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from leaklab._inputs.population import Values
from leaklab._support.plugins import Function
from leaklab._tracefiles.rows import runs
from leaklab._tracefiles.tracefile import TraceFile, reading
from leaklab.errors import LeaklabError

Groups = NDArray[np.bool_]
#: Unless told, a field marks the classes only if its commonest value has such a share.
_FIXED_SHARE = (1 / 3, 2 / 3)


def labels_of(function: Function, buffers: Values, count: int, limit: int) -> NDArray[np.uint8]:
    labels = np.asarray(function(buffers))
    is_whole = labels.dtype.kind in "biu" and labels.shape == (count,)
    if not is_whole or labels.min() < 0 or labels.max() >= limit:
        raise LeaklabError(
            f"the labels must be one whole number from 0 to {limit - 1} for each trace"
        )
    return labels.astype(np.uint8)


def labelled(file: TraceFile, count: int, function: Function, limit: int) -> NDArray[np.uint8]:
    groups = np.empty(count, np.uint8)
    for run in runs(range(count), sum(file.sizes.values())):
        with reading(file.path):
            buffers = {name: rows.read(run) for name, rows in file.fields.items()}
        groups[run] = labels_of(function, buffers, run.stop - run.start, limit)
    return groups


def fixed_and_random(file: TraceFile, count: int, vary: str | None) -> tuple[Groups, str]:
    """Also returns a sentence that says how the classes were told apart."""
    if vary or "class" in file.fields:
        name = vary or "class"
        return _described(file, name, _commonest(file, name, count))
    low, high = _FIXED_SHARE
    splits = (
        (name, _commonest(file, name, count)) for name in file.fields if name not in file.outputs
    )
    found = {name: groups for name, groups in splits if low <= groups.mean() <= high}
    if not found:
        raise LeaklabError(
            f"{file.path} has no fixed class: no field ({', '.join(file.fields) or 'it has none'}) "
            "keeps one value in about half of the traces. Give --vary FIELD, --labels or --field "
            "class=FILE.npy, or record with `leaklab trace --fixed-versus-random`"
        )
    name, groups = next(iter(found.items()))
    if any((other != groups).any() and (other == groups).any() for other in found.values()):
        raise LeaklabError(
            f"the fields {', '.join(found)} of {file.path} would give different classes; choose "
            "one with --vary"
        )
    return _described(file, name, groups)


def _commonest(file: TraceFile, name: str, count: int) -> Groups:
    """The traces that have this field's commonest value; of a field of 0 and 1, the ones."""
    field, digests = file.require(name), np.empty(count, np.int64)
    for run in runs(range(count), field.width):
        with reading(file.path):
            rows = field.read(run)
        digests[run] = rows[:, 0] if field.width == 1 else [hash(row.tobytes()) for row in rows]
    values, firsts, counts = np.unique(digests, return_index=True, return_counts=True)
    # Digests change from process to process, so a tie goes to the value that comes first.
    commonest = values[np.lexsort((firsts, -counts))[0]]
    return np.asarray(digests == (1 if values.tolist() == [0, 1] else commonest))


def _described(file: TraceFile, name: str, groups: Groups) -> tuple[Groups, str]:
    first = int(groups.argmax())
    value = file.fields[name].read(slice(first, first + 1)).tobytes().hex()
    shown = value if len(value) <= 32 else f"{value[:32]}..."
    return groups, f"The fixed class is the {groups.sum():,} traces whose {name} is {shown}."
