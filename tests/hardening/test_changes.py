"""Every wipe and rewrite, applied wherever it can be, keeps what a program computes."""

import random

import pytest
from conftest import need

from leaklab._hardening import rewrites
from leaklab._hardening.assembly.instructions import mask_of
from leaklab._hardening.equivalence import compare_outputs
from leaklab._hardening.program import read_program
from leaklab._hardening.search import Search
from leaklab._hardening.wipes import KINDS
from leaklab._hardening.workshop import Workshop
from leaklab._simulation.setup import Setup

BUFFERS = 'key = { size = 64, role = "secret" }\nout = { size = 128, role = "output" }'
NARROW = [
    "{two} {a}, {b}", "muls {a}, {b}", "{sum} {a}, {b}, {c}", "{sum} {a}, #7", "lsls {a}, {b}, #3", "mvns {a}, {b}", "uxtb {a}, {b}", "mov {a}, {b}",
    "movs {a}, #9", "cmp {a}, {b}", "mov r12, {a}", "add {a}, r12", "ldr {a}, [r6, #8]", "ldrb {a}, [r6, #5]", "str {a}, [r7, #{slot}]",
    "strh {a}, [r7, #26]", "push {{r1, r3}}; pop {{r0, r2}}", "stm r7!, {{r0, r2, r5}}; subs r7, #12", "ldm r6!, {{r1, r4}}; subs r6, #8",
    "movs {a}, #{slot}; str {b}, [r7, {a}]", "ldr {a}, =0x1234567", "b{if} 1f; eors {a}, {b}; 1:", "bl keeps_r3", "mov {a}, r6; ldr {a}, [{a}]",
]  # fmt: skip
WIDE = [
    "{three} {a}, {b}, {c}", "{three}s {a}, {b}, {c}, ror #5", "mla {a}, {b}, {c}, {a}", "umull r0, r8, {b}, {c}", "umlal r1, r2, {b}, {c}", "bfi {a}, {b}, #3, #9",
    "movt {a}, #77", "rrx {a}, {b}", "ite {if}; add{if} {a}, {b}; ldr{else} {b}, [r6, #4]", "itt {if}; cmp{if} {a}, {b}; str{if} {a}, [r7, #{slot}]",
    "ldrd r0, r3, [r6, #16]", "mov r2, r6; ldrd r2, r4, [r2]", "strd {a}, {b}, [sp, #-8]!; ldrd r1, r5, [sp], #8", "mov r1, r6; ldm r1, {{r0, r1, r3}}",
    "add r8, r7, #40; stmdb r8!, {{r2, r4}}", "cbz {a}, 1f; adds {b}, #1; 1:", "uadd8 {a}, {b}, {c}; sel {b}, {a}, {c}", "vmov s0, {a}; vmov {b}, s0",
]  # fmt: skip


def random_code(rng, is_wide, length):
    def line():
        a, b, c = (f"r{number}" for number in rng.sample(range(6), 3))
        yes, no = rng.choice([("eq", "ne"), ("hs", "lo"), ("mi", "pl"), ("ge", "lt")])
        names = {
            "two": rng.choice(["eors", "adcs", "sbcs", "orrs", "rors", "bics"]),
            "sum": rng.choice(["adds", "subs"]),
            "three": rng.choice(["eor", "add", "adc", "rsb", "orn"]),
        }
        form = rng.choice(NARROW + WIDE * is_wide)
        return form.format_map(
            names
            | {"a": a, "b": b, "c": c, "if": yes, "else": no, "slot": 4 * rng.randrange(6, 30)}
        )

    body = "\n".join(line() for _ in range(length))
    return f"""
        push {{r4-r7, lr}}; mov r2, r8; push {{r2}}; mov r6, r0; mov r7, r1; mov r12, r0
        ldm r0, {{r0-r5}}; cmp r0, r1; beq 9f
        {body}
        9: stm r7!, {{r0-r5}}; pop {{r2}}; mov r8, r2; movs r0, #0; pop {{r4-r7, pc}}
        keeps_r3: adcs r0, r1; bx lr
    """


def opened(target, scratch, compiler="clang"):
    setup = Setup.of(target, {"threads": 1, "compiler": compiler})
    program = read_program(setup.target, setup.target.manifest.sources, scratch)
    return setup, Search(Workshop(setup, [], scratch), program, None, 0)


@pytest.mark.parametrize("seed", range(4))
def test_random_changes_keep_the_outputs(firmware, tmp_path, seed):
    need("arm-none-eabi-gcc")
    rng, is_wide = random.Random(seed), seed % 2
    target = firmware(random_code(rng, is_wide, 60), BUFFERS, core="m4" if is_wide else "m0")
    setup, search = opened(target, tmp_path, "gcc" if seed & 2 else "clang")
    program, actions = search.program, set()
    for number in rng.choices(list(program.instructions), k=150):
        ways = [
            way(program, number, "")
            for way in (
                rewrites.swap,
                rewrites.widen,
                rewrites.split,
                rewrites.detour,
                rewrites.add_index,
            )
        ]
        ways += [
            rewrites.rename(program, number, "", 0, rng.randrange(2)),
            *rewrites.reorderings(program, number, "", bool),
        ]
        if ways := list(filter(None, ways)):
            program = program.rewritten([rewrite := rng.choice(ways)])
            actions |= {made.note[0] for each in rewrite.values() for made in each if made.note}
    assert {"renamed", "moved", "split", "computed elsewhere"} <= actions
    # So many wipes also put branches and literals out of reach.
    wipes = {
        number: dict.fromkeys(rng.sample(list(KINDS), 4), "") for number in program.instructions
    }
    build = search.build(wipes, program)
    assert "lengthened" in build.texts[0].plain() or is_wide
    assert compare_outputs(setup, build.setup, 100_000)["unicorn"] == 20


@pytest.mark.parametrize("core", ["m0", "m4"])
@pytest.mark.parametrize("compiler", ["clang", "gcc"])
def test_jump_tables_survive(firmware, tmp_path, core, compiler):
    need("arm-none-eabi-gcc")
    cases = "".join(
        f"case {n}: out[{n}] = key[{n + 1}] * {n + 3} ^ key[{n}] >> {n}; break;" for n in range(7)
    )
    code = f"void f(uint32_t *key, volatile uint32_t *out) {{ switch (*key & 15) {{ {cases} }} }}"
    setup, search = opened(firmware(code, BUFFERS, core=core), tmp_path, compiler)
    kinds = KINDS if core == "m4" else ["register", "load", "second"]
    build = search.build(
        {number: dict.fromkeys(kinds, "") for number in search.program.instructions}
    )
    assert (core, compiler) != ("m4", "gcc") or "tbh" in build.texts[0].plain()
    compare_outputs(setup, build.setup, 100_000)


def test_a_register_that_a_caller_keeps_across_a_call_is_not_dead(firmware, tmp_path):
    code = "push {lr}; mov r12, r1; bl g; str r0, [r12]; pop {pc}; g: ldr r0, [r0]; bx lr"
    _, search = opened(firmware(code), tmp_path)
    (load,) = (n for n, own in search.program.instructions.items() if own.name == "ldr")
    dead = search.program.dead_before(load)
    assert dead & mask_of("r2, r3") == mask_of("r2, r3") and not dead & mask_of("r12, r4, r11, lr")
