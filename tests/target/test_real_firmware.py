"""What real firmware relies on, with the same literal answers on all four engines.

Renode takes seconds to start, so each image holds many cases, and runs once on each engine.
"""

import functools
import textwrap
from typing import NamedTuple

import numpy as np
import pytest
from conftest import ASSEMBLY_HEAD, missing

import leaklab
from leaklab._simulation import engines

SLOT = 8
TRACES = 4
SECRETS = "00000000\n01000000\n"


class Case(NamedTuple):
    """Code that may use r0 to r7 and finds the secret's address in r7, and r0, r1... after it."""

    code: str
    expected: list[int]


ANY_CORE = {
    "set_up_runs_first_with_its_arguments": Case("ldr r0, =prepared; ldr r0, [r0]", [0x77]),
    "data_and_bss_are_fresh_in_every_trace": Case(
        "ldr r2, =initialised; ldr r0, [r2]; ldr r3, =cleared; ldr r1, [r3]; str r3, [r2];"
        "str r2, [r3]",
        [0xCAFE, 0],
    ),
    "arguments_on_the_stack": Case("ldr r0, [sp, #24]; ldr r1, [sp, #28]", [5, 0xFFFFFFFA]),
    "stub_returns_a_value": Case("movs r0, #9; bl get_tick", [1234]),
    "stub_does_nothing": Case("movs r0, #9; bl uart_send", [9]),
    "randombytes_fills_exactly_its_length": Case(
        "ldr r4, =noise; adds r0, r4, #1; movs r1, #6; bl randombytes; ldrb r1, [r4];"
        "ldrb r2, [r4, #7]",
        [0, 0, 0],
    ),
    "rng_is_enabled_and_ready": Case(
        "ldr r2, =0x50060800; movs r0, #4; str r0, [r2]; ldr r0, [r2]; ldr r1, [r2, #4]", [4, 1]
    ),
    "peripheral_reads_its_constant": Case(
        "ldr r4, =0x40023800; str r4, [r4]; ldr r0, [r4]; ldrb r1, [r4, #1]; movs r2, #2;"
        "ldrsh r2, [r4, r2]; ldm r4!, {r3, r5}",
        [0x8765_4321, 0x43, 0xFFFF_8765, 0x8765_4321, 0x4002_3808],
    ),
    "barriers": Case("movs r0, #1; dmb; dsb; isb", [1]),
    "primask_starts_clear": Case("mrs r0, primask; cpsid i; mrs r1, primask", [0, 1]),
    "status_register": Case("ldr r0, =0xA0000000; msr apsr_nzcvq, r0; mrs r0, apsr", [0xA000_0000]),
    "further_ram": Case(
        "ldr r2, =0x10000FF8; ldr r0, [r2]; ldr r1, =0x11223344; str r1, [r2]; ldrb r1, [r2, #2]",
        [0, 0x22],
    ),
    "process_stack": Case(
        "mov r4, sp; ldr r5, =0x20001000; msr psp, r5; movs r0, #2; msr control, r0; isb;"
        "push {r4}; mrs r0, psp; mrs r1, msp; subs r1, r4; mrs r2, control; mov r3, sp;"
        "movs r6, #0; msr control, r6; isb; mov r6, sp; subs r4, r6; mrs r5, psp",
        [0x2000_0FFC, 0, 2, 0x2000_0FFC, 0, 0x2000_0FFC],
    ),
    "systick_counts_down_and_wraps": Case(
        "ldr r4, =0xE000E010; movs r0, #99; str r0, [r4, #4]; str r0, [r4, #8]; movs r0, #5;"
        "str r0, [r4]; ldr r2, [r4, #8]; .rept 10; nop; .endr; ldr r3, [r4, #8]; subs r2, r3;"
        "1: ldr r0, [r4]; lsrs r1, r0, #16; beq 1b; ldr r1, [r4]",
        [0x1_0005, 5, 12],
    ),
    "system_control_block": Case("ldr r1, =0xE000ED08; str r1, [r1]; ldr r0, [r1]", [0]),
    "code_in_ram": Case("ldr r1, =in_ram + 1; blx r1", [33]),
}
THUMB2 = {
    "cpacr": Case(
        "ldr r2, =0xE000ED88; ldr r0, [r2]; orr r1, r0, #3; str r1, [r2]; ldr r1, [r2]",
        [0x00F0_0000, 0x00F0_0003],
    ),
    "cycle_counter_advances": Case(
        "ldr r2, =0xE0001004; movs r0, #0; str r0, [r2]; nop; nop; ldr r0, [r2]; .rept 10; nop;"
        ".endr; ldr r1, [r2]",
        [3, 15],
    ),
    "basepri": Case("mrs r0, basepri; movs r1, #0x40; msr basepri, r1; mrs r1, basepri", [0, 0x40]),
    "bit_banding": Case(
        "ldr r3, =bits; lsls r2, r3, #5; orr r2, #0x22000000; movs r0, #1; str r0, [r2, #4 * 9];"
        "strb r0, [r2, #4 * 31]; ldr r0, [r3]; ldr r1, [r2, #4 * 9]; ldrb r2, [r2, #4 * 8]",
        [0x8000_0200, 1, 0],
    ),
    "unaligned_access": Case(
        "ldr r3, =ramp; ldr r0, [r3, #1]; ldrsh r1, [r3, #7]; str r0, [r3, #2]; ldr r2, [r3, #4]",
        [0x0403_0201, 0xFFFF_8807, 0x0706_0403],
    ),
    "unaligned_access_across_pages": Case(
        "ldr r3, =0x20007FFE; ldr r0, =0x11223344; str r0, [r3]; ldr r0, [r3]; ldrh r1, [r3, #2]",
        [0x1122_3344, 0x1122],
    ),
    "exclusive_access": Case(
        "ldr r3, =lock; ldrex r0, [r3]; strex r0, r3, [r3]; strex r1, r0, [r3]; ldr r2, [r3];"
        "subs r2, r3",
        [0, 1, 0],
    ),
    "load_in_an_it_block": Case(
        "movs r0, #0; cmp r0, #0; it eq; ldreq r3, [r7]; movs r2, #1; b 1f; nop;"
        "1: adds r0, #5; adds r0, #2",
        [7],
    ),
    "device_in_an_it_block": Case(
        "ldr r3, =0x40023800; movs r1, #1; movs r2, #2; cmp r1, r1; itet eq; ldreq r0, [r3];"
        "movne r1, #5; moveq r2, #6",
        [0x8765_4321, 1, 6],
    ),
    "table_branch": Case("movs r0, #1; tbb [pc, r0]; .byte 1, 2; adds r0, #10; adds r0, #20", [21]),
    "condition_on_a_secret": Case(
        "ldr r1, [r7]; cmp r1, #0; ite eq; ldreq r2, [r7]; addne r2, #1; movs r0, #0", [0]
    ),
    "loads_of_every_kind": Case(
        "ldr r5, =table; ldrb r0, [r5, #4]; ldrd r1, r2, [r5]; ldm r5, {r3, r4, r6}",
        [0xB2, 0xA1, 0xB2, 0xA1, 0xB2],
    ),
}
CORTEX_M4 = {
    "fpu_registers_start_clear": Case("vmov r0, s31; vmov s31, r7", [0]),
    "fpu_registers_hold_words": Case(
        "movs r2, #7; movs r3, #8; vmov s4, s5, r2, r3; vpush {s4-s5}; vpop {d8}; vmov r1, r0, d8",
        [8, 7],
    ),
    "fpu_loads_from_further_ram": Case(
        "ldr r2, =0x10000010; movs r0, #3; movs r1, #4; strd r0, r1, [r2]; vldm r2, {s1-s2};"
        "vmov r1, r0, s1, s2",
        [4, 3],
    ),
    "single_precision": Case(
        "vmov.f32 s0, #1.0; vmov.f32 s1, #3.0; vdiv.f32 s2, s0, s1; vsqrt.f32 s3, s1;"
        "vfma.f32 s0, s1, s1; vcvt.s32.f32 s0, s0; vmov r0, r1, s2, s3; vmov r2, s0",
        [0x3EAA_AAAB, 0x3FDD_B3D7, 10],
    ),
    "float_comparison": Case(
        "vmov.f32 s0, #1.0; vcmp.f32 s0, #0; vmrs APSR_nzcv, fpscr; ite gt; movgt r0, #1;"
        "movle r0, #2",
        [1],
    ),
    "dsp": Case(
        "ldr r4, =0x00020003; ldr r5, =0xFFFF0005; smlad r0, r4, r5, r4; pkhbt r1, r4, r5, lsl #16;"
        "usub16 r2, r4, r5; uadd16 r3, r4, r5; sel r3, r4, r5",
        [0x0002_0010, 0x0005_0003, 0x0003_FFFE, 0x0002_0005],
    ),
    "a_thousand_instructions": Case(
        ".rept 500; nop; .endr; .rept 500; eors r0, r0; .endr",
        [0],
    ),
}
V8 = {
    "acquire_and_release": Case(
        "ldr r3, =ordered; movs r0, #7; stl r0, [r3]; lda r1, [r3]; ldaex r2, [r3];"
        "stlex r0, r3, [r3]; ldab r4, [r3]; uxtb r3, r3; subs r3, r4",
        [0, 7, 7, 0],
    ),
    "stack_limit": Case(
        "mrs r0, psplim; movs r1, #0x18; msr psplim, r1; mrs r1, psplim", [0, 0x18]
    ),
    "what_baseline_takes_from_thumb2": Case(
        "movw r0, #1000; movt r0, #1; movs r1, #7; udiv r1, r0, r1; cbnz r1, 1f; movs r0, #0;"
        "1: b.w 2f; movs r0, #0; 2: nop",
        [0x1_03E8, 9505],
    ),
}
FPV5 = {
    "fpv5": Case(
        "vmov.f32 s0, #2.5; vmov.f32 s1, #-3.5; vcvta.s32.f32 s2, s0; vrintm.f32 s3, s1;"
        "vminnm.f32 s4, s0, s1; cmp r0, r0; vseleq.f32 s5, s0, s1; vmov r0, r1, s2, s3;"
        "vmov r2, r3, s4, s5",
        [3, 0xC080_0000, 0xC060_0000, 0x4020_0000],
    ),
}
RANDOM = (
    "ldr r4, =noise; movs r0, r4; movs r1, #8; bl randombytes; bl random_word; ldr r1, [r4];"
    "ldr r2, [r4, #4]; ldr r3, =0x50060808; ldr r3, [r3]"
)
SUPPORT = """
.macro function name; .global \\name; .type \\name, %function
\\name:
.endm
function prepare; ldr r1, =prepared; str r0, [r1]; bx lr; .ltorg
function get_tick; udf #0
function uart_send; udf #0
function randombytes; udf #0
function random_word; udf #0
.balign 4
table: .word 0xA1, 0xB2, 0xC3
.data
.balign 4
initialised: .word 0xCAFE
ramp: .byte 0, 1, 2, 3, 4, 5, 6, 7, 0x88, 9, 10, 11
in_ram: movs r0, #33; bx lr
.bss
.balign 4
prepared: .space 4
cleared: .space 4
bits: .space 4
lock: .space 4
noise: .space 8
ordered: .space 4
"""
MANIFEST = """
sources = ["image.S"]
core = "{core}"
call = "f"
args = ["secret", "out", 3, 4, 5, -6]
setup = [{{ call = "prepare", args = [0x77] }}]
[stubs]
get_tick = 1234
uart_send = "return"
randombytes = "randombytes"
random_word = "random_word"
[buffers]
secret = {{ size = 4, role = "secret", file = "secrets.txt" }}
out = {{ size = {size}, role = "output" }}
[memory]
flash = {{ start = {flash}, size = 0x40000 }}
ram = {{ start = 0x20000000, size = {ram} }}
regions = [{{ start = 0x10000000, size = 0x1000 }}]
peripherals = [{{ start = 0x40023800, size = 0x400, reads = 0x87654321 }}]
rng = 0x50060800
"""
MAINLINE = {name: case for name, case in THUMB2.items() if name != "bit_banding"}
#: The cases, the start of flash and the size of RAM.
IMAGES = {
    "cortex-m0": (ANY_CORE, 0x0800_0000, 0x2400),
    "cortex-m0+": (ANY_CORE, 0, 0x4_0000),
    "cortex-m3": (ANY_CORE | THUMB2, 0, 0xA_0000),
    "cortex-m4": (ANY_CORE | THUMB2 | CORTEX_M4, 0x0800_0000, 0x2_0000),
    "cortex-m23": (ANY_CORE | V8, 0, 0x2_0000),
    "cortex-m33": (ANY_CORE | MAINLINE | CORTEX_M4 | V8 | FPV5, 0, 0x2_0000),
}


