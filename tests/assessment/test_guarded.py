"""A mask that is dropped on a way that few traces take leaks in code that all of them run."""

import numpy as np
import pytest

import leaklab
from leaklab._simulation.bench import open_bench
from leaklab._simulation.setup import Setup

BUFFERS = """
key = { size = 4, role = "secret", shares = 2 }
coins = { size = 8, role = "random" }
command = { size = 4, role = "public" }
"""
QUICK = {"model": "value", "traces": 2000, "threads": 1, "classes": ["sparse"]}
#: Each sets the Z flag where the guard is open.
GUARDS = {
    "command": "ldr r2, [r2]; ldr r12, =0x5a17c3e9; cmp r2, r12",
    "coin": "ldrb r2, [r1, #4]; cmp r2, #7",
    "both": "ldrh r2, [r2]; movw r12, #0xc3e9; cmp r2, r12; bne 1f; ldrb r2, [r1, #4]; cmp r2, #7",
}
FORMS = {"branch": "bne 1f; {} r3, {}", "condition": "it eq; {}eq r3, {}"}


def remask(firmware, guard, form, change=("mov", "#0"), buffers=BUFFERS):
    code = f"""
        ldr r3, [r1]; {guard}; {FORMS[form].format(*change)}
        1: ldr r1, [r0]; eor r1, r3; ldr r3, [r0, #4]; eor r1, r3; bx lr; .ltorg
    """
    return firmware(code, buffers, '["key", "coins", "command"]')


def gate(target, **options):
    return leaklab.check(target, **QUICK | options).assessments[0]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("guard", GUARDS)
def test_a_mask_dropped_behind_a_guard_is_found(firmware, guard, form):
    result = gate(remask(firmware, GUARDS[guard], form))
    assert [finding.instruction for finding in result.findings] == ["eor.w r1, r1, r3"]
    assert "sparse-guarded" in result.classes
    assert any("`command` = e9c3" in note for note in result.notes) == (guard != "coin")


@pytest.mark.parametrize("guard", GUARDS)
def test_a_sound_way_is_tested_and_clean(firmware, guard):
    result = gate(remask(firmware, GUARDS[guard], "branch", ("mvn", "r3")))
    assert result.verdict == "clean" and "sparse-guarded" in result.classes


def test_a_constant_input_is_left_as_it_is(firmware):
    buffers = BUFFERS.replace('"public"', '"public", fixed = "00000000", constant = true')
    result = gate(remask(firmware, GUARDS["command"], "branch", buffers=buffers))
    assert result.verdict == "clean" and result.classes == ("sparse",)


def test_a_way_that_stays_rare_is_named_with_the_flag_that_reaches_it(firmware):
    target = remask(firmware, GUARDS["coin"], "condition")
    (reason,) = gate(target, budget=0.01).reasons
    assert "rare way" in reason and " in f " in reason
    assert gate(target, budget=float(reason.split("--budget ")[1].split(",")[0])).leaks


def test_no_traces_are_selected_by_an_excused_secret(firmware):
    # Random keys that take this way have a zero byte, unlike a fixed one.
    code = """
        ldrb r2, [r0]; cbnz r2, start; nop
        start: ldr r3, [r1]; ldr r2, [r1, #4]; end: bx lr
    """
    buffers = BUFFERS.replace(", shares = 2", "")
    extra = 'declassify.f = { reason = "public", kind = "branch" }\nwindow = "f..end"'
    result = gate(firmware(code, buffers, '["key", "coins"]', extra), classes=["dense"])
    assert result.classes == ("dense",)


@pytest.mark.parametrize("traces", [300, 5])
def test_the_ways_are_those_of_the_events(firmware, traces):
    code = "ldrb r2, [r1]; cmp r2, #99; it lo; movlo r3, #1; lsls r2, #31; bne 1f; nop; 1: bx lr"
    rows = np.random.default_rng(1).integers(256, size=(traces, 20), dtype=np.uint8)
    batch = np.arange(traces, dtype=np.uint32), rows
    with open_bench(Setup.of(firmware(code, BUFFERS, '["key", "coins"]'), {})) as bench:
        ways, _, taken = bench.emulator.ways(batch)
        steps = [steps for steps, *_ in bench.emulator.events(batch)[1]]
        assert (bench.emulator.ways(batch, int(ways[1]))[2] == taken[1]).all()
    moved, jumped = (
        np.array(each) for each in zip(*((s[3, 2] > 0, len(s) == 7) for s in steps), strict=True)
    )
    expected = {each.tobytes() for each in (moved, ~moved, jumped, ~jumped) if each.any()}
    assert {row.tobytes() for row in taken} - {np.ones(traces, bool).tobytes()} == expected - {
        np.ones(traces, bool).tobytes()
    }
