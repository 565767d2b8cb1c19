"""A run that tested nothing, or tested the wrong thing, does not pass."""

import subprocess
import sys

import pytest
from timing_cases import BUFFERS, WITH_POWER, Cases

import leaklab

SOURCE = """
uint32_t round_keys[4];
uint8_t stored[32];
CASE(expand) { memcpy(round_keys, key, 16); return 0; }
CASE(encrypt) { return ((volatile uint32_t *)round_keys)[1] ^ msg[0]; }
CASE(unrelated) { return msg[0]; }
CASE(start_up) { memset(stored, 0, 32); return 0; }
CASE(use_stored) { return ((volatile uint8_t *)stored)[3]; }
CASE(use_all_stored) { return memcmp(stored + 16, msg, 16) + ((volatile uint8_t *)stored)[3]; }
CASE(first_byte) { return key[0]; }
CASE(upper_half) { return key[0] + memcmp(key + 16, msg, 16); }
CASE(before_start) { return key[0] + msg[-1]; }
CASE(overflow) { for (int i = 0; i < 40; i++) ((volatile uint8_t *)out)[i] = key[i & 31]; return 0; }
CASE(word_wise) { return key[0] + ((const volatile uint32_t *)msg)[3]; }
CASE(padding) { BRANCH_ON(((const volatile uint32_t *)key)[3] >> 24); return key[0]; }
CASE(exchange) { sink = key[0]; if (msg[0] == 4) return -3; out[0] = key[0] ^ msg[1]; return 0; }
CASE(on_public) { sink = key[0]; for (int n = msg[0]; n; n--) sink = n; return 0; }
CASE(endless) { if ((WORDS(key)[0] & 15) == 7) for (;;) sink = 1; return 0; }
CASE(long_call) {
    for (uint32_t i = 0, x = key[0]; i < 1000000; i++) sink = x = x * x + i;
    return 0;
}
CASE(fills_ram) { memset((void *)0x20020000, key[0], 0x600000); return 0; }
"""


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("conclusive"), SOURCE, opt="O2")


def reason(result):
    assert result.verdict != "clean"
    return " ".join(result.reasons)


@pytest.mark.parametrize("options", [None, WITH_POWER])
def test_a_secret_that_is_never_read_is_inconclusive(cases, options):
    in_bss = BUFFERS.replace('"secret"', '"secret", symbol = "stored"')
    unread = [
        cases.check("encrypt", options=options),
        cases.check("use_stored", 'setup = ["start_up"]', buffers=in_bss, options=options),
    ]
    for result in unread:
        assert result.verdict == "inconclusive" and "never read the secret `key`" in reason(result)
    setup = 'setup = [{ call = "expand", args = ["key"] }]'
    assert "never handled it" in reason(cases.check("unrelated", setup, options=options))


def test_the_same_targets_pass_once_they_read_it(cases):
    assert (
        cases.check("encrypt", 'setup = [{ call = "expand", args = ["key"] }]').verdict == "clean"
    )
    in_bss = BUFFERS.replace('"secret"', '"secret", symbol = "stored"')
    assert cases.check("use_stored", buffers=in_bss).verdict == "clean"


def test_a_null_key_with_flash_at_zero_is_inconclusive(firmware):
    code = "uint32_t f(const volatile uint32_t *key) { return key[0] * 3; }"
    manifest = firmware(code, args="[0]", extra="memory.flash = { start = 0, size = 0x10000 }")
    assert leaklab.check(manifest, timing_only=True).verdict == "inconclusive"
    assert leaklab.tvla(manifest, traces=1000).verdict == "inconclusive"


def test_each_secret_must_be_read(cases):
    result = cases.check("first_byte", buffers=BUFFERS.replace("public", "secret"))
    assert "never read the secret `msg`" in reason(result)