class Run(NamedTuple):
    #: By case, the registers after it in each trace.
    registers: dict[str, list[list[int]]]
    events: leaklab.Events
    target: leaklab.Target

    def steps_of(self, case, trace=0):
        """The indices of the steps that ran the case's own code."""
        start, end = (self.target.firmware.code_address(f"{case}{s}", "") for s in ("", "_end"))
        steps = self.events.steps
        inside = (steps.address >= start) & (steps.address < end)
        return np.flatnonzero(inside & (steps.trace_number == trace))


def source(codes):
    lines = ["push {r3-r7, lr}; mov r8, r0; mov r9, r1"]
    for name, code in codes.items():
        lines += ["mov r7, r8", f"{name}: {code}", f"{name}_end: mov r7, r9; stm r7!, {{r0-r6}}"]
        lines += [f"adds r7, #{4 * (SLOT - 7)}; mov r9, r7; b 9f; .ltorg; 9:"]
    body = "\n".join([*lines, "pop {r3-r7, pc}", ".size f, . - f"])
    return ASSEMBLY_HEAD + body + textwrap.dedent(SUPPORT)


@pytest.fixture(params=engines.ENGINES)
def engine(request):
    return request.param if engines.is_installed(request.param) else missing(request.param)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    @functools.cache
    def build(core):
        cases, flash, ram = IMAGES[core]
        codes = {name: case.code for name, case in cases.items()} | {"random": RANDOM}
        folder = tmp_path_factory.mktemp("image")
        (folder / "image.S").write_text(source(codes))
        (folder / "secrets.txt").write_text(SECRETS)
        size = 4 * SLOT * len(codes)
        (folder / "image.toml").write_text(
            MANIFEST.format(core=core, flash=flash, ram=ram, size=size)
        )
        return list(codes), leaklab.build(folder / "image.toml")

    @functools.cache
    def attempt(engine, core):
        (names, target), seen = build(core), []

        def keep(events):
            seen.append(events)
            return np.zeros(len(events.steps))

        try:
            traces = leaklab.trace(target, traces=TRACES, engine=engine, model=keep, threads=1)
        except leaklab.LeaklabError as error:
            return error
        words = traces.outputs["out"].view("<u4").reshape(TRACES, -1, SLOT).swapaxes(0, 1)
        return Run(dict(zip(names, words.tolist(), strict=True)), *seen, target)

    def once(engine, core):
        if isinstance(done := attempt(engine, core), Exception):
            raise done
        return done

    return once


