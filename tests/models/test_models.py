"""Leakage models against values worked by hand, a plain Python model, and Rainbow."""

import sys

import numpy as np
import pytest
from conftest import ROOT
from scipy import stats

import leaklab
from leaklab._models.components import COMPONENTS

WORKED = """
    ldr r2, [r0]
    ldrb r3, [r0, #5]
    strb r3, [r1, #1]
    eor r2, r2, r3, lsl #4
    cmp r2, #0
    it eq
    streq r2, [r1]
    ldr r3, [r0, #2]
    stm r1!, {r2, r3}
    vmov s0, r2
    bx lr
"""
PLACED = """
key = { size = 8, role = "secret", symbol = 0x20000000 }
out = { size = 8, role = "output", symbol = 0x20000010 }
"""
# The words are 0x000000ff and 0x00000f01, so r2 ends as 0x0f and r3 as 0x0f010000.
EXPECTED = {
    "result": [8, 4, 4, 4, 0, 0, 0, 5, 4 + 5 + 3, 4, 0],
    "register": [8, 4, 0, 4, 0, 0, 0, 9, 1, 4, 0],
    "memory": [0, 0, 4, 0, 0, 0, 0, 0, 8 + 5, 0, 0],
    "bus": [8, 11, 1, 0, 0, 0, 0, 12 + 11, 7 + 9, 0, 0],
    "address": [1, 2, 2, 0, 0, 0, 0, 3, 2 + 1, 0, 0],
    # The last is the return address, 0x080ffffd, against r2.
    "operand": [1, 0, 1 + 4, 8, 4 + 4, 0, 0, 5, 1 + 4 + 9, 9, 18],
}


def weighing(tmp_path, text):
    (path := tmp_path / "model.toml").write_text(text)
    return path


@pytest.mark.parametrize("engine", ["lockstep", "unicorn"])
@pytest.mark.parametrize("component", EXPECTED)
def test_each_component_counts_what_it_says(firmware, tmp_path, component, engine):
    model = weighing(tmp_path, f"[weights]\n{component} = 0.5")
    inputs = {"key": "ff000000 010f0000"}
    traces = leaklab.trace(
        firmware(WORKED, PLACED), traces=8, model=model, inputs=inputs, engine=engine
    )
    assert (2 * traces.samples).tolist() == [EXPECTED[component]] * 8


@pytest.mark.parametrize(("name", "count"), [("value", 1), ("transition", 4), ("pipeline", 6)])
def test_the_named_models_add_their_components(firmware, name, count):
    traces = leaklab.trace(
        firmware(WORKED, PLACED), traces=1, model=name, inputs={"key": "ff000000010f0000"}
    )
    assert (
        traces.samples[0].tolist()
        == np.sum([EXPECTED[c] for c in COMPONENTS[:count]], axis=0).tolist()
    )


def transition_in_python(events):
    weight, writes, accesses = np.bitwise_count, events.writes, events.accesses
    trace = events.steps.trace_number[accesses.step]
    on_bus = np.where(np.diff(trace.astype(int), prepend=-1) == 0, np.roll(accesses.after, 1), 0)
    in_registers = weight(writes.new) + weight(writes.old ^ writes.new)
    in_memory = accesses.store * weight(accesses.value) + weight(accesses.before ^ accesses.after)
    return events.per_step(writes, in_registers) + events.per_step(
        accesses, in_memory + weight(on_bus ^ accesses.after)
    )


def test_a_python_model_reproduces_transition_on_whole_firmware():
    options = {"traces": 8, "core": "cortex-m0", "noise": 0.5}
    native = leaklab.trace("mlkem768/shuffled:decrypt", **options)
    plain = leaklab.trace(
        "mlkem768/shuffled:decrypt", model=transition_in_python, engine="unicorn", **options
    )
    assert np.array_equal(native.samples, plain.samples)


def test_a_python_model_in_a_file_is_assessed_and_its_faults_are_named(firmware, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def low_bit(events):\n    return events.per_step(events.writes, events.writes.new & 1)\n"
        "def short(events):\n    return [1]\n"
        "def broken(events):\n    return 1 / 0\n"
    )
    manifest = firmware("ldr r2, [r0]; lsls r2, #1; bx lr")
    result = leaklab.tvla(
        manifest, traces=500, model=weighing(tmp_path, 'python = "mine.py:low_bit"')
    )
    assert [finding.instruction for finding in result.findings] == ["ldr r2, [r0]"]
    for name, message in (
        ("short", "one finite number for each step"),
        ("broken", r"mine.py:6: ZeroDivisionError"),
    ):
        with pytest.raises(leaklab.LeaklabError, match=message):
            leaklab.tvla(manifest, traces=500, model=f"{tmp_path / 'mine.py'}:{name}")


