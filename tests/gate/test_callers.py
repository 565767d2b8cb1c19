"""A baseline excuses a leak only on the paths, and for the target, that were reviewed."""

import json
import tomllib

import pytest

import leaklab

HEAD = "#include <stdint.h>\n#include <string.h>\n#define APART __attribute__((noinline))\n"
MANIFEST = """
sources = ["code.c"]
core = "{core}"
call = "f"
args = ["key", "msg", "out"]
buffers.key = {{ size = {size}, role = "secret", shares = {shares} }}
buffers.msg = {{ size = 64, role = "public" }}
buffers.out = {{ size = 128, role = "output" }}
"""
EARLY_EXIT = """
static LINKAGE int differ(const uint8_t *a, const uint8_t *b, int n) {
    for (int i = 0; i < n; i++)
        if (a[i] != b[i]) return 1;
    return 0;
}
"""


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """Checks `f`, whose lines are given, against one baseline."""
    monkeypatch.chdir(tmp_path)

    def check(*lines, above="", core="cortex-m4", size=32, shares=1, **options):
        body = "\n".join(lines)
        signature = "int f(const uint8_t *key, const uint8_t *msg, uint32_t *out)"
        (tmp_path / "code.c").write_text(f"{HEAD}{above}\n{signature} {{\n{body}\n}}\n")
        (tmp_path / "code.toml").write_text(MANIFEST.format(core=core, size=size, shares=shares))
        options = options if "model" in options else {"timing_only": True, "traces": 32} | options
        return leaklab.check("code.toml", baseline="known.toml", **options)

    return check


def failing(result):
    """The source of each line that fails the gate."""
    (run,) = result.to_json()["runs"]
    own = [each for each in run["statements"] if each["status"] in ("new", "grown")]
    assert result.passed == (not own), run["reasons"]
    sources = result.runs[0].listings.sources
    return [(each["status"], sources.line(each["file"], each["line"])) for each in own]


@pytest.mark.parametrize(
    "added",
    ["return memcmp(key + 16, msg + 16, 16);", "return 7 + memcmp(key + 16, msg + 16, 16);"],
    ids=["tail call", "call"],
)
def test_a_second_comparison_is_new_at_its_own_line(gate, added, tmp_path):
    reviewed = "out[0] = memcmp(key, msg, 5);"
    gate(reviewed, "return 0;", update=True)
    result = gate(reviewed, added)
    assert failing(result) == [("new", added)]
    paths = [path for each in result.to_json()["findings"] for path in each["paths"]]
    assert {(p["status"], p["callers"][-1]["line"], *p["secrets"]) for p in paths} == {
        ("known", 6, "key"),
        ("new", 7, "key"),
    }
    said = "\n".join(result.to_lines())
    assert "Call stack: f (code.c:7)\n    which calls memcmp" in said and "from `key`" in said
    result.write(sarif="out.sarif")
    (alert,) = json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]
    assert alert["locations"][0]["physicalLocation"]["region"]["startLine"] == 7
    steps = alert["codeFlows"][0]["threadFlows"][0]["locations"]
    assert [step["location"]["message"]["text"] for step in steps] == ["f", "memcmp"]


def test_a_second_division_on_m0_is_new_at_its_own_line(gate):
    reviewed, added = (
        "out[0] = *(uint32_t *)key / (msg[0] | 1u);",
        "out[1] = ((uint32_t *)key)[1] / 3329;",
    )
    gate(reviewed, "return 0;", core="cortex-m0", update=True)
    assert failing(gate(reviewed, added, "return 0;", core="cortex-m0")) == [("new", added)]


def test_a_reviewed_helper_on_both_shares_is_new(gate):
    helper = """
    static APART void add(uint32_t *out, const void *a, const void *b, int n) {
        _Pragma("nounroll") for (int i = 0; i < n; i++)
            out[i] = ((const uint32_t *)a)[i] ^ ((const uint32_t *)b)[i];
    }"""
    options = {"above": helper, "size": 64, "shares": 2, "model": "value", "traces": 1000}
    reviewed, added = "add(out, key, key + 64, 16);", "add(out + 16, key, key + 64, 4);"
    gate(reviewed, "return 0;", **options, update=True)
    assert failing(gate(reviewed, "return 0;", **options)) == []
    assert failing(gate(reviewed, added, "return 0;", **options)) == [("new", added)]


