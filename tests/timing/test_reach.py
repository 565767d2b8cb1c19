"""The check reaches code that random inputs leave out, and says what it did not reach."""

import pytest
from timing_cases import BUFFERS, WITH_POWER, Cases, found

import leaklab

SOURCE = """
CASE(header) { if (msg[0] != 0x20) return -1; return memcmp(key, msg + 1, 8) == 0; }
#define BEHIND(name, test) CASE(name) { sink = key[1]; if (test) BRANCH_ON(key[0] & 1); return 0; }
BEHIND(word, WORDS(msg)[1] == 0xC0FFEE42)
BEHIND(big_endian, (msg[3] << 24 | msg[4] << 16 | msg[5] << 8 | msg[6]) == 0x1BADB002)
BEHIND(both_words, WORDS(msg)[0] == 0x12345678 && WORDS(msg)[5] == 0x0BADCAFE)
BEHIND(range, WORDS(msg)[2] - 1000000 < 3)
BEHIND(masked, (WORDS(msg)[2] >> 8 & 0xFFFFF) == 0xABCDE)
APART int differ(const volatile uint8_t *a, const char *b, int n) {
    while (n--) if (*a++ != (uint8_t)*b++) return 1;
    return 0;
}
BEHIND(string, !differ(msg + 2, "leaklab magic", 13))
APART uint32_t hash(const uint8_t *p) {
    uint32_t h = 1;
    for (int i = 0; i < 16; i++) h = (h ^ p[i]) * 0x9E3779B1, h ^= h >> 15;
    return h;
}
BEHIND(hashed, hash(msg) == 0x12345678)
BEHIND(hashed_twice, hash(msg) == 0x12345678 && hash(msg + 16) == 0x9ABCDEF0)
APART int same_hash(const uint8_t *msg) {
    _Pragma("nounroll") for (int i = 0; i < 12; i++) if ((uint8_t)hash(msg + i) != 7) return 0;
    return 1;
}
BEHIND(constant_result, same_hash(msg))
CASE(counted_exit) {
    uint8_t digest[12];
    for (int i = 0; i < 12; i++) ((volatile uint8_t *)digest)[i] = hash(msg + i);
    sink = key[1];
    _Pragma("nounroll") for (int i = 0; i < 12; i++) if (((volatile uint8_t *)digest)[i] != 7) return 0;
    BRANCH_ON(key[0] & 1);
    return 1;
}
APART int by_argument(const uint8_t *key, int legacy) { sink = key[1]; if (legacy) BRANCH_ON(key[0]); return 0; }
CASE(rare_key) { BRANCH_ON(WORDS(key)[0] == 0xDEADBEEF); return 0; }
CASE(never_differs) { BRANCH_ON(hash(key) == 0x12345678); return 0; }

APART int is_zero(uint32_t x) { if (x) { __asm__ volatile("b 1f\\n1:"); return 0; } return 1; }
CASE(unpad) {
    if (!is_zero(hash(key) ^ hash(msg) ^ 0x55)) return -1;
    for (int i = 0; i < 16; i++) out[i] = msg[i] ^ key[i];
    int n = 16;
    while (n && !((volatile uint8_t *)out)[n - 1]) n--; // unpad
    return n;
}
APART void report(const char *text) { while (*text) sink = *text++; }
CASE(error_path) {
    if (hash(msg) == 1) { report("refused"); memset(out, 0, 32); return -1; }
    if (hash(msg + 8) == 2) for (;;) sink = 1;
    if (WORDS(msg)[0] == 3) __builtin_trap();
    for (int i = 0; i < 32; i++) out[i] = key[i] ^ msg[i];
    return 0;
}
CASE(public_length) {
    uint32_t n = WORDS(msg)[0], sum = key[0];
    for (uint32_t i = 0; i < (msg[4] == 77 ? 99 : n); i++) BRANCH_ON(((volatile uint8_t *)msg)[4 + i]);
    return sum;
}

#define ROUND(i) x = (x ^ WORDS(key)[i]) * x + (x >> (i + 3));
APART uint32_t ladder(const uint8_t *key) {
    uint32_t x = sink;
    ROUND(0) ROUND(1) ROUND(2) ROUND(3) ROUND(4) ROUND(5) ROUND(6) ROUND(7)
    return x;
}
CASE(off_curve) { sink = key[0]; if (hash(msg) != 7) return -5; sink = ladder(key); return 0; }

APART int helper(const uint8_t *a, const uint8_t *b) { return differ(a, (const char *)b, 4); } // inner
CASE(two_callers) {
    sink = differ(key, (const char *)msg, 4); // first
    sink = differ(msg, "public", 6);
    if (msg[9] & 1)
        return helper(key + 8, msg); // second
    return differ(key + 16, (const char *)msg, 5); // third
}
APART int pong(const uint8_t *key, int n);
APART int ping(const uint8_t *key, int n) { BRANCH_ON(key[0] & 1); return n ? pong(key, n - 1) : (int)sink; }
APART int pong(const uint8_t *key, int n) { sink = n; return ping(key, n); }
CASE(circle) { return ping(key, 5000); }
APART int tree(const uint8_t *key, int n) {
    if (!n) { BRANCH_ON(key[0] & 1); return 1; }
    int left = tree(key, n - 1);
    return left * 3 ^ tree(key, n - 1) >> 1;
}
CASE(recursive) { return tree(key, 10); }
"""


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("reach"), SOURCE, opt="O2")


