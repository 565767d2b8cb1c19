"""The signal-to-noise ratio of a user's labels along the window."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab._assessment.campaign import Campaign
from leaklab._assessment.labelled import Labelled
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.stored import addresses_of, check_size
from leaklab._assessment.stored_alignment import aligned
from leaklab._assessment.stored_campaign import StoredCampaign
from leaklab._assessment.sums import Reals
from leaklab._findings.finding import place_of, statistic
from leaklab._fitting.sample_map import Recorded, with_instructions
from leaklab._simulation.bench import open_bench
from leaklab._simulation.setup import Progress, Setup
from leaklab._support.files import MIB
from leaklab._support.plugins import Function
from leaklab._target.firmware import Firmware, Frame
from leaklab._tracefiles.classes import labelled
from leaklab._tracefiles.screening import screened
from leaklab._tracefiles.tracefile import TraceFile
from leaklab.errors import LeaklabError

_LABELS = 256
_PEAKS = 20
_BYTES_PER_LABEL = 48


@dataclass(frozen=True, eq=False)
class SnrRecord:
    snr: NDArray[np.float64]
    """For each sample: the variance of the labels' means over the mean variance within a label."""
    addresses: NDArray[np.uint32]
    traces: int
    chance: float
    """About what a sample that has nothing to do with the labels shows."""
    origin: dict[str, Any] = field(repr=False)
    firmware: Firmware | None = field(repr=False)
    """None for stored traces, which may give `sources` instead."""
    sources: dict[int, Frame] = field(repr=False, default_factory=dict)
    instructions: dict[int, str] = field(repr=False, default_factory=dict)

    def functions(self) -> list[str]:
        """For each sample, the function that holds it."""
        frames = self.sources
        if self.firmware:
            located = self.firmware.locate(np.unique(self.addresses).tolist())
            frames = {address: each[-1] for address, each in located.items()}
        return [frames[a].function if frames else "" for a in self.addresses.tolist()]

    def _place(self, address: int) -> dict[str, Any]:
        if self.firmware:
            return vars(place_of(self.firmware, address))
        unknown = dict.fromkeys(["address", "instruction", "function", "file", "line"])
        if not address or address not in self.sources:
            return unknown
        known = {"address": address, "instruction": self.instructions.get(address)}
        return known | vars(self.sources[address])

    def to_json(self) -> dict[str, Any]:
        """Lists the strongest sample of each of the strongest instructions."""
        by_strength = np.argsort(-self.snr, kind="stable")
        sites = self.addresses if self.firmware or self.sources else np.arange(len(self.snr))
        _, first = np.unique(sites[by_strength], return_index=True)
        peaks = [
            {
                "sample": sample,
                **self._place(int(self.addresses[sample])),
                **statistic("snr", float(self.snr[sample])),
            }
            for sample in by_strength[np.sort(first)[:_PEAKS]].tolist()
        ]
        sizes = {"traces": self.traces, "samples": len(self.snr), "chance": self.chance}
        return {"format_version": 1, **sizes, "peaks": peaks, **self.origin}


def simulated_snr(setup: Setup, labels: Function, traces: int, memory: int) -> SnrRecord:
    with open_bench(setup, outputs=True) as bench:
        classes = Labelled(bench, labels, _LABELS)
        classes.pairs = []
        campaign = SimulatedCampaign(bench, classes, order=1, separate=False, memory=memory * MIB)
        campaign.run([traces])
    ratio, chance = _ratio(campaign)
    addresses = campaign.sums.grid.addresses
    return SnrRecord(ratio, addresses, traces, chance, setup.to_json(), bench.firmware)


def stored_snr(
    file: TraceFile,
    labels: Function,
    traces: int,
    memory: int,
    shift: int | None,
    recorded: Recorded | None,
    progress: Progress,
) -> SnrRecord:
    check_size(file, traces, memory, _BYTES_PER_LABEL)
    file = screened(file, traces)
    file, traces = file if shift is None else aligned(file, shift)[0], file.traces
    groups = labelled(file, traces, labels, _LABELS)
    check_size(file, traces, memory, _BYTES_PER_LABEL * (int(groups.max()) + 1))
    if recorded:
        file = with_instructions(file, groups, recorded)
    shape = file.samples.width, file.samples.dtype
    campaign = StoredCampaign(file, shape, groups, [], 1, progress)
    campaign.run([traces])
    ratio, chance = _ratio(campaign)
    sources = file.sources if file.aligned else {}
    return SnrRecord(
        ratio, addresses_of(file), traces, chance, file.to_json(), None, sources, file.instructions
    )


def _ratio(campaign: Campaign) -> tuple[Reals, float]:
    """For each sample, and what chance gives."""
    traces = campaign.traces
    present = np.flatnonzero(campaign.counts).tolist()
    if not 1 < len(present) < traces:
        raise LeaklabError(
            f"{traces} traces have {len(present)} labels; each of two or more must repeat"
        )
    sums = campaign.sums
    total, mean, between, within = np.zeros((4, len(sums.grid.addresses)))
    for group in present:
        visits, (means, variances) = sums.visits(group), sums.spread(group)
        gap, share = means[:, 0] - mean, visits / np.maximum(total + visits, 1)
        between += gap * gap * total * share
        mean, total, within = mean + gap * share, total + visits, within + visits * variances[:, 0]
    ratio = np.divide(between, within, out=np.where(between > 0, np.inf, 0), where=within > 0)
    # With no more visits than labels, nothing shows how much one label's samples vary.
    ratio[total <= 2 * len(present)] = 0
    return ratio, (len(present) - 1) / (traces - len(present))