@pytest.mark.parametrize(
    ("core", "case"), [(core, case) for core, (cases, *_) in IMAGES.items() for case in cases]
)
def test_answer(run, engine, core, case):
    expected = IMAGES[core][0][case].expected
    found = [registers[: len(expected)] for registers in run(engine, core).registers[case]]
    assert found == [expected] * TRACES


@pytest.mark.parametrize("core", IMAGES)
def test_every_event_is_as_on_the_fast_engine(run, engine, core):
    found, expected = run(engine, core).events, run("lockstep", core).events
    for kind in ("steps", "writes", "accesses"):
        assert getattr(found, kind).tolist() == getattr(expected, kind).tolist()


@pytest.mark.parametrize("core", IMAGES)
def test_randomness_comes_from_the_seed(run, engine, core):
    drawn = [registers[:4] for registers in run(engine, core).registers["random"]]
    assert drawn == [registers[:4] for registers in run("lockstep", core).registers["random"]]
    assert len({word for words in drawn for word in words}) == 4 * TRACES


def test_another_seed_gives_other_randomness_and_masks_off_gives_none(run):
    target = run("lockstep", "cortex-m0").target
    cases = ({}, {"seed": 1}, {"masks": False})
    first, second, off = (leaklab.exec(target, **o).buffers["out"][-4 * SLOT :][:16] for o in cases)
    assert first != second and off == bytes(16)


