"""n shares are tested at order n - 1, across any distance, on the tuples that the data flow chooses."""

import itertools
import random

import numpy as np
import pytest

import leaklab
from leaklab._assessment import tuple_choice, tuples
from leaklab._assessment.detection import Detector
from leaklab._assessment.plan import Plan
from leaklab._assessment.simulated import assess_campaign
from leaklab._findings.excuses import Excuses
from leaklab._simulation.bench import open_bench
from leaklab._simulation.setup import Setup

ARGS = '["key", "coins"]'
QUICK = {"model": "value", "threads": 1, "classes": ["zeros", "ones"]}
FAR = ".rept 1600; add r3, #1; .endr"


def buffers(shares, words=1, coins=64):
    return f'key = {{ size = {4 * words}, role = "secret", shares = {shares} }}\ncoins = {{ size = {coins}, role = "random" }}'


def gate(firmware, code, shares, **options):
    return leaklab.check(firmware(code, buffers(shares), ARGS), **QUICK | options).assessments[0]


def test_three_shares_apart_are_clean_at_second_order(firmware):
    result = gate(firmware, "ldr r1, [r0]; ldr r2, [r0, #4]; ldr r3, [r0, #8]; bx lr", 3)
    assert (result.verdict, result.order) == ("clean", 2)


def test_two_of_three_shares_joined_leak_with_the_third_however_far_it_is(firmware):
    code = f"ldr r1, [r0]; ldr r2, [r0, #4]; eor r1, r2; {FAR}; ldr r2, [r0, #8]; bx lr"
    (finding,) = gate(firmware, code, 3).findings
    assert (finding.order, finding.test, finding.instruction) == (2, "tuple", "ldr r2, [r0, #8]")
    assert finding.partner.instruction == "eor.w r1, r1, r2"
    assert gate(firmware, code, 3, order=1).verdict == "clean"


def test_four_shares_are_tested_in_triples(firmware):
    code = "ldr r1, [r0]; ldr r2, [r0, #4]; {}; ldr r2, [r0, #8]; ldr r3, [r0, #12]; bx lr"
    sound, joined = (gate(firmware, code.format(step), 4) for step in ("nop", "eor r1, r2"))
    assert (sound.verdict, sound.order, sound.traces) == ("clean", 3, 40_000)
    (finding,) = joined.findings
    assert finding.order == 3 and len(finding.others) == 2


def test_five_shares_claim_more_than_is_tested(firmware):
    code = "ldr r1, [r0]; bx lr"
    assert "--order 3 accepts that" in gate(firmware, code, 5).reasons[0]
    assert gate(firmware, code, 5, order=3).verdict == "clean"


def test_tvla_reaches_two_shares_at_any_distance(firmware, tmp_path):
    manifest = firmware(f"ldr r1, [r0]; {FAR}; ldr r2, [r0, #4]; bx lr", buffers(2), ARGS)
    options = QUICK | {"order": 2, "bivariate": True, "traces": 1000, "controls": False}
    assert leaklab.tvla(manifest, **options).leaks
    assert leaklab.tvla(manifest, distance=1000, **options).verdict == "clean"
    # In time order there is no data flow to follow.
    (model := tmp_path / "m.toml").write_text(
        "[weights]\nresult = 1\n[chain]\nbits = 8\nrange = [0, 255]\n"
    )
    (reason,) = leaklab.tvla(manifest, **options | {"model": model}).reasons
    assert "--distance 1601" in reason


def test_the_sensitivity_is_that_of_the_order_tested(firmware):
    """Leaks of the stated number of bits are found, and those of a quarter of that are not."""
    code = """
        ldr r3, [r1]; lsl r3, #{bits}; ldr r1, [r0]; eor r1, r3; ldr r2, [r0, #4]; eor r1, r2
        ldr r3, [r0, #8]; bx lr
    """
    first, second = (gate(firmware, code.format(bits=1), 3, order=order) for order in (1, 2))
    assert second.verdict == "clean" and second.detectable_effect > 5 * first.detectable_effect
    assert 4 < second.detectable_bits < 7
    assert gate(firmware, code.format(bits=round(second.detectable_bits) + 1), 3).leaks


def test_too_few_traces_for_the_order_are_inconclusive(firmware):
    assert (
        "whole word could go unseen"
        in gate(firmware, "ldr r1, [r0]; bx lr", 4, traces=2000).reasons[0]
    )


# Three times a mask is as good a mask, though the data flow cannot tell.
MIXED = "ldr r3, [r1]; mov r2, #3; mul r3, r2; ldr r2, [r0]; eor r3, r2; ldr r2, [r0, #4]; mul r3, r3; eor r3, r2; ldr r2, [r0, #8]"
MANY_TUPLES = f"{MIXED}; mul r3, r3; ldr r1, [r1, #4]; .rept 150; mla r1, r3, r2, r1; ror r1, #7; .endr; bx lr"


