"""The lockstep engine against Unicorn, on random encodings in random states."""

import os
import random
from collections import Counter

import capstone
import numpy as np
import pytest

import leaklab
from leaklab._models.model import load_model
from leaklab._simulation.bench import open_bench
from leaklab._simulation.setup import Setup

SLOT_HALFWORDS = 24
NOP = 0xBF00
SCRATCH = 0x2000_0400
LANES = 12
DEFAULT = load_model("transition", 0, None).native()
CASES = int(os.environ.get("LEAKLAB_TEST_CASES", "150"))

# Loads every register and flag from `state`, runs the slot, and reads the flags back.
HARNESS = f"""
    push {{r4-r7, lr}}
    ldr r1, =saved_sp
    mov r2, sp
    str r2, [r1]
    sub sp, #256
#if __ARM_FP
    vldm r0!, {{s0-s31}}
    ldr r1, [r0]
    vmsr fpscr, r1
#else
    adds r0, #128
#endif
    ldm r0!, {{r1-r7}}
    mov r8, r2
    mov r9, r3
    mov r10, r4
    mov r11, r5
    mov r12, r6
    mov lr, r7
    ldm r0!, {{r1}}
#if __ARM_FEATURE_DSP
    msr APSR_nzcvqg, r1
#else
    msr APSR_nzcvq, r1
#endif
    ldm r0, {{r0-r7}}
slot:
    .rept {SLOT_HALFWORDS}
    nop
    .endr
    mrs r0, apsr
#if __ARM_FP
    vmrs r1, fpscr
#endif
    ldr r1, =saved_sp
    ldr r1, [r1]
    mov sp, r1
    pop {{r4-r7, pc}}
    .ltorg
    .bss
saved_sp: .space 4
    .text
"""
BUFFERS = f"""
state = {{ size = 192, role = "public" }}
scratch = {{ size = 2048, role = "public", symbol = {SCRATCH - 512} }}
"""
MEMORY = """
max_instructions = 2000
[memory]
flash = { start = 0x08000000, size = 8192 }
ram = { start = 0x20000000, size = 8192 }
"""
EDGES = [0, 1, 2, 31, 32, 33, 255, 256, 0x7F, 0x80, 0x7FFF, 0x8000, 0xFFFF, 0x7FFFFFFF, 1 << 31]
EDGES += [0xFFFFFFFF, 0x80008000, 0x7FFF7FFF, 0x80808080, 0x7F7F7F7F, 0xFFFF0000]
FLOATS = [0, 1, 0x007FFFFF, 0x00800000, 0x7F7FFFFF, 0x7F800000, 0x7FC00001, 0x7F800001, 0x3F800000]
FLOATS += [0x3F000000, 0x3FC00000, 0x4F000000, 0x4F800000, 0x477FE000, 0x33800000, 0x7C007C01]

