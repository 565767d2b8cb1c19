"""Lanes that part ways stay right, and line up again by program position."""

import numpy as np
import pytest
from conftest import need

import leaklab

BUFFERS = """
key = { size = 4, role = "secret" }
coins = { size = 64, role = "random" }
out = { size = 4, role = "output" }
"""
ARGS = '["key", "coins", "out"]'
# Each runs a random while, and leaves a number in `sum`.
DETOURS = {
    "nested loops": "for (int i = 0; i < (coins[0] & 7); i++) for (int j = 0; j < (coins[i + 1] & 3); j++) sum = sum * 3 + j;",
    "early exits": "for (int i = 0; i < 40; i++) { if (coins[i] < 40) break; if (coins[i] & 1) continue; sum += twice(i); }",
    "switch": """for (int i = 0; i < 6; i++) switch (coins[i] & 7) { case 0: sum += 9; break; case 1: sum = twice(sum); break;
        case 2: sum ^= 77; case 3: sum *= 5; break; case 4: sum -= coins[9]; break; case 5: sum >>= 1; break; case 6: i++; }""",
    "function pointers": "for (int i = 0; i < 4; i++) sum = (coins[i] & 1 ? twice : fibonacci)(coins[i + 4] & 7);",
    "recursion": "sum = fibonacci(coins[0] % 8);",
    "two ways into a loop": "int i = coins[0] & 7; if (coins[1] & 1) goto inside; while (i > 0) { sum += twice(i); inside: sum ^= 5; i--; }",
    "computed goto": """static void *const ways[] = {&&one, &&two, &&done, &&one}; int i = 0; one: sum += 3; goto *ways[coins[i++ & 63] & 3];
        two: sum *= 7; goto *ways[coins[i++ & 63] & 3]; done:;""",
}  # fmt: skip
PROGRAM = """
    __attribute__((noinline)) uint32_t twice(uint32_t x) { __asm__ volatile(""); return 2 * x; }
    __attribute__((noinline)) uint32_t fibonacci(uint32_t n) {
        return n < 2 ? n : fibonacci(n - 1) + twice(fibonacci(n - 2));
    }
    __attribute__((noinline)) uint32_t detour(const volatile uint8_t *coins) {
        volatile uint32_t sum = 1;
        DETOUR
        return sum;
    }
    void f(const volatile uint32_t *key, const uint8_t *coins, uint32_t *out) {
        *out = detour(coins);
        (void)*key;
    }
"""


@pytest.mark.parametrize(
    ("compiler", "opt", "core"),
    [("clang", "O3", "m4"), ("clang", "O0", "m0"), ("gcc", "Os", "m0"), ("gcc", "O2", "m3")],
)
@pytest.mark.parametrize("detour", DETOURS)
def test_a_leak_after_a_detour_is_at_one_position(firmware, detour, compiler, opt, core):
    if compiler == "gcc":
        need("arm-none-eabi-gcc")
    manifest = firmware(PROGRAM.replace("DETOUR", DETOURS[detour]), BUFFERS, ARGS)
    target = leaklab.build(manifest, compiler=compiler, opt=opt, core=core)
    options = {"traces": 400, "model": "value", "controls": False}
    ours, theirs = (
        leaklab.tvla(target, engine=engine, **options) for engine in ("lockstep", "unicorn")
    )
    assert [(f.kind, f.function, f.visits) for f in ours.findings] == [("power", "f", 1)]
    assert np.count_nonzero(ours.addresses == ours.findings[0].address) == 1
    assert np.array_equal(ours.addresses, theirs.addresses)
    assert np.array_equal(ours.t, theirs.t)
    ours, theirs = (
        leaklab.trace(target, traces=40, model="pipeline", engine=engine)
        for engine in ("lockstep", "unicorn")
    )
    assert not ours.aligned
    assert np.array_equal(ours.samples, theirs.samples, equal_nan=True)
    assert np.array_equal(ours.outputs["out"], theirs.outputs["out"])


CALLS = """
    push {lr}
    bl g
    start: movs r3, #3
    again: bl g
    next: subs r3, #1
    bne again
    end: pop {pc}
    .type g, %function
    g: nop
    b h
    .type h, %function
    h: bx lr
"""


@pytest.mark.parametrize(
    ("extra", "samples"),
    [
        ("", 25),
        ('window = "g"', 12),
        ('window = "h"', 4),
        ('window = "g#2"', 3),
        ('window = "start..end"', 19),
        ('window = "again..next"', 12),
        ('window = "again..next#3"', 4),
        ('leave_out = ["g"]', 13),
        ('window = "start..end"\nleave_out = ["h", "next..again"]', 10),
    ],
)
def test_windows(firmware, extra, samples):
    assert leaklab.trace(firmware(CALLS, extra=extra), traces=8).samples.shape == (8, samples)


def test_a_recursive_function_is_one_window_until_its_outermost_return(firmware):
    code = """
        push {lr}; movs r3, #3; bl g; pop {pc}
        g: push {lr}; subs r3, #1; beq 1f; bl g; 1: pop {pc}
    """
    assert leaklab.trace(firmware(code), traces=8, window="g#1").samples.shape == (8, 14)


def test_a_far_jump_in_a_loop_is_not_a_call(firmware):
    code = "push {lr}; ldr r2, =5000; b 2f; .ltorg; 1: subs r2, #1; bne 2f; pop {pc}; 2: bl 3f; .space 3000; 3: bl 1b"
    assert leaklab.exec(firmware(code, core="cortex-m0")).instructions == 3 + 5000 * 4 + 1


@pytest.mark.parametrize(
    "target", ["mlkem768/plain:decaps-whole-key", "mlkem512/masked-shuffled:decrypt"]
)
def test_whole_firmware_gives_the_same_samples_on_unicorn(target):
    ours, theirs = (
        leaklab.trace(target, traces=8, model="pipeline", noise=1, engine=engine)
        for engine in ("lockstep", "unicorn")
    )
    assert np.array_equal(ours.samples, theirs.samples, equal_nan=True)
    assert all(np.array_equal(rows, theirs.outputs[name]) for name, rows in ours.outputs.items())
