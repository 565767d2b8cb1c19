"""Every secret is followed, wherever it is born and wherever it is kept."""

import pytest
from timing_cases import BUFFERS, WITH_POWER, Cases, found, kinds

import leaklab

SOURCE = """
__attribute__((weak)) void randombytes(void *to, size_t size) { sink = (uint32_t)to + size; }
__attribute__((weak)) uint32_t random_word(void) { return sink; }

static inline __attribute__((always_inline)) uint32_t power(uint32_t base, uint32_t k) {
    uint32_t result = 1;
    for (; k; k >>= 1, base *= base) {
        BRANCH_ON(k & 1);
        result *= base;
    }
    return result;
}
CASE(sign) { uint32_t k; randombytes(&k, 4); return power(msg[0], k) ^ key[0]; }
CASE(sign_word) { return power(msg[0], random_word()) ^ key[0]; }
CASE(sign_device) { return power(msg[0], *(volatile uint32_t *)0x50060808) ^ key[0]; }
CASE(keygen) { randombytes(out, 16); return 0; }
CASE(keygen_leaky) { randombytes(out, 16); BRANCH_ON(out[3] > 9); return 0; }
CASE(nonce_out) { randombytes(out, 3); randombytes(out + 3, 1); return *(volatile uint32_t *)out; }

uint32_t schedule;
CASE(expand) { for (int n = key[0]; n; n--) sink = n; schedule = key[1]; return 0; } // setup
CASE(encrypt) { return schedule ^ msg[0]; }
APART uint32_t core(uint32_t x) { return x * 3; }
CASE(outside) {
    BRANCH_ON(key[1] & 1); // outside
    return core(msg[0]) + 1;
}
inline uint32_t both(const volatile uint8_t *p) { return p[0] == 7 ? sink : 0; }
extern uint32_t both(const volatile uint8_t *p);
uint32_t (*volatile indirectly)(const volatile uint8_t *) = both;
CASE(twice) { return indirectly(msg) + both(key); }

CASE(ratchet) {
    uint32_t *state = (uint32_t *)out, quotient = state[1] / (msg[0] | 1u); // ratchet
    state[1] = state[0];
    state[0] = WORDS(key)[0];
    BRANCH_ON(state[2]++ & 1);
    return quotient;
}

uint8_t before[8], seen[65536], after[8];
CASE(store_then_load) {
    ((volatile uint8_t *)seen)[*(const uint16_t *)key] = 1;
    BRANCH_ON(((volatile uint8_t *)seen)[*(const uint16_t *)msg]); // seen
    return 0;
}
CASE(store_then_neighbours) {
    ((volatile uint8_t *)seen)[*(const uint16_t *)key] = 1;
    BRANCH_ON(*(volatile uint8_t *)(before + 7) | *(volatile uint8_t *)after);
    return 0;
}
CASE(store_on_stack) {
    volatile uint32_t flags[4] = {0};
    flags[key[0] & 3] = 1;
    BRANCH_ON(flags[2]); // stack
    return 0;
}
volatile struct { uint32_t flag, count; } slots[16];
CASE(store_one_field) { slots[key[0] & 15].flag = 1; BRANCH_ON(slots[msg[0] & 15].count); return 0; }
CASE(store_then_clear) {
    slots[key[0] & 15].flag = 1;
    slots[3].flag = msg[0];
    BRANCH_ON(slots[3].flag);
    return 0;
}
CASE(two_secrets) { BRANCH_ON(key[0] & 1); BRANCH_ON((key[1] ^ msg[1]) & 1); return 0; }
"""
STUB = 'stubs.randombytes = "randombytes"'


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("secrets"), SOURCE, opt="O2")


