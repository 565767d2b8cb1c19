"""Works out which values met where, by running a few traces again with the hits watched."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from leaklab._assessment.hits import Hit
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import PositionSums
from leaklab._findings.finding import Transition, place_of
from leaklab._models.components import DESCRIPTIONS
from leaklab._simulation.bench import BATCH
from leaklab._target.firmware import Firmware

#: Where components were summed, one stands out as a cause from this |t| on a few traces.
_VISIBLE = 4.0


@dataclass
class Meeting:
    """One of an instruction's counts, with its sums in each group."""

    component: str
    index: int
    place: int
    earlier: int | None
    sums: defaultdict[int, list[int]] = field(
        default_factory=lambda: defaultdict(lambda: [0, 0, 0])
    )

    def score(self, hit: Hit) -> float:
        """How far apart the hit's two groups are, roughly as a t."""
        (n, a, aa), (m, b, bb) = (self.sums[group] for group in hit.pair)
        if not n or not m:
            return 0.0
        spreads = aa / n - (a / n) ** 2, bb / m - (b / m) ** 2
        is_of_means = hit.order == 1 and hit.test == "moment"
        error = math.sqrt(max(spreads[0] / n + spreads[1] / m, 1e-9))
        return abs(a / n - b / m if is_of_means else spreads[0] - spreads[1]) / error

    def transition(self, firmware: Firmware) -> Transition:
        name_of = DESCRIPTIONS[self.component].place
        assert name_of
        earlier = None if self.earlier is None else place_of(firmware, self.earlier)
        return Transition(self.component, name_of(self.place), earlier)


Meetings = Mapping[int | None, list[Meeting]]


def watch(campaign: SimulatedCampaign, hits: list[Hit]) -> Meetings:
    """The meetings at the hits' positions."""
    sums, setup = campaign.sums, campaign.bench.setup
    positions = sorted({hit.column.position for hit in hits if hit.column.position is not None})
    if not isinstance(sums, PositionSums) or not positions:
        return {}
    count = min(2 * BATCH if setup.engine == "lockstep" else 16, campaign.traces)
    groups, model = {group for hit in hits for group in hit.pair}, setup.model.native()
    found: dict[tuple[int, str, int], Meeting] = {}
    for group, batch in campaign.classes.batches(np.arange(count, dtype=np.uint32), groups):
        rows = campaign.bench.emulator.explain(batch, model, sums.table, positions)
        for choice, component, index, place, earlier, more in rows:
            fresh = Meeting(component, index, place, earlier)
            totals = found.setdefault((choice, component, index), fresh).sums[group]
            totals[:] = map(sum, zip(totals, more, strict=True))
    by_position: dict[int | None, list[Meeting]] = defaultdict(list)
    for (choice, *_), meeting in found.items():
        by_position[positions[choice]].append(meeting)
    campaign.bench.firmware.locate(m.earlier for m in found.values() if m.earlier is not None)
    return dict(by_position)


def causes(
    hit: Hit, weighed: tuple[str, ...], meetings: Meetings
) -> tuple[set[str], list[tuple[float, Meeting]]]:
    """The components that may be behind a hit, and for each its likeliest transition."""
    if hit.partner or hit.column.position not in meetings:
        return set(weighed), []
    is_elmo = weighed == ("elmo",)
    here = [m for m in meetings[hit.column.position] if is_elmo or m.component in weighed]
    scored = sorted(((meeting.score(hit), meeting) for meeting in here), key=lambda s: s[0])
    best = {meeting.component: (score, meeting) for score, meeting in scored}
    visible = {name: each for name, each in best.items() if each[0] > _VISIBLE}
    if is_elmo:
        # An operand that leaks alone also leaks against whatever came before it.
        return set(weighed), [] if "elmo_value" in visible else list(visible.values())
    chosen = visible or best
    met = [each for name, each in chosen.items() if DESCRIPTIONS[name].place]
    return set(chosen or weighed), met
