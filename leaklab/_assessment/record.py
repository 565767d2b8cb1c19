"""What an assessment found, and how far that holds."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab._findings.coverage import Coverage
from leaklab._findings.excuses import Excuse
from leaklab._findings.finding import Finding, statistic
from leaklab._findings.listing import Listings
from leaklab._findings.sources import Sources
from leaklab._findings.verdict import Verdict
from leaklab._target.firmware import Frame
from leaklab._target.target import Target


@dataclass(frozen=True, eq=False)
class AssessmentRecord:
    verdict: Verdict
    reasons: list[str]
    """Why finding nothing more does not show that there is nothing more."""
    findings: list[Finding] = field(repr=False)
    """Declassified ones are listed too, but do not make the verdict `leak`."""
    traces: int
    """In each comparison, both classes together."""
    fixed_values: int
    emulated_traces: int
    """In the campaign, in which every fixed value has its own half of `traces`."""
    order: int
    tests: int
    threshold: float
    max_t: float
    """The largest |t| outside declassified code; infinite where two constants differ."""
    detectable_effect: float
    """The smallest gap found nine times in ten at `order`, in a sample's standard deviations."""
    t_by_order: NDArray[np.float64] = field(repr=False)
    """(orders, samples): the t of greatest magnitude over fixed values and components."""
    addresses: NDArray[np.uint32] = field(repr=False)
    """The instruction behind each sample."""
    history: list[tuple[int, float]] = field(repr=False)
    """The largest finite |t| after so many traces."""
    unconfirmed: list[int] = field(repr=False)
    """Instructions that passed the threshold, but no test that is valid for any distribution."""
    untested: list[int] = field(repr=False)
    """Instructions with positions that too few traces visited, even when pooled."""
    untested_share: float
    controls: dict[str, Verdict]
    instructions: float
    """The mean over the random class, for the whole call; `cycles` likewise."""
    cycles: float
    origin: dict[str, Any] = field(repr=False)
    target: Target | None = field(repr=False)
    """None for stored traces. Then `unconfirmed` and `untested` list samples, and costs are NaN."""
    sources: dict[int, Frame] = field(repr=False, default_factory=dict)
    """Where in the source each address lies, if stored traces say."""
    classes: tuple[str, ...] = ()
    """The names of the input classes that were tested."""
    detectable_bits: float = math.nan
    """`detectable_effect` as a number of bits of the secret, within one word."""
    coverage: Coverage | None = field(repr=False, default=None)
    """Of the timing check, if there was one."""
    excuses: tuple[Excuse, ...] = field(repr=False, default=())
    """All that the manifest and the firmware's marks excuse or assume."""

    @property
    def leaks(self) -> bool:
        return self.verdict == "leak"

    @property
    def samples(self) -> int:
        return len(self.addresses)

    @property
    def t(self) -> NDArray[np.float64]:
        """For each sample, the t of greatest magnitude over all orders."""
        strongest = np.abs(self.t_by_order).argmax(axis=0)
        return np.asarray(self.t_by_order[strongest, np.arange(self.samples)])

    @property
    def notes(self) -> list[str]:
        return list(self.origin["notes"])

    def functions(self) -> list[str]:
        """For each sample, the function that holds it, after inlining."""
        addresses, where = np.unique(self.addresses, return_inverse=True)
        if self.target:
            located = self.target.firmware.locate(addresses.tolist())
            frames = {address: each[-1] for address, each in located.items()}
        else:
            frames = self.sources
        names = np.array([frames[a].function if frames else "" for a in addresses.tolist()], object)
        return list(names[where])

    @property
    def simulated(self) -> Target:
        assert self.target, "stored traces have no target"
        return self.target

    def listings(self) -> Listings:
        return Listings(self.simulated.firmware, Sources(self.simulated.path))

    def to_json(self) -> dict[str, Any]:
        effect = self.detectable_effect if math.isfinite(self.detectable_effect) else None
        return {
            "format_version": 1,
            "verdict": self.verdict,
            "reasons": self.reasons,
            "traces": self.traces,
            "fixed_values": self.fixed_values,
            "classes": list(self.classes),
            "emulated_traces": self.emulated_traces,
            "samples": self.samples,
            "order": self.order,
            "tests": self.tests,
            "threshold": self.threshold,
            **statistic("max_t", self.max_t),
            "max_finite_t": float(
                np.abs(self.t_by_order[np.isfinite(self.t_by_order)]).max(initial=0)
            ),
            **statistic("detectable_effect", effect, "infinite: too few traces to confirm any"),
            "detectable_bits": self.detectable_bits
            if math.isfinite(self.detectable_bits)
            else None,
            "history": [{"traces": traces, "max_finite_t": peak} for traces, peak in self.history],
            "unconfirmed": self.unconfirmed,
            "untested": self.untested,
            "untested_share": self.untested_share,
            "controls": self.controls,
            "instructions": self.instructions if self.target else None,
            "cycles": self.cycles if self.target else None,
            "coverage": self.coverage and self.coverage.to_json(),
            "excuses": [asdict(excuse) for excuse in self.excuses],
            **self.origin,
            "findings": [finding.to_json() for finding in self.findings],
        }
