"""Gadgets with one planted leak each, and their mended twins."""

import pytest

import leaklab

BUFFERS = """
key = { size = 4, role = "secret", shares = 2 }
coins = { size = 16, role = "random" }
out = { size = 16, role = "output" }
"""
ARGS = '["key", "coins", "out"]'
# Share 0 in r4 and share 1 in r5, with a random word on the bus between them.
LOAD = "ldr r4, [r0]; ldr r6, [r1]; ldr r5, [r0, #4]; ldr r7, [r1, #4]\n"

# Name: the component, where the values meet, the leaking code, and what mends it. The planted
# instruction follows `leak:`, and the one that it meets follows `earlier:`.
POWER = {
    "unmasked value": ("result", None, LOAD + "{} leak: eor r7, r4, r5", "eors r4, r6;"),
    "register": ("register", "r3", LOAD + "earlier: mov r3, r4; mov r8, r6; {} leak: mov r3, r5", "mov r3, r6;"),
    "FPU register": ("register", "s7", LOAD + "earlier: vmov s7, r4; mov r8, r6; {} leak: vmov s7, r5", "vmov s7, r6;"),
    "memory": ("memory", "the cell at", LOAD + "earlier: str r4, [r2]; str r6, [r2, #4]; {} leak: str r5, [r2]", "str r6, [r2];"),
    "bus": ("bus", "the data bus", "earlier: ldr r4, [r0]; {} leak: ldr r5, [r0, #4]", "ldr r6, [r1];"),
    "operand": ("operand", "the first operand latch", LOAD + "earlier: eor r3, r4, r6; {} leak: eor r8, r5, r7", "eor r9, r6, r6;"),
    "address": (
        "address",
        "the address bus",
        LOAD + """
        ldr r3, =0x20000100; and r4, r4, #0xfc; orrs r4, r3; and r6, r6, #0xfc; orrs r6, r3
        and r5, r5, #0xfc; orrs r5, r3; tst r7, r7
        earlier: ldr r9, [r4]; tst r7, r7; {} leak: ldr r10, [r5]
        """,
        "ldr r11, [r6];",
    ),
}  # fmt: skip


def check(firmware, code, *, buffers=BUFFERS, args=ARGS, extra="", core="cortex-m4", **options):
    target = leaklab.build(firmware(code + "\nbx lr", buffers, args, extra, core))
    gate = leaklab.check(target, **{"traces": 2000, "model": "pipeline", **options})
    return (
        gate,
        gate.assessments[0].findings,
        lambda name: target.firmware.code_address(name, name),
    )


@pytest.mark.parametrize("name", POWER)
def test_a_power_leak_is_found_at_its_instruction_and_mended(firmware, name):
    component, place, code, mend = POWER[name]
    gate, (finding,), at = check(firmware, code.format(""))
    assert not gate.passed
    assert (finding.kind, finding.address, finding.components) == (
        "power",
        at("leak"),
        (component,),
    )
    assert finding.function == "f" and finding.file.endswith(".S") and finding.line
    if place:
        (transition,) = finding.transitions
        assert transition.meet_in.startswith(place)
        assert transition.earlier.address == at("earlier")

    gate, findings, _ = check(firmware, code.format(mend))
    assert (gate.verdict, findings) == ("clean", [])
    assert gate.assessments[0].controls == {"random_versus_random": "clean", "masks_off": "leak"}


def test_components_that_cancel_are_caught_apart(firmware, tmp_path):
    code = "mvn r3, #0; leak: ldr r3, [r0]"
    plain = 'key = { size = 4, role = "secret" }'
    model = tmp_path / "model.toml"
    model.write_text("[weights]\nresult = 1\nregister = 1\n")
    summed = leaklab.tvla(firmware(code + "; bx lr", plain, '["key"]'), traces=2000, model=model)
    assert summed.verdict == "clean"
    _, (finding,), at = check(firmware, code, buffers=plain, args='["key"]', model=model)
    assert (finding.address, finding.components) == (at("leak"), ("result", "register"))


def test_shares_packed_in_one_word_leak_in_their_variance(firmware):
    packed = 'key = { size = 2, role = "secret", shares = 2 }'
    options = {"buffers": packed, "args": '["key"]', "model": "value"}
    for order, test in ((1, "distribution"), (2, "moment")):
        _, (finding,), at = check(firmware, "leak: ldr r3, [r0]", order=order, **options)
        assert (finding.address, finding.order, finding.test) == (at("leak"), order, test)
    assert check(firmware, "ldrh r3, [r0]; ldrh r2, [r0, #2]", **options)[0].passed