def test_every_instruction_gives_one_sample_at_its_own_address(run, engine):
    done = run(engine, "cortex-m4")
    steps = done.events.steps[done.steps_of("a_thousand_instructions")]
    assert steps.encoding.tolist() == [0xBF00] * 500 + [0x4040] * 500
    assert set(np.diff(steps.address)) == {2}


def test_an_it_block_gives_as_many_samples_either_way(run, engine):
    done = run(engine, "cortex-m4")
    steps = (done.steps_of("condition_on_a_secret", trace) for trace in range(TRACES))
    executed = {tuple(done.events.steps.executed[indices].tolist()) for indices in steps}
    assert executed == {(1, 1, 1, 1, 0, 1), (1, 1, 1, 0, 1, 1)}


def test_every_load_is_seen(run, engine):
    done = run(engine, "cortex-m4")
    accesses = done.events.accesses
    rows = accesses[np.isin(accesses.step, done.steps_of("loads_of_every_kind"))]
    table = done.target.firmware.symbol("table", "").value
    assert rows.width.tolist() == [4, 1, 4, 4, 4, 4, 4]
    assert rows.value.tolist() == [table, 0xB2, 0xA1, 0xB2, 0xA1, 0xB2, 0xC3]
    assert (rows.address[1:] - table).tolist() == [4, 0, 4, 0, 4, 8]


