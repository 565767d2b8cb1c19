"""Which of a file's traces are of the fixed class, group 1, and which of the random one."""

from __future__ import annotations

from dataclasses import dataclass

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
#: Up to this share of odd rows are slips.
_STRAY_SHARE = 0.05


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


@dataclass(frozen=True)
class Split:
    groups: Groups
    mislabelled: Groups
    note: str
    """How the classes were told apart."""


def fixed_and_random(file: TraceFile, vary: str | None, trusted: Groups) -> Split:
    """Of the first traces, for each of which `trusted` says whether its fields can be believed."""
    count, (low, high) = len(trusted), _FIXED_SHARE
    inputs = (name for name in file.fields if name not in file.outputs)
    splits = {n: _commonest(digests_of(file, n, count)) for n in inputs} if not vary else {}
    found = {name: groups for name, groups in splits.items() if low <= groups.mean() <= high}
    if vary or "class" in file.fields:
        name = vary or "class"
        digests = digests_of(file, name, count)
        stray = _strays(digests)
        groups = np.zeros(count, bool)
        groups[~stray] = _commonest(digests[~stray])
    elif found:
        (name, groups), stray = next(iter(found.items())), np.zeros(count, bool)
    else:
        raise LeaklabError(
            f"{file.path} has no fixed class: no field ({', '.join(file.fields) or 'it has none'}) "
            "keeps one value in about half of the traces. Give --vary FIELD, --labels or --field "
            "class=FILE.npy, or record with `leaklab trace --fixed-versus-random`"
        )
    for other in (other for other in found if other != name):
        odd = min(found[other] != groups, found[other] == groups, key=np.count_nonzero) & trusted
        if odd.mean() <= _STRAY_SHARE:
            # A short random value equals the fixed one by chance.
            stray |= odd & (min(file.sizes[other], 4 if name == "class" else file.sizes[name]) >= 4)
        elif name != "class":
            raise LeaklabError(
                f"the fields {', '.join(found)} of {file.path} would give different classes; "
                "choose one with --vary"
            )
    first = int(groups.argmax())
    value = file.fields[name].read(slice(first, first + 1)).tobytes().hex()
    shown = value if len(value) <= 32 else f"{value[:32]}..."
    return Split(groups, stray, f"The fixed class is the traces whose {name} is {shown}.")


def digests_of(file: TraceFile, name: str, count: int) -> NDArray[np.int64]:
    """A number for each trace's value of a field; for a single byte, that byte."""
    is_byte = file.require(name).width == 1
    return np.concatenate(
        [
            np.array(rows[:, 0] if is_byte else [hash(row.tobytes()) for row in rows], np.int64)
            for rows in file.values(name, range(count))
        ]
    )


def _strays(digests: NDArray[np.int64]) -> Groups:
    """In a field that nearly always has one of two values, the others."""
    values, counts = np.unique(digests, return_counts=True)
    usual = np.argsort(-counts, kind="stable")[:2]
    stray = ~np.isin(digests, values[usual])
    return np.asarray(stray & (stray.mean() <= _STRAY_SHARE and stray.sum() < counts[usual].min()))


def _commonest(digests: NDArray[np.int64]) -> Groups:
    """The traces that have the commonest value; of a field of 0 and 1, the ones."""
    values, firsts, counts = np.unique(digests, return_index=True, return_counts=True)
    # Digests change from process to process, so a tie goes to the value that comes first.
    commonest = values[np.lexsort((firsts, -counts))[0]]
    return np.asarray(digests == (1 if values.tolist() == [0, 1] else commonest))
