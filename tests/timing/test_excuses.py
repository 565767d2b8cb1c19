"""An excuse covers what it names, and no more."""

import pytest
from timing_cases import WITH_POWER, Cases, found, kinds

import leaklab

SOURCE = """
#include <valgrind/memcheck.h>
static inline int early_exit(const volatile uint8_t *a, const uint8_t *b) {
    for (int i = 0; i < 8; i++) if (a[i] != b[i]) return 0;
    return 1;
}
CASE(verify) { int same = early_exit(key, msg); BRANCH_ON(key[9] & 1); return same; }

APART int sampler(const uint8_t *seed) {
    int taken = 0;
    for (int i = 0; i < 8; i++) { BRANCH_ON(seed[i] < 200); taken++; }
    return taken;
}
APART int matrix(const uint8_t *key) { return sampler(key) + 1; } // published
APART int noise(const uint8_t *key) { return sampler(key + 16) + 1; }
CASE(only_matrix) { return matrix(key) + key[20]; }
CASE(matrix_and_noise) { return matrix(key) + noise(key); }

CASE(two_lines) {
    BRANCH_ON(key[0] & 1); // first
    BRANCH_ON(key[1] & 1); // second
    return 0;
}
CASE(two_kinds) { BRANCH_ON(key[0] & 1); return key[1] / (msg[0] | 1u); }

APART uint32_t compare(const uint8_t *key, const uint8_t *msg) { return key[0] ^ msg[0]; }
CASE(on_result) { BRANCH_ON(compare(key, msg)); return 0; }
CASE(on_result_and_key) { BRANCH_ON(compare(key, msg)); BRANCH_ON(key[0]); return 0; } // key
APART void derive(uint8_t *to, const uint8_t *key, size_t size) { while (size--) *to++ = ~*key++; }
CASE(on_low_half) { derive(out, key, 16); BRANCH_ON(out[7] & 1); return 0; }
CASE(on_high_half) { derive(out, key, 16); BRANCH_ON(out[8] & 1); return 0; }

CASE(marked_public) {
    uint32_t same = key[0] ^ msg[0];
    VALGRIND_MAKE_MEM_DEFINED(&same, sizeof same); // mark
    BRANCH_ON(same & 1);
    return 0;
}
CASE(marked_too_little) { VALGRIND_MAKE_MEM_DEFINED(key, 4); BRANCH_ON(key[4] & 1); return 0; }
CASE(marked_too_late) { BRANCH_ON(key[0] & 1); VALGRIND_MAKE_MEM_DEFINED(key, 4); return 0; }
CASE(marked_secret) { (void)VALGRIND_MAKE_MEM_UNDEFINED(msg, 1); BRANCH_ON(msg[0]); return key[0]; }
"""


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("excuses"), SOURCE, opt="Os")


@pytest.mark.parametrize("opt", ["O0", "Os"])
def test_a_function_is_excused_without_what_it_inlines(cases, opt):
    result = cases.check("verify", 'declassify.verify = "public"', opt=opt)
    assert {f.function for f in result.findings if not f.declassified} == {"early_exit"}
    assert {f.function for f in result.findings if f.declassified} == {"verify"}
    with_callees = 'declassify.verify = { reason = "public", callees = true }'
    assert cases.check("verify", with_callees, opt=opt).verdict == "clean"
    by_caller = (
        'declassify = { verify = "public", early_exit = { reason = "r", called_from = "verify" } }'
    )
    assert cases.check("verify", by_caller, opt=opt).verdict == "clean"


@pytest.mark.parametrize(
    "excuse",
    [
        'sampler = { reason = "r", called_from = "matrix" }',
        'sampler = { reason = "r", called_from = "cases.c:LINE" }',
        '"cases.c:LINE" = { reason = "r", callees = true }',
        'matrix = { reason = "r", public = { pointer = 0, size = 8, at = "entry" } }',
        'matrix = { reason = "r", public = { buffer = "key", size = 16, at = "entry" } }',
        'sampler = { reason = "r", called_from = "matrix", public = { pointer = 0, size = 8, at = "entry" } }',
    ],
)
def test_one_call_of_a_sampler_passes_and_the_other_fails(cases, excuse):
    extra = "declassify." + excuse.replace("LINE", str(cases.line("published")))
    result = cases.check("only_matrix", extra)
    assert result.verdict == "clean" and [each.used for each in result.excuses] == [True]
    result = cases.check("matrix_and_noise", extra)
    failing = [p for finding in result.findings for p in finding.paths if not p.declassified]
    assert result.verdict == "leak" and {path.callers[0].function for path in failing} == {"noise"}


