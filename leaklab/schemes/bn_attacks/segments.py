"""Reading from one trace which functions ran, and in what order.

Some functions are marks. From one mark's entry to the next the code is straight, so a trace is a
chain of segments of known lengths, and a beam search finds the likeliest chain.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.schemes.bn_attacks.lab import Call

Reals = NDArray[np.float64]
END = "end"
_BEAM = 32
#: Paths that are less likely than the best by this many nats are dropped.
_MARGIN = 60
#: Added to each variance as a share of the traces' own, or noise-free samples would be certain.
_RIDGE = 0.02


class Mark(NamedTuple):
    name: str
    start: int


class _Segment(NamedTuple):
    following: str
    mean: Reals
    variance: Reals


class _Path(NamedTuple):
    score: float
    marks: tuple[Mark, ...]


def marks_in(call: Call, names: Mapping[int, str]) -> list[Mark]:
    starts = np.flatnonzero(np.isin(call.addresses, list(names))).tolist()
    found = [Mark(names[int(call.addresses[start])], start) for start in starts]
    return [*found, Mark(END, len(call.addresses))]


def _sums_by_address(calls: Sequence[Call]) -> tuple[NDArray[np.uint32], Reals]:
    """The addresses in order, and the sums of their samples to the powers 0, 1 and 2."""
    addresses = np.unique(np.concatenate([np.unique(call.addresses) for call in calls]))
    sums = np.zeros((3, len(addresses)))
    for call in calls:
        index = np.searchsorted(addresses, call.addresses)
        powers = (None, call.samples, np.square(call.samples, dtype=np.float64))
        sums += [np.bincount(index, power, len(addresses)) for power in powers]
    return addresses, sums


class PathReader:
    def __init__(self, profiled: Sequence[Call], names: Mapping[int, str]) -> None:
        """`names` are the marks by address. A window must start at one."""
        addresses, (visits, sums, squares) = _sums_by_address(profiled)
        means, self._mean = sums / visits, sums.sum() / visits.sum()
        self._variance = max(squares.sum() / visits.sum() - self._mean**2, 1e-9)
        # An instruction that was seldom seen is taken to vary like any other.
        variances = (squares - sums * means + self._variance) / visits + _RIDGE * self._variance
        self._first = names[int(profiled[0].addresses[0])]
        self._segments: defaultdict[str, dict[object, _Segment]] = defaultdict(dict)
        for call in profiled:
            for mark, following in itertools.pairwise(marks_in(call, names)):
                code = call.addresses[mark.start : following.start]
                if (key := (following.name, code.tobytes())) not in self._segments[mark.name]:
                    at = np.searchsorted(addresses, code)
                    segment = _Segment(following.name, means[at], variances[at])
                    self._segments[mark.name][key] = segment

    def read(self, samples: Reals) -> list[Mark]:
        """The likeliest chain that ends with the trace, or else the likeliest beginning."""
        beam, complete = [_Path(0.0, (Mark(self._first, 0),))], list[_Path]()
        while longer := sorted(p for path in beam for p in self._extended(path, samples)):
            complete += [path for path in longer if path.marks[-1].name == END]
            best = {path.marks[-1]: path for path in longer if path.marks[-1].name != END}
            likely = [p for p in best.values() if p.score > longer[-1].score - _MARGIN]
            if not likely:
                break
            beam = sorted(likely)[-_BEAM:]
        return list(max(complete or beam).marks)

    def _extended(self, path: _Path, samples: Reals) -> Iterator[_Path]:
        name, start = path.marks[-1]
        for following, mean, variance in self._segments[name].values():
            end = start + len(mean)
            if (end == len(samples)) if following == END else (end < len(samples)):
                part = samples[start:end]
                # Against samples of any code, so that chains of unequal lengths compare.
                anywhere = (part - self._mean) ** 2 / self._variance + np.log(self._variance)
                gain = (anywhere - (part - mean) ** 2 / variance - np.log(variance)).sum() / 2
                yield _Path(path.score + float(gain), (*path.marks, Mark(following, end)))