def paths_of(result):
    return [path for finding in result.findings for path in finding.paths]


@pytest.mark.parametrize(
    "call", ["header", "word", "big_endian", "both_words", "range", "masked", "string", "rare_key"]
)
def test_a_search_finds_inputs_that_show_the_leak(cases, call):
    result = cases.check(call)
    assert result.verdict == "leak" and not any(path.forced for path in paths_of(result))
    witness = next(path.witness for path in paths_of(result) if path.witness)
    assert witness.first["msg"] == witness.second["msg"]
    runs = [leaklab.exec(cases.manifest(call), inputs=i) for i in (witness.first, witness.second)]
    assert runs[0].cycles != runs[1].cycles


def test_the_full_check_searches_too(cases):
    assert found(cases.check("word", options=WITH_POWER))


def test_a_finding_says_when_no_run_differed(cases):
    (path,) = paths_of(cases.check("never_differs"))
    assert (path.witness, path.forced) == (None, False)


@pytest.mark.parametrize("call", ["hashed", "hashed_twice", "constant_result", "counted_exit"])
def test_a_branch_that_no_input_opens_is_forced(cases, call):
    result = cases.check(call)
    assert result.verdict == "leak"
    assert [(path.forced, path.witness) for path in paths_of(result)] == [(True, None)]
    assert [each.function for each in result.coverage.unreached] == [call]


@pytest.mark.parametrize(
    "excuse",
    ['is_zero = "a refusal is public"', 'is_zero = { reason = "r", public = { argument = 0 } }'],
)
def test_a_leak_behind_a_tag_check_is_found(cases, excuse):
    result = cases.check("unpad", f"declassify.{excuse}")
    assert found(result) == {("branch", cases.line("unpad"))}


def test_settings_are_neither_searched_nor_forced(cases):
    assert cases.check("by_argument", args='["key", 0]').verdict == "clean"
    assert cases.check("by_argument", args='["key", 1]').verdict == "leak"
    constant = BUFFERS.replace('"public"', f'"public", constant = true, fixed = "{"00" * 32}"')
    result = cases.check("word", buffers=constant)
    assert result.verdict == "clean"
    assert [place.function for place in result.coverage.untaken] == ["word"]


def test_an_untaken_error_path_fails_nothing(cases):
    result = cases.check("error_path")
    assert result.verdict == "clean" and result.coverage.forced and not result.coverage.unreached


def test_a_searched_input_that_leaves_its_buffer_is_noted_and_not_followed(cases):
    short = BUFFERS.replace('"public"', f'"public", fixed = "04{"00" * 31}"')
    result = cases.check("public_length", buffers=short)
    assert result.verdict == "clean"
    assert any("read past the end of `msg`" in note for note in result.notes)


def test_most_of_the_secrets_code_unreached_is_inconclusive(cases):
    result = cases.check("off_curve")
    assert result.verdict == "inconclusive"
    assert "never ran" in result.reasons[0] and "`ladder`" in result.reasons[0]
    assert result.coverage.functions == ("off_curve",)
    assert result.to_json()["coverage"]["unreached"][0]["behind"]["function"] == "off_curve"


def test_a_finding_has_each_path_that_leaks_with_tail_calls(cases):
    result = cases.check("two_callers")
    lines = {tuple(frame.line for frame in path.callers) for path in paths_of(result)}
    first, second, third, inner = map(cases.line, ["first", "second", "third", "inner"])
    assert lines == {(first,), (inner, second), (third,)}


@pytest.mark.parametrize("call", ["circle", "recursive"])
def test_recursion_gives_few_paths(cases, call):
    assert 1 <= len(paths_of(cases.check(call))) <= 8
