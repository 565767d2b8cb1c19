"""Each component against a slow reference, and the findings that it gives."""

import numpy as np
import pytest
import slow_components

import leaklab
from leaklab._inputs.population import FRESH
from leaklab._models.components import COMPONENTS, DESCRIPTIONS
from leaklab._models.model import load_model
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.setup import Setup
from leaklab._simulation.timelines import timelines

#: Every form of 16-bit instruction, in a loop in which the lanes part and rejoin.
NARROW = """
    push {r4-r7}
    sub sp, #16
    ldm r0!, {r2, r3, r4}
    movs r7, #3
1:  ldrb r5, [r0, r7]
    ldrsb r6, [r0, r7]
    adds r6, r2, r5
    subs r2, r6, #5
    eors r3, r2
    lsls r4, r3, #7
    movs r5, r4
    mov r12, r5
    add r3, r12
    rors r2, r5
    lsrs r6, r2, #1
    bcc 2f
    mvns r6, r3
    muls r6, r4
    strb r6, [r1, r7]
    tst r6, r2
2:  sxtb r4, r6
    rev r5, r2
    cmp r5, r3
    str r5, [sp, #4]
    strh r3, [r1, #6]
    ldr r4, [sp, #4]
    cmn r4, r6
    adcs r3, r4
    ldr r6, [r1, #4]
    add r5, sp, #8
    stm r5!, {r2, r3}
    cmp r2, #99
    rsbs r2, r3, #0
    subs r7, #1
    bpl 1b
    add sp, #16
    pop {r4-r7}
    bx lr
"""
PLACED = """
key = { size = 16, role = "secret", symbol = 0x20000000 }
out = { size = 16, role = "output", symbol = 0x20000010 }
"""


def counted(target, engine, traces):
    setup = Setup.of(target, {"engine": engine})
    batch = population_of(setup).batch(np.arange(traces, dtype=np.uint32), FRESH)
    with open_bench(setup) as bench:
        found = timelines(bench.emulator, batch, [[name] for name in COMPONENTS])[1]
    return [timeline.counts.tolist() for timeline in found]


def test_every_component_equals_its_slow_reference(firmware):
    target, seen = leaklab.build(firmware(NARROW, PLACED, core="cortex-m0")), []
    leaklab.trace(target, traces=10, model=lambda e: seen.append(e) or np.zeros(len(e.steps)))
    (events,), wanted = seen, []
    for trace in range(10):
        own = [(i, step) for i, step in enumerate(events.steps) if step.trace_number == trace]
        entry = dict.fromkeys(range(16), 0) | {0: 0x2000_0000, 1: 0x2000_0010}
        entry[13] = int(events.writes[events.writes.register == 13].old[0])
        # Only the last instruction reads the return address, and it is left out.
        rows = slow_components.counts(own[:-1], events.writes, events.accesses, entry)
        wanted.append([[row[name] for name in COMPONENTS] for row in rows])
    assert len({len(rows) for rows in wanted}) > 1 and np.sum(wanted[0], axis=0).all()
    for engine, traces in (("lockstep", 10), ("lockstep", 2), ("unicorn", 10)):
        assert [rows[:-1] for rows in counted(target, engine, traces)] == wanted[:traces]


WIDE = """
    ldm r0, {r2, r3, r12}
    cmp.w r2, r3, ror #3
    mla r12, r2, r3, r12
    ite lt
    strlt.w r12, [r1, #2]
    umullge r2, r3, r12, r2
    teq r2, r3, asr #32
    strd r2, r3, [r1]
    ldrh r2, [r1, #3]
    bx lr
"""


def test_wide_and_conditional_instructions_count_alike_in_a_batch_and_alone(firmware):
    target = leaklab.build(firmware(WIDE))
    batch = counted(target, "lockstep", 12)
    assert batch == counted(target, "unicorn", 12)
    traces = leaklab.trace(target, traces=12)
    a, b, c = traces.inputs["key"].view("<u4").T[:3]
    compared = a - (b >> 3 | b << 29)
    alu, port = (np.array(batch)[:, :, COMPONENTS.index(name)].T for name in ("alu", "port"))
    assert np.array_equal(alu[1], np.bitwise_count(compared))
    assert np.array_equal(alu[2], np.bitwise_count(compared ^ a * b + c))
    assert np.array_equal(port[2], np.bitwise_count(c))


def test_every_component_is_described_and_strict_has_those_of_all_chips():
    assert set(COMPONENTS) <= DESCRIPTIONS.keys()
    strict = load_model("strict", None, None).weights
    assert set(strict.values()) == {1}
    assert {name for name in COMPONENTS if DESCRIPTIONS[name].shown_on} <= strict.keys()
    for name in ("pipeline", "lpc1313", "lpc1114", "sam4s"):
        assert load_model(name, None, None).weights.keys() <= strict.keys()


SHARES = """
key = { size = 4, role = "secret", shares = 2 }
out = { size = 16, role = "public" }
"""
#: The shares go to r4 and r5 without meeting anywhere.
LOADED = """
    ldr r4, [r0]; ldr r2, [r1]; ldr r5, [r0, #4]; ldr r2, [r1]
    .rept 2; eors r2, r3; .endr
"""
#: The code, with a place for the remedy; that remedy; and where the shares meet.
GADGETS = {
    "alu": ("first: mov r6, r4; {}; second: mov r7, r5", "cmp r2, r3", "ALU"),
    "stored": (
        "first: str r4, [r1]; ldr r2, [r1, #8]; {}; second: str r5, [r1, #4]",
        "str r2, [r1, #12]",
        "write buffer",
    ),
    "loaded": (
        "first: ldr r6, [r0]; str r2, [r1]; {}; second: ldr r7, [r0, #4]",
        "ldr r2, [r1]",
        "read buffer",
    ),
    "held_operand": (
        "first: eors r6, r4; adds r2, #1; {}; second: eors r7, r5",
        "eors r2, r3",
        "second operand latch",
    ),
    "port": ("first: movs r4, #0; {}; second: movs r5, #0", "eors r2, r3", "first read port"),
}


