"""Chooses the traces of a campaign through which the secret is followed for timing."""

from __future__ import annotations

import numpy as np

from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._findings.excuses import Excuses
from leaklab._findings.finding import Kind
from leaklab._inputs.population import Batch
from leaklab._timing.tracking import dependences_in

#: Beyond the traces needed to reach every block, follow about this many instructions.
_INSTRUCTIONS = {"lockstep": 4_000_000}
_INSTRUCTIONS_ELSEWHERE = 100_000
_MOST_TRACES = 256


def secret_dependences(
    campaign: SimulatedCampaign, excuses: Excuses, *, addresses: bool
) -> set[tuple[Kind, int, int]]:
    """The (kind, address, excuse) of each instruction whose timing the secret can change."""
    population, batches = campaign.classes.population, _batches(campaign)
    return dependences_in(batches, campaign.bench, population, excuses, addresses=addresses)


def _batches(campaign: SimulatedCampaign) -> list[Batch]:
    budget = _INSTRUCTIONS.get(campaign.bench.setup.engine, _INSTRUCTIONS_ELSEWHERE)
    count = min(max(budget // campaign.instructions, 2), _MOST_TRACES, campaign.traces)
    batches = [batch for _, batch in campaign.classes.batches(np.arange(count, dtype=np.uint32))]
    later = sorted(witness for witness in campaign.sums.witnesses() if witness[0] >= count)
    return batches + [campaign.classes.batch(np.array([n], np.uint32), group) for n, group in later]
