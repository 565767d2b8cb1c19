"""An instruction on shares that few traces reach gets more traces, or is named."""

import leaklab

BUFFERS = """
key = { size = 4, role = "secret", shares = 2 }
coins = { size = 8, role = "random" }
"""
QUICK = {"model": "value", "threads": 1, "classes": ["sparse", "zeros"]}


def rarely(firmware, bits, code, **options):
    """`code` runs in one trace of 2^bits, with the shares in r2 and r3."""
    whole = f"ldr r2, [r0]; ldr r3, [r0, #4]; ldr r1, [r1]; lsls r1, #{32 - bits}; bne 1f; {code}; 1: bx lr"
    return leaklab.check(
        firmware(whole, BUFFERS, '["key", "coins"]'), **QUICK | options
    ).assessments[0]


def test_shares_joined_in_one_trace_of_a_thousand_leak(firmware):
    result = rarely(firmware, 10, "eor r2, r3")
    assert [finding.instruction for finding in result.findings] == ["eor.w r2, r2, r3"]
    assert result.emulated_traces > 200_000


def test_rare_code_that_is_sound_is_clean(firmware):
    result = rarely(firmware, 8, "mvn r2, r2")
    assert result.verdict == "clean" and not result.untested


def test_what_stays_rare_is_named_with_the_flag_that_reaches_it(firmware):
    reasons = rarely(firmware, 10, "eor r2, r3", budget=0.002).reasons
    (reason,) = (reason for reason in reasons if "instruction on shares" in reason)
    assert "0x080000" in reason and " in f " in reason
    budget = float(reason.split("--budget ")[1].split(",")[0])
    assert rarely(firmware, 10, "eor r2, r3", budget=budget).leaks


def test_rare_code_on_no_share_is_doubted_only_as_a_rare_way(firmware):
    result = rarely(firmware, 10, "add r1, #1", budget=0.002)
    assert result.reasons and all("rare way out of" in reason for reason in result.reasons)
    assert result.emulated_traces == 15_000
    assert rarely(firmware, 10, "add r1, #1").verdict == "clean"