# Fixed bits, and a mask of those that are drawn. Each set of rows spans one group of encodings.
NARROW = [(0x0000, 0x3FFF), (0x4000, 0x03FF), (0x4400, 0x03FF), (0xA000, 0x0FFF), (0xB000, 0x0FFF)]
NARROW_MEMORY = [
    (0x4800, 0x07FF),
    (0x5000, 0x0FFF),
    (0x6000, 0x1FFF),
    (0x8000, 0x1FFF),
    (0xC000, 0x0FFF),
]
FAMILIES = {
    "narrow": NARROW,
    "narrow memory": NARROW_MEMORY,
    "shifted register": [(0xEA000000, 0x01FF7FFF), (0xEAC00000, 0x000F7FEF), (0xEA4F0000, 0x00307FFF)],
    "immediate": [(0xF0000000, 0x05FF7FFF), (0xF2000000, 0x04EF7FFF), (0xF3000000, 0x00EF7FDF), (0xF3200000, 0x008F0F0F)],
    "register": [(0xFA00F000, 0x007F0F0F), (0xFA00F080, 0x007F0F3F), (0xFA80F080, 0x003F0F3F), (0xFA91F081, 0x00200F30)],
    "parallel": [(0xFA80F000, 0x007F0F7F)],
    "multiply": [(0xFB000000, 0x007FFF1F), (0xFB00F000, 0x007F0F3F), (0xFB100000, 0x000FFF3F)],
    "long multiply": [(0xFB800000, 0x006FFF0F), (0xFB90F0F0, 0x002F0F0F), (0xFBC00080, 0x001FFF7F), (0xFBE00060, 0x000FFF0F)],
    "single memory": [(0xF8000800, 0x017FF7FF), (0xF8000000, 0x017FF03F), (0xF8800000, 0x017FF0FF)],
    "multiple memory": [(0xE8000000, 0x01BF5FFF), (0xE8400000, 0x01BFFF3F), (0xE8D00F4F, 0x000FF010), (0xE8500F00, 0x000FF00F)],
    "float": [(0xEE000A00, 0x00FFF0EF), (0xEEB00A40, 0x004FF0AF), (0xEEB00A00, 0x004FF00F)],
    "float moves": [(0xEE000A10, 0x003FF180), (0xEC400A10, 0x001FF12F), (0xEEE10A10, 0x0010F000)],
    "float memory": [(0xEC000A00, 0x01FFF10F)],
    "system": [(0xF3EF8000, 0x00000F1B), (0xF3808000, 0x000F0C13), (0xF3BF8F0F, 0x00000070), (0xB660, 0x0013)],
}  # fmt: skip


V8_FAMILIES = {
    "float of FPv5": [(0xFE000A00, 0x007FF0AF), (0xFE800A00, 0x004FF0EF), (0xFEB80A40, 0x0047F0AF), (0xEEB60A40, 0x0041F0AF)],
    "ordered memory": [(0xE8D00F8F, 0x000FF070), (0xE8C00F8F, 0x000FF030), (0xE8C00FC0, 0x000FF03F)],
    "test of a target": [(0xE840F000, 0x000F0FC0), (0xE97FE97F, 0)],
}  # fmt: skip


def draw_encoding(rng, family):
    fixed, free = rng.choice((FAMILIES | V8_FAMILIES)[family])
    word = fixed | rng.getrandbits(32) & free
    return [word >> 16, word & 0xFFFF] if word > 0xFFFF else [word]


def draw_states(rng, pointers, fpscr_bits=0xF7C00000, apsr_bits=0xF80F0000):
    """Lanes' inputs. Registers in `pointers` lead into the scratch area, and the rest are small."""
    is_uniform, step = rng.random() < 0.3, rng.choice([1, 4, 4])

    def core(register):
        if pointers is None:
            return rng.choice([rng.choice(EDGES), rng.getrandbits(32), rng.getrandbits(6)])
        offset = 4 * register + step if is_uniform else step * rng.randrange(24)
        return offset + SCRATCH * (register in pointers)

    def floating():
        near_one = rng.randrange(100, 160) << 23 | rng.getrandbits(23) & rng.choice([~0, 0x780000])
        return (
            rng.choice([rng.choice(FLOATS), rng.getrandbits(31), near_one, near_one])
            | rng.getrandbits(1) << 31
        )

    rows = []
    for _ in range(LANES):
        words = [floating() for _ in range(32)] + [rng.getrandbits(32) & fpscr_bits]
        words += [
            *map(core, (8, 9, 10, 11, 12, 14)),
            rng.getrandbits(32) & apsr_bits,
            *map(core, range(8)),
        ]
        rows.append(np.array(words, "<u4").tobytes() + rng.randbytes(2048))
    return np.arange(LANES, dtype=np.uint32), np.frombuffer(b"".join(rows), np.uint8).reshape(
        LANES, -1
    )