@pytest.mark.parametrize("options", [None, WITH_POWER])
def test_an_overrun_names_its_buffer(cases, options):
    short = BUFFERS.replace("32", "16", 1)
    assert "read past the end of `key`" in reason(
        cases.check("upper_half", buffers=short, options=options)
    )
    assert "read before the start of `msg`" in reason(cases.check("before_start", options=options))
    with pytest.raises(leaklab.LeaklabError, match="write past the end of `out`"):
        cases.check("overflow", options=options)


def test_the_rest_of_a_secret_global_is_not_taken_for_zero(cases):
    half = BUFFERS.replace('32, role = "secret"', '16, role = "secret", symbol = "stored"')
    assert "read past the end of `key`" in reason(cases.check("use_all_stored", buffers=half))
    assert cases.check("use_stored", buffers=half).verdict == "clean"


def test_the_last_word_may_be_read_whole(cases):
    def sized(key, msg):
        return BUFFERS.replace("32", str(key), 1).replace("32", str(msg), 1)

    assert cases.check("word_wise", buffers=sized(16, 13)).verdict == "clean"
    assert "`msg`" in reason(cases.check("word_wise", buffers=sized(16, 12)))
    assert cases.check("padding", buffers=sized(14, 16)).verdict == "leak"


def pinned(first):
    return BUFFERS.replace('"public"', f'"public", fixed = "{first}{"01" * 31}"')


def test_returns_is_enforced(cases):
    assert cases.check("exchange", "returns = 0", buffers=pinned("00")).verdict == "clean"
    assert "such as -3" in reason(cases.check("exchange", "returns = 0", buffers=pinned("04")))
    result = cases.check("exchange", "returns = 0", buffers=pinned("04"), options=WITH_POWER)
    assert "such as -3" in reason(result)
    assert cases.check("exchange", "returns = [0, -3]", buffers=pinned("04")).verdict == "clean"


def test_the_oracle_is_enforced(cases):
    (cases.folder / "answers.py").write_text(
        "def answer(buffers, defines):\n"
        "    return {'out': bytes([buffers['key'][0] ^ buffers['msg'][1]]) + bytes(31)}\n"
    )
    oracle = 'oracle = "answers.py:answer"'
    assert cases.check("exchange", oracle, buffers=pinned("00")).verdict == "clean"
    assert "oracle's answer in `out`" in reason(
        cases.check("exchange", oracle, buffers=pinned("04"))
    )


def test_a_known_answer_is_enforced(cases):
    known = (
        f'known_answer.inputs = {{{{ key = "{"10" * 32}", msg = "{"03" * 32}" }}}}\n'
        f'known_answer.outputs.out = "{{}}{"00" * 31}"'
    )
    assert cases.check("exchange", known.format("13")).verdict == "clean"
    assert "known answer in `out`" in reason(cases.check("exchange", known.format("14")))


def test_a_public_buffer_that_is_made_from_the_secret_does_not_pass(cases):
    (cases.folder / "inputs.py").write_text(
        "def make(draw):\n    key = draw.secret('key', 32)\n    return {'key': key, 'msg': key}\n"
    )
    result = cases.check("on_public", 'generator = "inputs.py:make"', options={"timing_only": True})
    assert "other times with a fixed secret" in reason(result)


def test_a_loop_that_some_keys_never_leave_is_named(cases):
    with pytest.raises(leaklab.LeaklabError, match="probably an endless loop"):
        cases.check("endless", "max_instructions = 100_000")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(
    ("call", "extra"),
    [("long_call", ""), ("fills_ram", "memory.ram = { start = 0x20000000, size = 0x800000 }")],
)
def test_timing_only_needs_little_memory(cases, call, extra):
    script = (
        "import leaklab, re, sys\n"
        "assert leaklab.check(sys.argv[1], timing_only=True, traces=8).passed\n"
        "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    )
    command = [sys.executable, "-c", script, cases.manifest(call, extra)]
    peak = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert int(peak) < 300 * 1024
