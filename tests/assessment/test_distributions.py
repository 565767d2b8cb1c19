"""The gate finds masks that hide every mean, and not the secret."""

import math

import numpy as np
import pytest
from scipy import stats

import leaklab
from leaklab import _native
from leaklab._assessment import distributions
from leaklab._assessment.plan import Plan
from leaklab._assessment.simulated import assess_campaign
from leaklab._simulation.bench import open_bench
from leaklab._simulation.setup import Setup

BUFFERS = """
key = { size = 4, role = "secret", shares = 2 }
coins = { size = 8, role = "random" }
out = { size = 8, role = "output" }
"""
ARGS = '["key", "coins", "out"]'
#: Leaves key ^ r3 in r1, having seen neither the key nor two shares side by side.
REMASK = "ldr r1, [r0]; eor r1, r3; ldr r3, [r0, #4]; eor r1, r3; bx lr"
QUICK = {"model": "value", "traces": 2000, "threads": 1}


def gate(firmware, code, buffers=BUFFERS, **options):
    return leaklab.check(firmware(code, buffers, ARGS), **QUICK | options).assessments[0]


@pytest.mark.parametrize(
    "mask",
    [
        pytest.param("ldr r3, [r1]; sbfx r3, r3, #0, #1", id="one bit for all 32"),
        pytest.param("ldrb r3, [r1]; mov r2, #0x01010101; mul r3, r2", id="one byte for all four"),
        pytest.param("ldrh r3, [r1]; orr r3, r3, r3, lsl #16", id="one half for both"),
    ],
)
def test_a_narrow_mask_is_a_leak_that_no_mean_shows(firmware, mask):
    (finding,) = gate(firmware, f"{mask}; {REMASK}").findings
    assert (finding.test, finding.order, finding.instruction) == (
        "distribution",
        1,
        "eor.w r1, r1, r3",
    )
    assert "narrow" in finding.remedy and finding.gaps[0] > 0
    assert leaklab.tvla(firmware(f"{mask}; {REMASK}", BUFFERS, ARGS), **QUICK).verdict == "clean"


def test_a_whole_mask_is_clean_on_every_seed(firmware):
    built = leaklab.build(firmware(f"ldr r3, [r1]; {REMASK}", BUFFERS, ARGS))
    assert all(leaklab.check(built, seed=seed, probing=True, **QUICK).passed for seed in range(5))


def test_two_shares_that_one_instruction_moves_are_two_values(firmware):
    assert gate(firmware, "ldrd r2, r3, [r0]; bx lr").verdict == "clean"


def test_two_shares_in_one_word_are_one_value(firmware):
    result = gate(firmware, "ldr r2, [r0]; bx lr", BUFFERS.replace("size = 4", "size = 2"))
    assert [finding.test for finding in result.findings] == ["distribution"]


def test_a_transition_has_a_distribution_too(firmware):
    code = "ldr r3, [r1]; sbfx r3, r3, #0, #1; ldr r1, [r0]; eor r1, r3; ldr r3, [sp, #-4]; ldr r1, [r0, #4]; bx lr"
    (finding,) = [
        f for f in gate(firmware, code, model="transition").findings if f.test == "distribution"
    ]
    assert finding.components == ("register",) and finding.transitions[0].meet_in == "r1"


def test_probing_finds_two_bits_that_the_weight_hides(firmware):
    # One of the mask's 32 bits is a copy of another.
    code = f"ldr r3, [r1]; bfi r3, r3, #17, #1; {REMASK}"
    assert gate(firmware, code).verdict == "clean"
    (finding,) = gate(firmware, code, probing=True).findings
    assert (finding.test, finding.gaps) == ("bits", (pytest.approx(0.5, abs=0.08),))


def test_probing_finds_one_bit_of_three_shares(firmware):
    code = """
        ldr r3, [r1]; bic r3, #4; ldr r1, [r0]; eor r1, r3; ldr r2, [r0, #4]; eor r1, r2
        ldr r3, [r0, #8]; bx lr
    """
    buffers = BUFFERS.replace("shares = 2", "shares = 3")
    assert gate(firmware, code, buffers).verdict == "clean"
    (finding,) = gate(firmware, code, buffers, probing=True).findings
    assert (finding.test, finding.order, finding.partner.instruction) == (
        "bits",
        2,
        "eor.w r1, r1, r2",
    )


