"""Cycle estimates against the timing tables in Arm's Technical Reference Manuals."""

import functools

import pytest
from conftest import ASSEMBLY_HEAD

import leaklab

CORES = ("cortex-m0", "cortex-m0+", "cortex-m3", "cortex-m4")
#: The pipeline refill, which the manuals of ARMv7-M cores put at 1 to 3.
P = 2
_ = None
#: Cycles on each core. r0 and r1 are zero, r2 is an address in RAM, and Z is clear.
TABLE = {
    "adds r0, r1": (1, 1, 1, 1),
    "lsls r0, r1": (1, 1, 1, 1),
    "muls r0, r1": (1, 1, 1, 1),
    "rev r0, r1": (1, 1, 1, 1),
    "ldr r0, [r2]": (2, 2, 2, 2),
    "ldrb r0, [r2, r1]": (2, 2, 2, 2),
    "str r0, [r2]": (2, 2, 1, 1),
    "str r0, [r2, r1]": (2, 2, 2, 2),
    "ldm r2!, {r0, r1, r3}": (4, 4, 4, 4),
    "push {r0, r1}; pop {r0, r1}": (6, 6, 6, 6),
    "b 1f; nop; 1:": (3, 2, 1 + P, 1 + P),
    "bne 1f; nop; 1:": (3, 2, 1 + P, 1 + P),
    "beq 1f; 1:": (1, 1, 1, 1),
    "bl leaf": (4 + 3, 3 + 2, 2 + 2 * P, 2 + 2 * P),
    # BL, PUSH of 1 + N, and POP of 4 + N, 3 + N or 1 + N + P.
    "bl framed": (4 + 3 + 6, 3 + 3 + 5, 7 + 2 * P, 7 + 2 * P),
    "mrs r0, primask": (4, 3, 2, 2),
    "dmb": (4, 3, 1, 1),
    "isb": (4, 3, 1 + P, 1 + P),
    "ldr r0, [r2]; ldr r1, [r2, #4]": (4, 4, 3, 3),
    "ldr r0, [r2, r1]; str r0, [r2, r1]": (4, 4, 3, 3),
    "str r2, [r2]; ldr r0, [r2]; ldr r1, [r0]": (6, 6, 5, 5),
    "ldrd r0, r1, [r2]": (_, _, 3, 3),
    "mla r0, r1, r1, r0": (_, _, 2, 1),
    "cbz r0, 1f; nop; 1:": (_, _, 1 + P, 1 + P),
    "cbnz r0, 1f; nop; 1:": (_, _, 2, 2),
    "it eq; ldreq r0, [r2]": (_, _, 2, 2),
    "tbb [pc, r0]; .byte 1, 1": (_, _, 2 + P, 2 + P),
    "umaal r0, r1, r2, r3": (_, _, _, 1),
    "smlad r0, r1, r2, r3": (_, _, _, 1),
    "vadd.f32 s0, s1, s2": (_, _, _, 1),
    "vmla.f32 s0, s1, s2": (_, _, _, 3),
    "vdiv.f32 s0, s1, s2": (_, _, _, 14),
    "vsqrt.f32 s0, s1": (_, _, _, 14),
    "vldr s0, [r2]": (_, _, _, 2),
    "vldr d0, [r2]": (_, _, _, 3),
    "vmov r0, r1, s0, s1": (_, _, _, 2),
}
#: The least and the most that an instruction takes.
RANGES = {
    ("cortex-m3", "udiv r0, r0, r1"): (2, 12),
    ("cortex-m4", "udiv r0, r0, r1"): (2, 12),
    ("cortex-m4", "sdiv r0, r0, r1"): (2, 12),
    ("cortex-m3", "umull r0, r3, r0, r1"): (3, 5),
    ("cortex-m3", "smull r0, r3, r0, r1"): (3, 5),
    ("cortex-m3", "umlal r2, r3, r0, r1"): (4, 7),
    ("cortex-m3", "smlal r2, r3, r0, r1"): (4, 7),
    ("cortex-m4", "umull r0, r3, r0, r1"): (1, 1),
    ("cortex-m4", "smlal r2, r3, r0, r1"): (1, 1),
}
OPERANDS = (0, 1, 0x1234, 0x7FFF_FFFF, 0x8000_0000)


@pytest.fixture(scope="module")
def cycles(tmp_path_factory):
    """Each core has one image, with a function for each piece of code."""
    folder = tmp_path_factory.mktemp("cycles")

    @functools.cache
    def image(core):
        codes = ["", *(code for code, row in TABLE.items() if row[CORES.index(core)])]
        codes += [code for other, code in RANGES if other == core]
        frame = "case{}: push {{r4, lr}}; ldm r0, {{r0, r1}}; cmp r2, #0; {}; nop; pop {{r4, pc}}"
        lines = [frame.format(*each) for each in enumerate(codes)]
        lines += ["leaf: bx lr", "framed: push {r4, lr}; pop {r4, pc}"]
        (folder / f"{core}.S").write_text(ASSEMBLY_HEAD + "\n".join(lines) + "\n")
        return codes

    @functools.cache
    def build(core, code):
        (folder / "case.toml").write_text(
            f'sources = ["{core}.S"]\ncore = "{core}"\ncall = "case{image(core).index(code)}"\n'
            'args = ["pair", 0, "ram"]\n[buffers]\npair = { size = 8, role = "public" }\n'
            'ram = { size = 16, role = "output" }'
        )
        return leaklab.build(folder / "case.toml")

    def measure(core, code, operands=(0, 0), engine="lockstep"):
        inputs = {"pair": b"".join(word.to_bytes(4, "little") for word in operands)}
        runs = (leaklab.exec(build(core, c), inputs=inputs, engine=engine) for c in (code, ""))
        return next(runs).cycles - next(runs).cycles

    return measure


@pytest.mark.parametrize("core", CORES)
def test_the_tables(cycles, core):
    expected = {code: count for code, row in TABLE.items() if (count := row[CORES.index(core)])}
    assert {code: cycles(core, code) for code in expected} == expected


@pytest.mark.parametrize(("core", "code"), RANGES)
def test_operands_decide_within_the_range(cycles, core, code):
    found = [cycles(core, code, (left, right)) for left in OPERANDS for right in OPERANDS]
    least, most = RANGES[core, code]
    assert (min(found), max(found)) == (least, most)


def test_a_longer_quotient_takes_longer_on_any_engine(cycles):
    fast, reference = (
        [cycles("cortex-m4", "udiv r0, r0, r1", (1 << bit, 1), engine) for bit in range(3, 32, 4)]
        for engine in ("lockstep", "unicorn")
    )
    assert fast == reference == sorted(set(fast))