def test_shares_packed_in_one_word_meet_in_a_rotation(firmware):
    packed = 'key = { size = 2, role = "secret", shares = 2 }'
    code = "ldr r3, [r0]; leak: ror r3, r3, #16"
    _, findings, at = check(firmware, code, buffers=packed, args='["key"]', model="transition")
    (finding,) = [each for each in findings if each.test == "moment"]
    assert (finding.address, finding.transitions[0].component) == (at("leak"), "register")


def test_shares_at_two_times_leak_at_the_second_order(firmware):
    code = "earlier: ldr r4, [r0]; ldr r6, [r1]; nop; leak: ldr r5, [r0, #{}]"
    assert check(firmware, code.format(4), model="value")[0].passed
    assert not check(firmware, code.format(4), bivariate=True, model="value")[0].passed
    options = {"order": 2, "model": "value"}
    _, (finding,), at = check(firmware, code.format(4), **options)
    assert (finding.address, finding.partner.address) == (at("leak"), at("earlier"))
    assert check(firmware, code.format(4), distance=2, **options)[0].passed
    three = BUFFERS.replace("shares = 2", "shares = 3")
    assert check(firmware, code.format(4), buffers=three, **options)[0].verdict == "clean"


PLAIN = """
key = { size = 16, role = "secret" }
guess = { size = 16, role = "public" }
coins = { size = 16, role = "random" }
"""
# Name: the kind, the core, the leaking code and its mended twin.
TIMING = {
    "branch": ("branch", "cortex-m4", "ldr r3, [r0]; lsls r3, #31; leak: bmi 1f; nop; 1:", "ldr r3, [r0]; lsls r3, #31; it mi; movmi r3, #1"),
    "early exit": (
        "branch",
        "cortex-m4",
        "movs r2, #4; 1: ldm r0!, {r3}; ldm r1!, {r4}; cmp r3, r4; leak: bne 2f; subs r2, #1; bne 1b; 2:",
        "movs r2, #4; 1: ldm r0!, {r3}; ldm r1!, {r4}; eors r3, r4; orrs r5, r3; subs r2, #1; bne 1b",
    ),
    "conditional store": ("branch", "cortex-m4", "ldr r3, [r0]; cmp r3, #5; it eq; leak: streq r2, [r1]", "ldr r2, [r0]; ldr r3, [r1]; cmp r3, #5; it eq; streq r2, [r0]"),
    "jump table": (
        "branch",
        "cortex-m4",
        "ldr r3, [r0]; and r3, #1; leak: tbb [pc, r3]; .byte 1, 2; nop",
        "ldr r4, [r0]; ldr r3, [r2]; and r3, #1; tbb [pc, r3]; .byte 1, 2; nop",
    ),
    "through memory and the FPU": (
        "branch",
        "cortex-m4",
        "vldr s1, [r0]; vpush {s1}; pop {r3}; leak: cbz r3, 1f; nop; 1:",
        "vldr s1, [r0]; vpush {s1}; str r1, [sp]; pop {r3}; cbz r3, 1f; nop; 1:",
    ),
    "through a condition": (
        "branch",
        "cortex-m4",
        "ldr r3, [r0]; cmp r3, #5; it eq; moveq r4, #1; leak: cbz r4, 1f; nop; 1:",
        "ldr r3, [r0]; cmp r3, #5; it eq; moveq r4, #1; eors r4, r4; cbz r4, 1f; nop; 1:",
    ),
    "field of a word": (
        "branch",
        "cortex-m4",
        "ldrb r3, [r0]; ldrb r4, [r1]; orr r3, r3, r4, lsl #8; lsls r3, #25; leak: bcs 1f; nop; 1:",
        "ldrb r3, [r0]; ldrb r4, [r1]; orr r3, r3, r4, lsl #8; lsls r3, #24; bcs 1f; nop; 1:",
    ),
    "division": ("latency", "cortex-m4", "ldr r3, [r0]; movw r4, #3329; leak: udiv r3, r3, r4", "ldr r3, [r0]; movw r4, #3329; umull r3, r4, r3, r4"),
    "long multiply": ("latency", "cortex-m3", "ldr r3, [r0]; leak: umull r3, r4, r3, r1", "ldr r3, [r0]; muls r3, r1"),
}  # fmt: skip