FAULTS = {
    "unmodelled peripheral": (
        "cortex-m4",
        "nop\nldr r0, =0x40011004\nstr r0, [r0]\nbx lr",
        r"f \(.*case0.S:9\).*: write to unmapped address 0x40011004; .* `\[memory\]` .* `stubs`",
    ),
    "unaligned on ARMv6-M": (
        "cortex-m0",
        "ldr r0, =0x20000002\nldr r0, [r0]\nbx lr",
        r"case0.S:8.*: unaligned access to 0x20000002",
    ),
    "instruction that the core lacks": (
        "cortex-m0",
        "nop\n.inst.w 0xFBB0F0F1\nbx lr",
        r"udiv r0, r0, r1`: unsupported instruction 0xfbb0f0f1: ARMv6-M lacks it; check `core`",
    ),
    "unaligned transfer of several words": (
        "cortex-m3",
        "ldr r0, =0x20000002\nldm r0, {r1, r2}\nbx lr",
        r"case0.S:8.*: unaligned access to 0x20000002",
    ),
    "DSP instruction on a Cortex-M3": (
        "cortex-m3",
        "nop\n.inst.w 0xFB210002\nbx lr",
        r"smlad r0, r1, r2, r0`: unsupported instruction 0xfb210002",
    ),
    "write to flash": (
        "cortex-m4",
        "ldr r0, =0x08000100\nstr r0, [r0]\nbx lr",
        r"case0.S:8.*: write to flash at 0x08000100",
    ),
    "too little RAM": (
        "cortex-m3",
        "sub sp, #0x20000\npush {lr}\npop {pc}",
        r"case0.S:7.*: stack overflow: SP reached 0x1fffffe0; .* `ram` under `\[memory\]`",
    ),
    "jump into nothing": (
        "cortex-m4",
        "ldr r0, =0x30000001\npush {r0}\npop {pc}",
        r"case0.S:9.*: jump to 0x30000000, where there is no Thumb code",
    ),
    "endless loop": (
        "cortex-m4",
        "1: adds r0, #1\nb 1b",
        r"f \(.*: no return after 20000000 instructions, .* `max_instructions`",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_names_its_place_and_remedy(firmware, engine, fault):
    core, code, message = FAULTS[fault]
    with pytest.raises(leaklab.LeaklabError, match=message):
        leaklab.exec(firmware(code, core=core), engine=engine)