class Rig:
    def __init__(self, firmware, core):
        self.target = leaklab.build(firmware(HARNESS, BUFFERS, '["state"]', MEMORY, core))
        self.slot = self.target.firmware.code_address("slot", "slot")
        self.setups = [
            Setup.of(self.target, {"engine": e, "threads": 1}) for e in ("lockstep", "unicorn")
        ]

    def agree(self, halfwords, batch, moves_data=False):
        """Whether both engines ran it. They must give the same events, or both refuse."""
        code = np.array(halfwords + [NOP] * (SLOT_HALFWORDS - len(halfwords)), "<u2").tobytes()
        self.target.layout.write(self.slot, code)
        results = []
        for setup in self.setups:
            try:
                with open_bench(setup, outputs=True) as bench:
                    outcomes, events = bench.emulator.events(batch)
                    # Events ask for addresses, which the default loads and stores do not keep.
                    if moves_data:
                        plain, samples, *_ = bench.emulator.record(batch, DEFAULT)
                        events += [plain, [each[np.newaxis].astype(int) for each in samples]]
                results.append([a.tolist() for arrays in (outcomes, *events) for a in arrays])
            except leaklab.LeaklabError as error:
                if "unsupported instruction" in str(error):
                    return False
                results.append(str(error))
        ours, theirs = results
        where = f"{[hex(half) for half in halfwords]} {mnemonics(halfwords)}"
        if isinstance(ours, str) or isinstance(theirs, str):
            assert type(ours) is type(theirs), (
                f"{where}: {ours if isinstance(ours, str) else theirs}"
            )
            return False
        for own, other in zip(ours[2:] + ours[:2], theirs[2:] + theirs[:2], strict=True):
            assert len(own) == len(other), where
            for row, other_row in zip(own, other, strict=True):
                assert row == other_row, f"{where}: {[hex(v) for v in row + other_row][:16]}"
        return True


def mnemonics(halfwords):
    reader = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
    return [f"{i[2]} {i[3]}" for i in reader.disasm_lite(np.array(halfwords, "<u2").tobytes(), 0)]


def pointers_for(family, halfwords):
    if "memory" not in family:
        return None
    if len(halfwords) == 2:
        return {halfwords[0] & 15}
    return {halfwords[0] >> 8 & 7} if halfwords[0] >= 0xC000 else {halfwords[0] >> 3 & 7}


@pytest.mark.parametrize("family", FAMILIES | V8_FAMILIES)
def test_random_encodings_agree(firmware, family):
    core = "cortex-m33" if family in V8_FAMILIES else "cortex-m4"
    rig, rng, ran = Rig(firmware, core), random.Random(family), 0
    for _ in range(CASES):
        halfwords = draw_encoding(rng, family)
        # From fixed point, VCVT rounds to nearest in any mode; Unicorn wrongly obeys the FPSCR.
        from_fixed = halfwords[0] & 0xFFBE == 0xEEBA
        batch = draw_states(
            rng, pointers_for(family, halfwords), 0xF7000000 if from_fixed else 0xF7C00000
        )
        if rng.random() < 0.3 and family in FAMILIES:
            halfwords = [0xBF08 | rng.randrange(14) << 4, *halfwords]
        ran += rig.agree(halfwords, batch, "memory" in family)
    assert ran > CASES // 8


