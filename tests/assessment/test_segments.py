"""Sums that pass `memory` are made a segment at a time, with the same result."""

import numpy as np
import pytest

import leaklab

BUFFERS = """
key = { size = 4, role = "secret", shares = 2 }
coins = { size = 64, role = "random" }
"""
#: Leaks at its start, in its middle and at its end, and has a tail that few traces take.
LONG = """
    push {r4}
    ldr r2, [r0]; ldr r3, [r0, #4]
    ldr r4, =1500
1:  .rept 30; ror r12, r3, #7; .endr
    cmp r4, #700
    it eq
    moveq r12, r2
    subs r4, #1
    bne 1b
2:  ldrb r4, [r1], #1
    cmp r4, #130
    blo 2b
    eors r2, r3
    pop {r4}
    bx lr
"""


@pytest.fixture
def held(monkeypatch):
    """How often a further segment was made."""
    calls = []
    original = leaklab._assessment.simulated_campaign.SimulatedCampaign.refill
    monkeypatch.setattr(
        "leaklab._assessment.simulated_campaign.SimulatedCampaign.refill",
        lambda campaign: calls.append(original(campaign)),
    )
    return calls


@pytest.mark.parametrize(
    "options", [{}, {"noise": 1, "order": 2}, {"separate": True, "threads": 2}]
)
def test_segments_change_nothing(firmware, options, request):
    target = leaklab.build(firmware(LONG, BUFFERS, '["key", "coins"]'))
    options = {"traces": 1024, "fixed_values": 1, "controls": False, **options}
    whole = leaklab.tvla(target, **options)
    held = request.getfixturevalue("held")
    parted = leaklab.tvla(target, memory=3, **options)
    assert len(held) > 1 and len(whole.findings) >= 2
    assert parted.to_json() == whole.to_json()
    assert np.array_equal(parted.t_by_order, whole.t_by_order)
