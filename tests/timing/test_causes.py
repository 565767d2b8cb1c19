"""Every cause of time in the cycle model is a finding, and nothing else is."""

import pytest
from conftest import need
from timing_cases import Cases, found, kinds

import leaklab

SOURCE = """
uint32_t a = 3, b = 5;
#if __ARM_ARCH_ISA_THUMB == 2
CASE(conditional_multiply) {
    uint32_t s = sink, x = sink, y = sink;
    if (key[0] & 1) s += x * y;
    return s;
}
#define CHOSEN(name, instruction) CASE(name) { uint32_t r = a; \\
    __asm__ volatile("lsls r3, %1, #31; it mi;" instruction : "+l"(r) : "l"(key[0]), "l"(b) : "r3", "cc"); \\
    return r; }
CHOSEN(conditional_add, "addmi %0, %0, %2")
CHOSEN(conditional_divide, "udivmi %0, %0, %2")
#if __ARM_FP
CHOSEN(conditional_float, "vdivmi.f32 s0, s1, s2")
#endif
typedef uint32_t __attribute__((aligned(1))) loose;
CASE(unaligned) { return *(const volatile loose *)(msg + (key[0] & 3)); }
CASE(aligned) { return *(const volatile loose *)(msg + (key[0] & 12)); }
CASE(always_unaligned) { return *(const volatile loose *)(msg + 1 + (key[0] & 12)); }
#endif

const uint8_t in_flash[256] = {1, 2, 3, [200] = 9};
uint8_t in_ram[256] = {1, 2, 3};
CASE(flash_table) { out[0] = in_flash[key[0] ^ msg[0]]; return 0; } // flash
CASE(ram_table) { out[0] = in_ram[key[0] ^ msg[0]]; return 0; }

uint32_t table[16][8], odd[16][3], t[8], u[8];
CASE(windowed) {
    uint32_t s = 0;
    for (int i = 0; i < 8; i++) s = s * msg[0] + table[key[0] & 15][i];
    return s;
}
CASE(masked_scan) {
    uint32_t r = 0, w = WORDS(key)[0];
    for (uint32_t i = 0; i < 8; i++) { uint32_t d = w - i; r ^= t[i] & (((d | -d) >> 31) - 1); }
    return r;
}
CASE(ordered_pointers) {
    const volatile uint32_t *p = table[key[0] & 15], *end = table[key[0] & 15] + (msg[0] & 7);
    while (p < end) sink = *p++;
    return 0;
}
CASE(public_bit) {
    sink = key[0] | (uint32_t)msg[0] << 24;
    BRANCH_ON((int32_t)sink < 0);
    sink = (uint32_t)key[0] << 8 | msg[0];
    BRANCH_ON(sink & 4);
    return 0;
}
CASE(secret_bit) { sink = msg[0] | (uint32_t)key[0] << 24; BRANCH_ON((int32_t)sink < 0); return 0; }
CASE(two_offsets) { sink = key[0]; uint32_t x = sink; sink = key[1]; BRANCH_ON(x == sink); return 0; }
CASE(offset_wraps) { uint32_t x = sink = WORDS(key)[0]; sink = x + 99; BRANCH_ON(sink < x); return 0; }
CASE(bounds_check) { sink = key[0] & 15; BRANCH_ON(sink > 15); return 0; }
CASE(wider_public) { BRANCH_ON(key[0] == WORDS(msg)[0]); return 0; }
CASE(odd_rows) { return odd[key[0] & 15][1]; }
uint32_t *volatile rows[2] = {t, u};
CASE(chosen_row) { return rows[key[0] & 1][1]; }
"""


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    need("arm-none-eabi-gcc")
    return Cases(tmp_path_factory.mktemp("causes"), SOURCE, compiler="gcc", opt="O2")


@pytest.mark.parametrize(
    ("call", "core", "instruction"),
    [
        ("conditional_multiply", "cortex-m3", "mla"),
        ("conditional_divide", "cortex-m4", "udiv"),
        ("conditional_float", "cortex-m4", "vdiv"),
        ("unaligned", "cortex-m4", "ldr"),
        ("unaligned", "cortex-m3", "ldr"),
    ],
)
def test_check_fails_what_the_timing_verb_fails(cases, call, core, instruction):
    (finding,) = cases.check(call, core=core).findings
    assert finding.kind == "latency" and finding.instruction.startswith(instruction)
    manifest, witness = cases.manifest(call, core=core), finding.paths[0].witness
    assert leaklab.timing(manifest, traces=1000).verdict == "leak"
    first, second = (leaklab.exec(manifest, inputs=i) for i in (witness.first, witness.second))
    assert first.cycles != second.cycles and witness.first["msg"] == witness.second["msg"]


def test_an_unaligned_word_costs_one_or_two_cycles_more(cases):
    manifest = cases.manifest("unaligned")
    cycles = [leaklab.exec(manifest, inputs={"key": bytes([n] * 32)}).cycles for n in range(4)]
    assert [count - cycles[0] for count in cycles] == [0, 2, 1, 2]
    assert set(leaklab.timing(manifest, traces=128, test=False).cycles) == set(cycles)


def test_a_table_in_flash_is_a_finding_unless_the_chip_has_no_cache(cases):
    assert found(cases.check("flash_table")) == {("address", cases.line("flash"))}
    result = cases.check("flash_table", "memory.flash_cache = false")
    assert result.verdict == "clean"
    assert [excuse.reason for excuse in result.excuses] == ["flash_cache = false"]
    everywhere = {"timing_only": True, "addresses": True}
    assert kinds(cases.check("flash_table", "memory.flash_cache = false", options=everywhere))
    assert cases.check("ram_table").verdict == "clean"
    assert kinds(cases.check("ram_table", options=everywhere)) == {"address"}


@pytest.mark.parametrize("call", ["conditional_add", "aligned", "always_unaligned"])
def test_what_takes_the_same_time_passes(cases, call):
    assert cases.check(call).verdict == "clean"


@pytest.mark.parametrize(
    "build",
    [{"core": "cortex-m0"}, {}, {"opt": "O0"}, {"compiler": "clang", "opt": "Os"}],
    ids=str,
)
def test_public_parts_of_secret_values_stay_public(cases, build):
    quiet = ["windowed", "masked_scan", "ordered_pointers", "public_bit", "bounds_check"]
    for call in [*quiet, "odd_rows", "chosen_row"]:
        assert (call, cases.check(call, **build).verdict) == (call, "clean")
    for call in ["secret_bit", "two_offsets", "offset_wraps", "wider_public"]:
        assert (call, kinds(cases.check(call, **build))) == (call, {"branch"})


def test_a_pass_through_the_labs_own_helper_says_so(firmware):
    code = "uint64_t f(const uint32_t *key) { return (uint64_t)key[0] * key[1]; }"
    manifest = firmware(code, core="cortex-m0")
    (result,) = leaklab.check(manifest, timing_only=True).assessments
    assert result.coverage.stand_ins == ("__aeabi_lmul",)
    assert any("own code alone" in note and "__aeabi_lmul" in note for note in result.notes)
    need("arm-none-eabi-gcc")
    (result,) = leaklab.check(manifest, timing_only=True, compiler="gcc").assessments
    assert kinds(result) == {"branch"} and not result.coverage.stand_ins
