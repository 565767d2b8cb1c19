"""What a profiled attack learns to read from a trace."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: (traces, slots). A slot is one instance of a variable, such as one of sixteen S-box outputs.
Labels: TypeAlias = NDArray[np.integer]
Reals: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True)
class Variable:
    classes: int
    points: int = 32
    """How many samples are kept for each slot."""
    search: Literal["bits", "terms", "classes", "products"] = "bits"
    """How points are found: by the label's bits, terms or classes, or as centred products."""
    contiguous: bool = False
    """Whether the points are one run of samples, as a convolution needs."""
    linear: bool = True
    """Whether leakage is taken to be linear in the label's bits, or each class has its own mean."""
    terms: Reals | None = field(default=None, compare=False)
    """(classes, terms): what leakage is linear in, if not in the bits."""
    alike: bool = False
    """Whether all slots come from one loop, so that one network can learn them all."""
    by_template: bool = False
    """Whether it is read by templates even in a neural attack."""
    order: int = 1
    """How many samples each product has."""
    distance: int | None = None
    """How far apart three or more of them may be. By default, as far as a fixed effort allows."""
    shortlists_from_all: bool = False
    """Whether every trace helps to shortlist products, or only the most telling ones."""

    @property
    def bits(self) -> Reals:
        """(classes, bits), each -1 or 1."""
        shifts = np.arange(max((self.classes - 1).bit_length(), 1))
        return (2 * (np.arange(self.classes)[:, None] >> shifts & 1) - 1).astype(np.float32)

    @property
    def basis(self) -> Reals:
        """(classes, terms): a class's mean is linear in its row."""
        if self.terms is not None:
            return self.terms
        return self.bits if self.linear else np.eye(self.classes, dtype=np.float32)


def log_softmax(scores: Reals) -> Reals:
    if scores.shape[-1] == 2:  # NumPy reduces a short last axis very slowly.
        gap = scores[..., 1] - scores[..., 0]
        one = np.minimum(gap, 0) - np.log1p(np.exp(-np.abs(gap)))
        return np.stack([one - gap, one], axis=-1)
    shifted = scores - scores.max(axis=-1, keepdims=True)
    # The floor keeps exp away from subnormal numbers, which are slow.
    total = np.exp(np.maximum(shifted, -80)).sum(axis=-1, keepdims=True)
    normalised: Reals = shifted - np.log(total)
    return normalised


def of_labels(scores: Reals, labels: Labels) -> Reals:
    """Pick each label's entry from the last axis."""
    return np.take_along_axis(scores, labels[..., None].astype(np.intp), axis=-1)[..., 0]