def test_what_is_beyond_the_budget_is_inconclusive_and_names_the_flag(firmware):
    (reason,) = gate(firmware, MANY_TUPLES, 3, budget=0.001).reasons
    budget = float(reason.split("--budget ")[1].split(",")[0])
    assert "--memory" not in reason
    assert not gate(firmware, MANY_TUPLES, 3, budget=4 * budget).reasons


def test_tuples_that_outgrow_the_memory_name_that_flag(firmware):
    (reason,) = gate(firmware, MANY_TUPLES, 3, memory=1).reasons
    memory = int(reason.split("--memory ")[1].split(";")[0])
    assert not gate(firmware, MANY_TUPLES, 3, memory=memory).reasons


def random_gadget(seed):
    """Mostly linear steps on the shares of one word and on fresh masks, through registers and memory."""
    pick, lines = random.Random(seed), ["push {r4-r7, lr}", "sub sp, #16"]
    for _ in range(22):
        d, n, m = (f"r{pick.randrange(2, 8)}" for _ in range(3))
        lines.append(
            pick.choice(
                [f"ldr {d}, [r0, #{4 * pick.randrange(3)}]"] * 4
                + [f"ldr {d}, [r1, #{4 * pick.randrange(3)}]"] * 2
                + [f"eor {d}, {n}, {m}"] * 4
                + [
                    f"and {d}, {n}, {m}",
                    f"add {d}, {n}, {m}",
                    f"uxtb {d}, {n}",
                    f"eor {d}, {n}, {m}, lsl #8",
                ]
                + [f"str {n}, [sp]", f"strb {n}, [sp, #1]", f"ldr {d}, [sp]"]
            )
        )
    return "; ".join([*lines, "add sp, #16", "pop {r4-r7, pc}"])


@pytest.mark.parametrize(("model", "seeds"), [("value", range(12)), ("strict", range(12, 18))])
def test_no_pair_that_leaks_is_left_out_by_the_data_flow(firmware, model, seeds):
    """The reference is NumPy's covariance of every pair of samples."""
    functions = "".join(f"\n.global g{s}\n.thumb_func\ng{s}: {random_gadget(s)}" for s in seeds)
    built, leaking, chosen, possible = (
        leaklab.build(firmware(f"bx lr{functions}", buffers(3), ARGS)),
        0,
        0,
        0,
    )
    for seed in seeds:
        setup = Setup.of(built.altered(call=f"g{seed}"), {"model": model, "threads": 1})
        plan = Plan(8000, order=2, bivariate=True, separate=True, classes=["zeros"], explain=False)
        _, campaign = assess_campaign(setup, plan)
        with open_bench(setup) as campaign.bench:
            detector = Detector(campaign, Excuses(None), 0)
            choice = tuple_choice.choose_tuples(campaign, detector, plan, 10**6)
            columns = np.flatnonzero(campaign.positions.varies & ~detector.leaking)
            rows_of = tuple_choice.centred_rows(
                campaign.bench, campaign, columns, np.zeros(len(columns), np.float32), 4000
            )
            rows = [
                np.hstack(rows_of(batch))[:, :4000]
                for _, batch in campaign.tiles(range(8000), 4000, [0, 1])
            ]
            (totals,) = tuples._sum_products(campaign, choice, range(8000), [0])
        random_secret, zero_secret = (each - each.mean(axis=1, keepdims=True) for each in rows)
        gap = (zero_secret @ zero_secret.T - random_secret @ random_secret.T) / 4000
        spread = (
            zero_secret**2 @ zero_secret.T**2 + random_secret**2 @ random_secret.T**2
        ) / 4000**2
        # Of equal samples the choice keeps one.
        name = {
            column: row.tobytes() for column, row in zip(columns.tolist(), rows[0], strict=True)
        }
        tested = {
            frozenset(map(name.get, pair)) for pair in choice.columns[choice.tuples[0]].tolist()
        }
        for a, b in np.argwhere(np.triu(np.abs(gap) > 6.5 * np.sqrt(spread), 1)).tolist():
            pair = frozenset(map(name.get, columns[[a, b]].tolist()))
            assert len(pair) == 1 or pair in tested, (
                seed,
                divmod(columns[[a, b]], len(campaign.sums.channels)),
            )
            leaking += 1
        chosen, possible = (
            chosen + len(tested),
            possible + len(list(itertools.combinations(set(name.values()), 2))),
        )
        centred = rows[0][np.searchsorted(columns, choice.columns)] - choice.centres[:, np.newaxis]
        products = centred[choice.tuples[0]].astype(np.float64).prod(axis=1)
        np.testing.assert_allclose(
            totals[0], np.stack([products.sum(1), (products**2).sum(1)], 1), rtol=1e-4, atol=0.1
        )
    assert leaking > 10 and chosen < possible / 2