@pytest.mark.parametrize("compiler", ["clang", "gcc"])
def test_a_baseline_holds_through_inlining_and_unrelated_edits(gate, compiler, tmp_path):
    apart, inlined = (
        EARLY_EXIT.replace("LINKAGE", each)
        for each in ("APART", "inline __attribute__((always_inline))")
    )
    gate(
        "int bad = differ(key, msg, 4);",
        "return bad + 1;",
        above=apart,
        compiler=compiler,
        update=True,
    )
    (entry,) = tomllib.loads((tmp_path / "known.toml").read_text())["target"][0]["finding"]
    assert entry["paths"][0]["callers"] == ["f: differ(key, msg, 4)"]
    edited = (
        "out[0] = msg[9];",
        "int other = differ(key,  // the tag",
        "msg, 4);",
        "return other + 2;",
    )
    assert failing(gate(*edited, above=f"\n\n{inlined}", compiler=compiler)) == []
    other = "return 1 + differ(key + 8, msg, 4);"
    assert failing(gate(other, above=inlined, compiler=compiler)) == [("new", other)]


def test_a_reworded_line_is_known_while_its_instructions_stay(gate):
    gate("return *(int *)key / *(int *)msg;", update=True)
    assert failing(gate("return ((int *)key)[0] / ((int *)msg)[0];")) == []


def test_another_firmware_with_the_same_call_borrows_nothing(gate, tmp_path):
    gate("return *(int *)key / *(int *)msg;", update=True)
    (tmp_path / "code.toml").rename(tmp_path / "other.toml")
    result = leaklab.check("other.toml", baseline="known.toml", timing_only=True, traces=32)
    assert {each["status"] for each in result.to_json()["findings"]} == {"new"}
    assert "It has code.toml" in result.runs[0].notes[0]


def test_a_new_leak_within_a_reviewed_line_has_grown(gate):
    macro = "#define STEP(k) (out[0] = *(volatile uint32_t *)(k) / msg[0]{})"
    gate("STEP(key);", "return 0;", above=macro.format(""), update=True)
    wider = macro.format(", out[1] = ((volatile uint32_t *)(k))[1] / msg[1]")
    assert failing(gate("STEP(key);", "return 0;", above=wider)) == [("grown", "STEP(key);")]


ROUNDS = """
#define never (*(const uint32_t *)msg * *(const uint32_t *)msg == 5)
static APART uint32_t mix(const uint8_t *key) {
    uint32_t x = key[0];
    _Pragma("unroll") for (int i = 1; i < 8; i++) x = (x << 5 ^ x >> 3) + key[i];
    return x;
}"""


def test_collapsed_coverage_fails_until_it_is_accepted(gate):
    gate("out[0] = key[9] / (msg[0] | 1);", "return mix(key);", above=ROUNDS, update=True)
    assert gate("return mix(key);", above=ROUNDS).passed
    result = gate("return key[0];", above=ROUNDS)
    said = "\n".join(result.to_lines())
    assert result.verdict == "inconclusive" and "collapsed" in said and "none in `mix`" in said
    assert [each["status"] for each in result.to_json()["findings"]] == ["known"]
    gate("return key[0];", above=ROUNDS, update=True)
    assert gate("return key[0];", above=ROUNDS).to_json()["findings"] == []


def test_a_function_that_no_input_reaches_any_more_fails(gate):
    busy = "out[1] = mix2(key + 8) ^ mix2(key + 16) ^ key[30] ^ key[31];"
    above = ROUNDS + ROUNDS.replace("mix", "mix2").replace("5", "6")
    gate(busy, "return mix(key);", above=above, update=True)
    result = gate(busy, "return never ? mix(key) : 0;", above=above)
    assert (
        not result.passed and "`mix` handled the secret in" in result.runs[0].assessment.reasons[-1]
    )


def test_inputs_force_coverage_and_excuses_reach_every_report(gate, tmp_path):
    lines = "out[0] = *(int *)key / 7 / (msg[0] | 1);", "if (never)"
    gate(*lines, "out[1] = 9999u / key[5];", "return mix(key);", above=ROUNDS, update=True)
    manifest = tmp_path / "code.toml"
    manifest.write_text(manifest.read_text() + 'declassify.mix = "it is a checksum"')
    result = leaklab.check(manifest, timing_only=True, traces=32)
    files = {name: tmp_path / f"out.{name}" for name in ("sarif", "junit", "markdown")}
    result.write(**files)
    for said in ("\n".join(result.to_lines()), *(file.read_text() for file in files.values())):
        for words in ("Inputs that show it", "Forced", "Coverage", "Never ran", "it is a checksum"):
            assert words in said