def findings(manifest, model, **options):
    options |= {"traces": 600, "fixed_values": 1, "controls": False, "window": "begin..end"}
    return leaklab.tvla(manifest, model=model, separate=True, **options).findings


@pytest.mark.parametrize("component", GADGETS)
def test_a_leak_names_its_partner_and_its_remedy_mends_it(firmware, tmp_path, component):
    code, mend, place = GADGETS[component]
    (model := tmp_path / "alone.toml").write_text(f"[weights]\n{component} = 1")
    leaking, mended = (
        leaklab.build(firmware(f"{LOADED}\nbegin: {code.format(text)}\nend: bx lr", SHARES))
        for text in ("", mend)
    )
    at = {label: leaking.firmware.code_address(label, label) for label in ("first", "second")}
    (finding,) = findings(leaking, model)
    (transition,) = finding.transitions
    assert (finding.address, transition.earlier.address) == (at["second"], at["first"])
    assert place in transition.meet_in and finding.remedy.startswith(DESCRIPTIONS[component].remedy)
    assert finding.shown_on and not findings(mended, model)
    assert any(component in each.components for each in findings(leaking, "strict"))
    assert not findings(leaking, "transition")


def test_bytes_under_one_mask_leak_on_one_chip_and_not_the_other(firmware):
    code = """
        ldr r2, [r0]; ldrb r3, [r1]; mov r12, #0x01010101; mul r3, r3, r12; eors r2, r3
        movs r3, #0; str r3, [r1]; eors r3, r3; eors r3, r3
        begin: mov r3, r2; end: bx lr
    """
    buffers = 'key = { size = 4, role = "secret", fixed = "00000000" }\n'
    manifest = firmware(code, buffers + 'out = { size = 4, role = "random" }')
    (finding,) = [each for each in findings(manifest, "lpc1313") if each.test == "moment"]
    assert finding.components == ("byte_pairs",) and "each byte" in finding.remedy
    assert not [each for each in findings(manifest, "lpc1114") if each.test == "moment"]


@pytest.mark.parametrize(
    ("code", "place"),
    [
        ("first: eors r6, r4; second: eors r7, r5", "ELMO's second operand"),
        ("first: str r4, [r1]; eors r2, r3; second: str r5, [r1, #4]", "ELMO's write bus"),
    ],
)
def test_elmos_findings_have_partners_and_remedies(firmware, elmo_files, code, place):
    target = leaklab.build(firmware(f"{LOADED}\nbegin: {code}\nend: bx lr", SHARES))
    (finding,) = findings(target, "elmo")
    (transition,) = finding.transitions
    assert transition.earlier.address == target.firmware.code_address("first", "first")
    assert transition.meet_in == place
    assert finding.remedy.startswith(DESCRIPTIONS[transition.component].remedy)


TIMED = "ldr r2, [r0]; udiv r3, r2, r2; stm r1, {r2, r3}; bx lr"


def test_a_model_in_time_gives_pulses_by_the_cycle(firmware, tmp_path):
    (model := tmp_path / "timed.toml").write_text(
        "[weights]\nloaded_weight = 2\nstored_weight = 1\n"
        "[time]\nsamples_per_cycle = 2\nlead = 1\npulses.loaded_weight = [0.5, 0, 1]"
    )
    manifest, inputs = firmware(TIMED), {"key": "07" + "00" * 15}
    (samples,) = leaklab.trace(manifest, traces=1, model=model, inputs=inputs).samples
    cycles = leaklab.exec(manifest, inputs=inputs).cycles
    # The load takes two cycles and the division five. The two stores share their four bits.
    wanted = np.zeros((cycles + 1, 2))
    wanted[0, 0], wanted[1, 0], wanted[8:10] = 3, 6, 2
    assert samples.tolist() == wanted.ravel().tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[weights]\nbus = 1\n[time]\npulses.buss = [1]", "did you mean 'bus'"),
        ("[weights]\nbus = 1\n[time]\npulses.bus = [0]", "must not be zero"),
        ("[weights]\nbus = 1\n[time]\nnoise = [1, 2]", "one factor for each"),
        ("[elmo]\n[time]", r"needs \[weights\]"),
    ],
)
def test_a_wrong_time_base_is_refused(tmp_path, text, message):
    (model := tmp_path / "timed.toml").write_text(text)
    with pytest.raises(leaklab.LeaklabError, match=message):
        load_model(model, None, None)


def test_the_gate_tests_a_model_in_time_by_component_and_without_its_noise(firmware):
    options = {"model": "sam4s", "traces": 1000, "fixed_values": 1}
    code = LOADED + "\n{}\nbx lr"
    assert leaklab.check(firmware(code.format(""), SHARES), **options).verdict == "clean"
    (run,) = leaklab.check(firmware(code.format("ldm r0, {r6, r7}"), SHARES), **options).assessments
    assert run.findings[0].components == ("bus", "loaded")