def test_noise_is_gaussian_and_independent(firmware):
    samples = (
        leaklab.trace(firmware(".rept 499; nop; .endr; bx lr"), traces=1000, noise=3).samples / 3
    )
    assert stats.kstest(samples.ravel(), "norm").pvalue > 1e-3
    assert abs(np.mean(samples[1:] * samples[:-1])) < 0.006
    assert abs(np.mean(samples[:, 1:] * samples[:, :-1])) < 0.006


IMPULSE = ".rept 100; nop; .endr; mvn r2, #0; .rept 100; nop; .endr; bx lr"


def through(firmware, tmp_path, chain, traces=1):
    model = weighing(tmp_path, f"[weights]\nresult = 1\n[chain]\n{chain}")
    return leaklab.trace(firmware(IMPULSE), traces=traces, model=model).samples


def test_the_filter_has_its_corner_where_it_is_told(firmware, tmp_path):
    response = np.abs(np.fft.rfft(through(firmware, tmp_path, "lowpass = 0.05")[0], 1000))
    assert response[[0, 50]] == pytest.approx([32, 32 / np.sqrt(2)], rel=0.01)


def test_jitter_adds_up_over_the_trace(firmware, tmp_path):
    arrivals = through(firmware, tmp_path, "jitter = 0.2", traces=2000).argmax(axis=1)
    assert (arrivals.mean(), arrivals.std()) == pytest.approx((100, 0.2 * np.sqrt(100)), abs=0.25)


def test_the_converter_rounds_and_clips(firmware, tmp_path):
    assert set(through(firmware, tmp_path, "bits = 2\nrange = [-4, 26]")[0]) == {-4, 26}
    assert set(through(firmware, tmp_path, "bits = 3\nrange = [0, 70]")[0]) == {0, 30}


def test_a_converter_that_clips_everything_is_not_clean(firmware, tmp_path):
    model = weighing(
        tmp_path, "noise = 1\n[weights]\nresult = 1\n[chain]\nbits = 8\nrange = [500, 600]"
    )
    result = leaklab.tvla(firmware("ldr r2, [r0]; bx lr"), traces=500, model=model)
    assert result.verdict == "inconclusive" and "range" in result.reasons[0]


FOR_RAINBOW = """
    movs r2, #8
    1: ldrb r3, [r0], #1
    ldrh r12, [r0]
    eor r3, r3, r12, ror #5
    muls r3, r2
    strb r3, [r1, r2]
    strh r3, [r1]
    ldr r12, [r1]
    subs r2, #1
    bne 1b
    bx lr
"""


@pytest.mark.parametrize("measure", ["weight", "distance"])
@pytest.mark.parametrize(
    ("name", "option", "field"),
    [
        ("register", "register", "register"),
        ("memory", "mem_value", "value"),
        ("address", "mem_address", "address"),
    ],
)
def test_rainbows_models_equal_rainbow(firmware, monkeypatch, name, option, field, measure):
    import rainbow

    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    from peers import rainbow_trace

    target = leaklab.build(firmware(FOR_RAINBOW))
    leakage = rainbow.HammingWeight() if measure == "weight" else rainbow.HammingDistance()
    reported = [
        event[field]
        for event in rainbow_trace(target, ignored_registers={"pc"}, **{option: leakage})[0]
    ]
    ours = leaklab.trace(target, traces=1, model=f"rainbow-{name}-{measure}").samples[0]
    active = leaklab.trace(
        target,
        traces=1,
        model=lambda e: e.per_step(
            rows := e.writes if name == "register" else e.accesses, np.ones(len(rows))
        ),
    )
    ours = ours[active.samples[0] > 0].tolist()
    # Rainbow takes every register to start at zero, and r0 first changes in the second event.
    if (name, measure) == ("register", "distance"):
        del ours[1], reported[1]
    assert ours == reported and len(ours) >= 40