@pytest.mark.parametrize(
    ("call", "name", "source"),
    [
        ("sign", "randombytes", "stubs.randombytes = {{ action = 'randombytes'{} }}"),
        ("sign_word", "random_word", "stubs.random_word = {{ action = 'random_word'{} }}"),
        ("sign_device", "rng", "memory.rng = {{ start = 0x50060800{} }}"),
    ],
)
def test_drawn_bytes_are_secret_unless_their_role_says_otherwise(cases, call, name, source):
    result = cases.check(call, source.format(""))
    assert kinds(result) == {"branch"}
    paths = [path for finding in result.findings for path in finding.paths]
    assert {path.secrets for path in paths} == {(name,)}
    assert any(path.witness and len(set(path.witness.traces)) == 2 for path in paths)

    result = cases.check(call, source.format(", role = 'random'"))
    assert result.verdict == "clean"
    assert [excuse.what for excuse in result.excuses] == [f"what {name} gives"]


def test_the_full_check_follows_drawn_bytes_too(cases):
    assert kinds(cases.check("sign", STUB, options=WITH_POWER)) == {"branch"}


def test_key_generation_needs_no_secret_buffer(cases):
    options = {"buffers": 'out = { size = 16, role = "output" }', "args": '[0, 0, "out"]'}
    assert kinds(cases.check("keygen_leaky", STUB, **options)) == {"branch"}
    with pytest.raises(leaklab.LeaklabError, match="nothing is secret"):
        cases.check("encrypt", buffers='msg = { size = 4, role = "public" }', args='[0, "msg"]')


def test_a_buffer_can_feed_a_stub_and_so_join_the_power_test(cases):
    options = {
        "extra": 'stubs.randombytes = { action = "randombytes", buffer = "nonce" }',
        "buffers": 'nonce = { size = 4, role = "secret" }\nout = { size = 16, role = "output" }',
        "args": '[0, 0, "out"]',
    }
    manifest = cases.manifest("nonce_out", **options)
    assert leaklab.exec(manifest, inputs={"nonce": "01020304"}).returned == 0x04030201
    result = cases.check("nonce_out", options=WITH_POWER, **options)
    assert {finding.kind for finding in result.findings} == {"power"}
    with pytest.raises(leaklab.LeaklabError, match="drew more than the 4 bytes"):
        cases.check("keygen", **options)


@pytest.mark.parametrize("options", [None, WITH_POWER])
def test_setup_and_code_outside_the_window_are_checked(cases, options):
    setup = 'setup = [{ call = "expand", args = ["key"] }]'
    assert ("branch", cases.line("setup")) in found(cases.check("encrypt", setup, options=options))
    for extra in ('window = "core"', 'window = "core"\nleave_out = ["expand"]'):
        result = cases.check("outside", extra, options=options)
        assert found(result) == {("branch", cases.line("outside"))}


def test_an_inlined_copy_of_the_windows_function_is_checked(cases):
    assert kinds(cases.check("twice", 'window = "both"')) == {"branch"}
    result = cases.check("twice", 'window = "both"', options=WITH_POWER)
    assert any("inlined in `twice`" in reason for reason in result.reasons)


def test_carried_state_stays_secret_and_a_counter_beside_it_public(cases):
    carried = BUFFERS.replace('"output"', '"output", carried = true')
    result = cases.check("ratchet", "chain = 4", buffers=carried)
    assert found(result) == {("latency", cases.line("ratchet"))}
    assert cases.check("ratchet", "chain = 2", buffers=carried).verdict == "clean"


@pytest.mark.parametrize(
    ("call", "marker"), [("store_then_load", "seen"), ("store_on_stack", "stack")]
)
def test_a_store_at_a_secret_address_marks_all_it_could_have_changed(cases, call, marker):
    assert found(cases.check(call)) == {("branch", cases.line(marker))}


@pytest.mark.parametrize("call", ["store_then_neighbours", "store_one_field", "store_then_clear"])
def test_a_store_at_a_secret_address_marks_no_more(cases, call):
    assert cases.check(call).verdict == "clean"


def test_a_finding_names_the_secrets_that_reached_it(cases):
    result = cases.check("two_secrets", buffers=BUFFERS.replace("public", "secret"))
    assert [finding.paths[0].secrets for finding in result.findings] == [("key",), ("key", "msg")]