@pytest.mark.parametrize("traces", [300, 7])
def test_histograms_and_bits_are_those_of_the_events(firmware, traces):
    code = "ldrd r2, r3, [r0]; and r2, r3; orr r3, r3, r2, lsl #3; mvn r1, #0; movs r1, #0; bx lr"
    setup = Setup.of(firmware(code, BUFFERS, ARGS), {"model": "value"})
    _, campaign = assess_campaign(setup, Plan(200, separate=True, fixed_values=1))
    sums, batch = campaign.positions, campaign.classes.batch(np.arange(traces, dtype=np.uint32), 0)
    with open_bench(setup) as bench:
        written = np.array(
            [
                writes[np.lexsort(writes.T[1::-1]), 3]
                for _, writes, _ in bench.emulator.events(batch)[1]
            ]
        ).T
        histograms = _native.Histograms(np.ones(len(sums.grid.addresses), np.uint32))
        histograms.add(bench.emulator, batch, sums.model, sums.table, 0)
        keys, _, bins = histograms.exceeding(-math.inf)
        bits = _native.bit_rows(bench.emulator, batch, sums.model, sums.table, keys)
    assert bins[:, :33].tolist() == [
        np.bincount(np.bitwise_count(row), minlength=33).tolist() for row in written
    ]
    by_trace = np.unpackbits(bits.view(np.uint8), axis=1, bitorder="little")[:, :traces]
    np.testing.assert_array_equal(
        by_trace, (written[:, None] >> np.arange(32)[:, None] & 1).reshape(-1, traces)
    )


def test_the_deviate_is_that_of_pearsons_test(firmware):
    setup = Setup.of(
        firmware("ldr r2, [r0]; bx lr", BUFFERS.replace("size = 4", "size = 2"), ARGS),
        {"model": "value"},
    )
    _, campaign = assess_campaign(setup, Plan(200, separate=True, classes=["sparse"]))
    histograms = _native.Histograms(np.ones(2, np.uint32))
    with open_bench(setup) as campaign.bench:
        for side in (0, 1):
            distributions.fill(campaign, histograms, range(100), side, side)
    _, (deviate,), (bins,) = histograms.exceeding(-math.inf)
    table = bins.reshape(2, 33)
    assert deviate == pytest.approx(
        stats.norm.isf(stats.chi2_contingency(table[:, table.any(axis=0)]).pvalue), rel=0.03
    )


def test_the_bound_on_equal_distributions_is_never_reached_and_that_on_others_is():
    draw, shares = np.random.default_rng(1).multinomial, stats.binom.pmf(range(33), 32, 0.5)
    assert distributions.evidence_of(draw(500, shares, (5000, 2)).astype(float)).max() == 0
    apart = np.stack([draw(5000, shares, 20), draw(5000, np.roll(shares, 3), 20)], axis=1)
    assert distributions.evidence_of(apart.astype(float)).min() > 20


def test_a_measurement_chain_loses_no_check(firmware, tmp_path):
    # The weight of the loaded key and its distance from all ones add up to a constant.
    (model := tmp_path / "m.toml").write_text(
        "[weights]\nresult = 1\nregister = 1\n[chain]\nlowpass = 0.4\n"
    )
    result = leaklab.check(
        firmware("mvn r2, #0; ldr r2, [r0]; bx lr"), model=model, traces=500
    ).assessments[0]
    (finding,) = result.findings
    assert finding.components == ("result", "register") and finding.paths and finding.transitions
    assert result.to_json()["separate"] is True


def test_masks_that_the_firmware_draws_itself_are_tested_too(firmware):
    code = "ldr r3, [r1]; sbfx r3, r3, #0, #1; ldr r1, [r0]; eor r1, r3; masked: mov r2, r1; end: bx lr"
    buffers = BUFFERS.replace(", shares = 2", "")
    (finding,) = gate(firmware, code, buffers, window="masked..end").findings
    assert finding.test == "distribution"


def test_one_weak_bit_of_a_word_needs_no_flag(firmware):
    # One bit of the mask is set a quarter of the time, which moves the mean weight by an eighth.
    code = f"ldrd r3, r2, [r1]; orn r2, r2, #4; and r3, r2; {REMASK}"
    (finding,) = gate(firmware, code, traces=4000).findings
    assert (finding.test, finding.instruction) == ("bits", "eor.w r1, r1, r3")