def test_a_call_site_excuses_power_on_that_path_alone(cases):
    extra = 'declassify.sampler = { reason = "r", called_from = "matrix" }'
    for call, is_excused in [("only_matrix", True), ("matrix_and_noise", False)]:
        findings = cases.check(call, extra, options=WITH_POWER).findings
        loads = [f for f in findings if f.kind == "power" and f.function == "sampler"]
        assert loads and all(f.declassified for f in loads) == is_excused


def test_one_line(cases):
    result = cases.check("two_lines", f'declassify."cases.c:{cases.line("first")}" = "public"')
    assert found(result) == {("branch", cases.line("second"))}


def test_one_kind(cases):
    branch = '{ reason = "public", kind = "branch" }'
    assert kinds(cases.check("two_kinds", f"declassify.two_kinds = {branch}")) == {"latency"}
    result = cases.check(
        "two_kinds", f'declassify.two_kinds = [{branch}, {{ reason = "s", kind = ["latency"] }}]'
    )
    assert [finding.declassified for finding in result.findings] == ["public", "s"]
    result = cases.check("two_lines", f"declassify.two_lines = {branch}", options=WITH_POWER)
    assert {finding.kind for finding in result.findings if not finding.declassified} == {"power"}


def test_a_result_is_public_and_what_it_came_from_is_not(cases):
    extra = 'declassify.compare = { reason = "the verdict is public", public = "result" }'
    assert cases.check("on_result").verdict == "leak"
    result = cases.check("on_result", extra)
    assert (result.verdict, result.findings) == ("clean", [])
    assert result.to_json()["excuses"] == [
        {
            "what": "the result on return from compare",
            "reason": "the verdict is public",
            "used": True,
        }
    ]
    assert len(cases.check("on_result_and_key", extra).findings) == 1
    assert not found(cases.check("on_result", extra, options=WITH_POWER))


def test_a_buffer_is_public_as_far_as_stated(cases):
    extra = 'declassify.derive = {{ reason = "r", public = {{ pointer = 0, {} }} }}'
    assert cases.check("on_low_half", extra.format("size = 8")).verdict == "clean"
    assert cases.check("on_high_half", extra.format("size = 8")).verdict == "leak"
    assert cases.check("on_high_half", extra.format("offset = 8, size = 1")).verdict == "clean"
    assert cases.check("on_high_half", extra.format("length = 2")).verdict == "clean"
    assert cases.check("on_low_half", extra.format("size = 8, at = 'entry'")).verdict == "leak"


@pytest.mark.parametrize("build", [{}, {"opt": "O0"}, {"core": "cortex-m0"}], ids=str)
def test_valgrinds_marks_have_their_meaning(cases, build):
    result = cases.check("marked_public", **build)
    assert result.verdict == "clean"
    assert f"cases.c:{cases.line('mark')}" in result.excuses[0].what
    assert cases.check("marked_too_little", **build).verdict == "leak"
    assert cases.check("marked_too_late", **build).verdict == "leak"
    (finding,) = cases.check("marked_secret", **build).findings
    assert finding.paths[0].secrets == ("VALGRIND_MAKE_MEM_UNDEFINED",)


def test_the_header_can_be_found_for_a_users_own_build(invoke, tmp_path):
    folder = invoke("include").stdout.strip()
    assert (tmp_path / folder / "valgrind" / "memcheck.h").is_file()


def test_an_excuse_that_excuses_nothing_is_listed_as_unused(cases):
    result = cases.check("two_lines", 'declassify.sampler = "public"')
    assert [(each.what, each.used) for each in result.excuses] == [("sampler", False)]


@pytest.mark.parametrize(
    ("excuse", "message"),
    [
        ('"case.c:3" = "r"', "no such file.*cases.c"),
        ('sampler = { reason = "r", called_from = "matrx" }', "no function.*matrix"),
        ('early_exit = { reason = "r", public = "result" }', "noinline"),
        ('derive = { reason = "r", public = { pointer = 0 } }', "needs a `size`"),
        ('derive = { reason = "r", public = { buffer = "out", size = 33 } }', "within 'out'"),
        ('derive = { reason = "r", public = { buffer = "ot" } }', "not under"),
        ('derive = { reason = "r", public = "result", callees = true }', "takes no `callees`"),
    ],
)
def test_a_wrong_excuse_is_refused(cases, excuse, message):
    with pytest.raises(leaklab.LeaklabError, match=message):
        cases.check("verify", f"declassify.{excuse}")