@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m3", "cortex-m23", "cortex-m33"])
def test_other_cores_agree(firmware, core):
    rig, rng, ran = Rig(firmware, core), random.Random(core), Counter()
    is_baseline = core in ("cortex-m0", "cortex-m23")
    for family in [*FAMILIES, *V8_FAMILIES, "narrow", "narrow memory"] * (CASES // 15):
        halfwords = draw_encoding(rng, family)
        # The baseline cores have no Q flag, but Unicorn's keep one.
        if is_baseline and halfwords[0] & 0xFFF0 == 0xF380:
            continue
        # Unicorn's Cortex-M33 has two security states, and shows in CONTROL which used the FPU.
        if core == "cortex-m33" and family == "system":
            continue
        apsr_bits = 0xF0000000 if is_baseline else 0xF8000000
        states = draw_states(rng, pointers_for(family, halfwords), 0xF7000000, apsr_bits)
        ran[family] += rig.agree(halfwords, states)
    assert ran["narrow"] and ran["narrow memory"]
    assert bool(ran["parallel"]) == bool(ran["float of FPv5"]) == (core == "cortex-m33")
    assert bool(ran["shifted register"]) != is_baseline
    assert bool(ran["ordered memory"]) == (core in ("cortex-m23", "cortex-m33"))


@pytest.mark.parametrize(
    ("core", "encoding", "said"),
    [
        ("cortex-m33", 0xEE310B02, "Cortex-M7"),  # vadd.f64
        ("cortex-m33", 0xEF220844, "Helium"),  # vadd.i32 q0, q1, q2
        ("cortex-m33", 0xED901F00, "Helium"),  # vldrw.u32
        ("cortex-m33", 0xEA50210D, "ARMv8.1-M"),  # lsll r0, r1, r2
        ("cortex-m33", 0xEA518002, "ARMv8.1-M"),  # csel
        ("cortex-m33", 0xF040E001, "ARMv8.1-M"),  # dls
        ("cortex-m33", 0xF3EF8088, "other security state"),  # mrs r0, msp_ns
        ("cortex-m4", 0xFE800A81, "FPv5"),  # vmaxnm.f32
        ("cortex-m4", 0xE8D01FAF, "ARMv8-M"),  # lda
        ("cortex-m23", 0xEB010002, "Cortex-M23"),  # add.w
    ],
)
def test_an_instruction_of_another_core_is_named_as_such(firmware, core, encoding, said):
    with pytest.raises(leaklab.LeaklabError, match=said):
        leaklab.exec(firmware(f".inst.w {encoding:#x}\nbx lr", core=core))


def test_sequences_with_flags_and_divergence_agree(firmware):
    """Flags that nothing reads are skipped, and lanes part at branches and rejoin."""
    rig, rng, ran = Rig(firmware, "cortex-m4"), random.Random(1), 0
    for _ in range(CASES):
        halfwords = []
        while len(halfwords) < SLOT_HALFWORDS - 8:
            body = [rng.randrange(0x0040, 0x4400) for _ in range(rng.randint(1, 4))]
            condition = rng.randrange(14)
            halfwords += rng.choice([
                body,
                [0xD000 | condition << 8 | len(body) - 1, *body],
                [0xB100 | rng.getrandbits(1) << 11 | len(body) - 1 << 3 | rng.randrange(8), *body],
                [0xBF00 | condition << 4 | (rng.getrandbits(len(body)) | 1) << 4 - len(body), *body],
            ])  # fmt: skip
        ran += rig.agree(halfwords, draw_states(rng, None))
    assert ran > CASES * 0.9


@pytest.mark.parametrize("size", ["", "b", "h"])
def test_exclusive_stores_agree(firmware, size):
    code = f"""
        ldr r2, [r0]
        ldrex{size} r3, [r1]
        lsls r3, r2, #31
        it mi
        clrexmi
        strex{size} r3, r2, [r1]
        strex{size} r12, r0, [r1]
        add r3, r3, r12, lsl #1
        str r3, [r1, #4]
        bx lr
    """
    ours, theirs = (
        leaklab.trace(firmware(code), traces=16, model="pipeline", engine=engine)
        for engine in ("lockstep", "unicorn")
    )
    assert set(ours.outputs["out"][:, 4]) == {2, 3}
    assert np.array_equal(ours.outputs["out"], theirs.outputs["out"])
    assert np.array_equal(ours.samples, theirs.samples)


# One of every mnemonic in ARMv7E-M and FPv4-SP that a call can run, as the assembler encodes it.
THREE = """add adc sub sbc rsb and bic orr orn eor lsl lsr asr ror mul sdiv udiv sel usad8 qadd qsub qdadd
qdsub smulbb smulbt smultb smultt smulwb smulwt smuad smuadx smusd smusdx smmul smmulr sxtab sxtah
sxtab16 uxtab uxtah uxtab16 pkhbt pkhtb"""
PARALLEL = [
    p + k
    for p in ("s", "q", "sh", "u", "uq", "uh")
    for k in ("add8", "add16", "sub8", "sub16", "asx", "sax")
]
FOUR = """mla mls umull smull umlal smlal umaal usada8 smlabb smlabt smlatb smlatt smlawb smlawt smlad smladx
smlsd smlsdx smmla smmlar smmls smmlsr smlalbb smlalbt smlaltb smlaltt smlald smlaldx smlsld smlsldx"""
TWO = "mov mvn rrx cmp cmn tst teq rev rev16 revsh rbit clz sxtb sxth sxtb16 uxtb uxth uxtb16"
TRANSFERS = (
    "ldr ldrb ldrh ldrsb ldrsh ldrt ldrbt ldrht ldrsbt ldrsht str strb strh strt strbt strht ldrex"
)
FLOAT_THREE = "vadd vsub vmul vnmul vdiv vmla vmls vnmla vnmls vfma vfms vfnma vfnms"
FLOAT_TWO = """vabs.f32 vneg.f32 vsqrt.f32 vmov.f32 vcmp.f32 vcmpe.f32 vcvt.s32.f32 vcvtr.u32.f32 vcvt.f32.s32
vcvtb.f16.f32 vcvtt.f32.f16"""
REST = """ssat r2, #9, r3, lsl #2; usat r2, #9, r3, asr #2; ssat16 r2, #5, r3; usat16 r2, #5, r3; bfi r2, r3, #3, #9
bfc r2, #3, #9; ubfx r2, r3, #3, #9; sbfx r2, r3, #3, #9; movw r2, #999; movt r2, #999; addw r2, r3, #999
subw r2, r3, #999; adr.w r2, f; ldrd r2, r3, [r0]; strd r2, r3, [r1]; ldm r0, {r2, r3}; stm r1, {r2, r3}
stmdb sp!, {r2, r3}; ldmdb sp, {r2, r3}; pop {r2, r3}; pld [r0]; pli [r0]; dmb; dsb; isb; nop.w; sev
dbg #0; cpsid i; cpsie i; vpush {s0-s3}; vpop {d0-d1}; vldm r0, {s0-s3}; vstm r1, {d0}; vldr d1, [r0]
vstr s1, [r1]; vmov r2, r3, d1; vmov s4, s5, r2, r3; vmov.32 d2[1], r2; vmov r2, s1; vmov.f32 s1, #1.5
vcvt.s16.f32 s1, s1, #3; vcvt.f32.u32 s1, s1, #9; vcmp.f32 s1, #0; vmrs APSR_nzcv, fpscr
ldr r2, 1f; ldrd r2, r3, 1f; vldr s0, 1f; movs r2, #0; tbh [pc, r2, lsl #1]; .short 1; b.w 2f
.balign 4; 1: .word 1, 2; 2: bx lr"""


def test_every_mnemonic_runs(firmware):
    lines = ["ldm r0, {r2, r3, r12}"]
    lines += [f"ldr r3, [r0, #4]; {name} r2, r3, r12" for name in [*THREE.split(), *PARALLEL]]
    lines += [f"{name} r2, r3, r12, r2" for name in FOUR.split()]
    lines += [f"{name} r2, r3" for name in TWO.split()]
    lines += [f"{name} r2, [r0, #4]" for name in TRANSFERS.split()]
    lines += ["vldm r0, {s0-s3}", *(f"{name}.f32 s0, s1, s2" for name in FLOAT_THREE.split())]
    lines += [f"{name} s0, s1" for name in FLOAT_TWO.split()]
    manifest = firmware("\n".join([*lines, REST]))
    ours, theirs = (
        leaklab.trace(manifest, traces=16, model="pipeline", engine=engine)
        for engine in ("lockstep", "unicorn")
    )
    assert ours.samples.shape[1] > len(lines)
    assert np.array_equal(ours.samples, theirs.samples)