@pytest.mark.parametrize("name", TIMING)
def test_a_timing_leak_is_found_once_and_mended(firmware, name):
    kind, core, leaking, mended = TIMING[name]
    options = {
        "buffers": PLAIN,
        "args": '["key", "guess", "coins"]',
        "core": core,
        "timing_only": True,
    }
    gate, (finding,), at = check(firmware, leaking, **options)
    assert (finding.kind, finding.address, gate.passed) == (kind, at("leak"), False)
    assert check(firmware, mended, **options)[0].verdict == "clean"


def test_a_secret_address_is_reported_on_request(firmware):
    code = "ldr r3, [r0]; and r3, #15; leak: ldrb r3, [r1, r3]"
    options = {"buffers": PLAIN, "args": '["key", "guess"]', "timing_only": True}
    assert check(firmware, code, **options)[0].passed
    _, (finding,), at = check(firmware, code, addresses=True, **options)
    assert (finding.kind, finding.address) == ("address", at("leak"))


def test_a_division_that_the_compiler_introduces_is_found_at_its_line(firmware):
    code = """
        void f(const uint32_t *key, uint32_t *out) {
            *out = *key / 3329;
        }
    """
    manifest = firmware(code)
    fast, small = leaklab.check(manifest, timing_only=True, opts=["O2", "Oz"]).assessments
    assert fast.findings == []
    assert [(finding.kind, finding.line) for finding in small.findings] == [("latency", 4)]


def test_a_leak_after_random_control_flow_is_found_and_the_flow_is_not(firmware):
    delay = "ldrb r3, [r1]; and r3, #31; 1: subs r3, #1; bpl 1b\n"
    _, (finding,), at = check(
        firmware, delay + "ldr r4, [r0]; leak: ldr r5, [r0, #4]", model="transition"
    )
    assert (finding.kind, finding.address, finding.visits) == ("power", at("leak"), 1)
    assert check(firmware, delay + LOAD, model="transition")[0].verdict == "clean"


def test_a_secret_branch_on_a_rare_random_path_is_found(firmware):
    code = "ldrh r3, [r2]; cmp r3, #64; bhs 1f; ldr r3, [r0]; leak: cbz r3, 1f; nop; 1:"
    options = {"buffers": PLAIN, "args": '["key", "guess", "coins"]', "timing_only": True}
    _, (finding,), at = check(firmware, code, traces=20_000, **options)
    assert finding.address == at("leak")


INLINED = """
    static inline __attribute__((always_inline)) uint32_t reveal(const volatile uint32_t *key) {
        return key[0];
    }
    __attribute__((noinline)) void copy(volatile uint32_t *to, const volatile uint32_t *from) {
        *to = *from;
    }
    __attribute__((noinline)) void publish(uint32_t *out, const uint32_t *key) {
        copy(out, key);
        __asm__ volatile("");
    }
    void f(const uint32_t *key, uint32_t *out) {
        BODY
    }
"""


def test_a_finding_names_its_inlined_callers_and_groups_a_loop(firmware):
    body = '_Pragma("nounroll") for (int i = 0; i < 4; i++) reveal(key + i);'
    (finding,) = leaklab.tvla(
        firmware(INLINED.replace("BODY", body)), traces=1000, model="value"
    ).findings
    assert (finding.function, finding.line, finding.visits) == ("reveal", 4, 4)
    assert [(frame.function, frame.line) for frame in finding.inlined_in] == [("f", 14)]


@pytest.mark.parametrize(
    ("body", "excuse", "verdict"),
    [
        ("reveal(key);", 'reveal = "published"', "clean"),
        ("reveal(key); copy(out, key);", 'reveal = "published"', "leak"),
        ("publish(out, key);", 'publish = "published"', "leak"),
        ("publish(out, key);", 'publish = { reason = "published", callees = true }', "clean"),
        (
            "publish(out, key); copy(out, key);",
            'publish = { reason = "published", callees = true }',
            "leak",
        ),
    ],
)
def test_declassify_excuses_the_named_code_and_no_more(firmware, body, excuse, verdict):
    manifest = firmware(INLINED.replace("BODY", body), extra=f"declassify = {{ {excuse} }}")
    result = leaklab.tvla(manifest, traces=1000, model="value")
    assert result.verdict == verdict
    assert result.findings
    assert all(f.declassified == "published" for f in result.findings) == (verdict == "clean")
