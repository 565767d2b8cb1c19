"""Firmware that carries state from call to call."""

import numpy as np
import pytest

import leaklab
from leaklab._inputs.carried import WIDTH
from leaklab._inputs.population import FRESH
from leaklab._simulation.bench import population_of
from leaklab._simulation.setup import Setup

COUNTING = "ldr r2, [r0]; adds r2, #1; str r2, [r0]; bx lr"
STATE = 'state = { size = 4, role = "public", fixed = "07000000", carried = true }'
#: Touches the key only once three calls have gone before.
LATE = """
    ldr r2, [r0]; adds r2, #1; str r2, [r0]
    cmp r2, #11
    bne 1f
    ldr r3, [r1]
1:  bx lr
"""


def test_each_call_starts_from_what_the_one_before_left(firmware):
    buffers = 'state = { size = 4, role = "secret", carried = true }'
    setup = Setup.of(firmware(COUNTING, buffers, '["state"]', "chain = 3"), {})

    def states(numbers):
        values = population_of(setup).values(np.array(numbers, np.uint32), FRESH)
        return values["state"].copy().view("<u4")[:, 0].tolist()

    first, second, third, anew = states([5 + WIDTH * step for step in range(4)])
    assert (second, third) == (first + 1, first + 2) and anew != first + 3
    assert states([5 + 2 * WIDTH]) == [third]


@pytest.mark.parametrize(("chain", "verdict"), [(3, "inconclusive"), (4, "leak")])
def test_a_leak_that_needs_earlier_calls(firmware, chain, verdict):
    buffers = STATE + '\nkey = { size = 4, role = "secret" }'
    target = firmware(LATE, buffers, '["state", "key"]', f"chain = {chain}")
    results = [leaklab.tvla(target, traces=8192, threads=threads) for threads in (1, 2)]
    assert results[0].verdict == verdict
    assert results[0].to_json() == results[1].to_json()


def test_calls_of_one_chain_are_not_taken_for_independent(firmware):
    """A carried random state is the same in all of a chain's calls, which inflates t."""
    buffers = 'state = { size = 256, role = "secret", carried = true }'
    code = "movs r1, #0\n1: ldrb r2, [r0, r1]; adds r1, #1; cmp r1, #256; bne 1b; bx lr"
    target = firmware(code, buffers, '["state"]', "chain = 64")
    found = leaklab.tvla(target, traces=64 * WIDTH, against="random")
    assert found.max_t > 2 * found.threshold and not found.findings
