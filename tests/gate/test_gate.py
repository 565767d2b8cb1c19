"""The gate against its baseline, and its reports."""

import json
import re
import tomllib

import pytest
from conftest import need

import leaklab

SOURCE = """
#include <stdint.h>
#define STEP __attribute__((noinline)) void
ABOVE
STEP first(const volatile uint32_t *key) { (void)key[0]; }
STEP second(const volatile uint32_t *key) {
    (void)key[1];
}
STEP third(const volatile uint32_t *key) { (void)key[2]; }
STEP many(const volatile uint32_t *key, int turns) { while (turns--) (void)key[3]; }
void f(const uint32_t *key) { BODY __asm__ volatile(""); }
"""
MANIFEST = """
sources = ["code.c"]
call = "f"
args = ["key"]
buffers.key = { size = 16, role = "secret" }
"""
KNOWN = "first(key); second(key);"


@pytest.fixture
def project(tmp_path):
    def write(body=KNOWN, above=""):
        code = SOURCE.replace("BODY", body).replace("ABOVE", above)
        (tmp_path / "code.c").write_text(code)
        (tmp_path / "code.toml").write_text(MANIFEST)

    write()
    return write


@pytest.fixture
def check(invoke):
    def run(*flags, status=0, traces=1000):
        common = ["--baseline", "known.toml", "--model", "value", "--traces", traces, "--json"]
        common += ["--fixed-values", 3]
        done = invoke("check", "code.toml", *common, *flags, status=status)
        if status == 2:
            return done.stderr
        return sorted((f["status"], f["function"]) for f in json.loads(done.stdout)["findings"])

    return run


def test_without_a_baseline_every_finding_is_new(project, invoke):
    result = json.loads(invoke("check", "code.toml", "--json", status=1).stdout)
    assert result["verdict"] == "leak"
    assert {finding["status"] for finding in result["findings"]} == {"new"}


def test_known_leaks_pass_when_a_function_is_added_above_them(project, check):
    assert check("--update") == [("new", "first"), ("new", "second")]
    project("added(); " + KNOWN, above='\n\nSTEP added(void) { __asm__ volatile("nop; nop"); }\n\n')
    assert check() == [("known", "first"), ("known", "second")]


def test_one_added_leak_fails_with_exactly_that_finding(project, check):
    check("--update")
    project("first(key); third(key); second(key);")
    assert check(status=1) == [("known", "first"), ("known", "second"), ("new", "third")]


def test_a_look_alike_of_a_known_leak_is_new(project, check, tmp_path):
    check("--update")
    code = tmp_path / "code.c"
    code.write_text(code.read_text().replace("(void)key[1];", "(void)key[1];\n(void)key[1];"))
    assert check(status=1) == [("known", "first"), ("known", "second"), ("new", "second")]


def test_a_mended_leak_is_fixed_and_fails_when_it_comes_back(project, check):
    check("--update")
    project("first(key);")
    assert check() == check("--update") == [("fixed", "second"), ("known", "first")]
    project()
    assert check(status=1) == [("known", "first"), ("new", "second")]


def test_a_leak_on_more_visits_has_grown(project, check):
    project("many(key, 1);")
    check("--update", "--opt", "O1")
    project("many(key, 1); many(key, 1); many(key, 1);")
    assert check("--opt", "O1", status=1) == [("grown", "many")]


def test_a_wider_gap_has_grown_and_another_seed_has_not(firmware, tmp_path):
    def gate(mask, **options):
        buffers = f'key = {{ size = 4, role = "secret", fixed = "ffffffff" }}\nmask = {{ size = 4, role = "public", fixed = "{mask}" }}'
        manifest = firmware(
            "ldr r2, [r0]; ldr r3, [r1]; ands r2, r3; bx lr", buffers, '["key", "mask"]'
        )
        manifest.replace(tmp_path / "same.toml")
        return leaklab.check(
            tmp_path / "same.toml",
            baseline=tmp_path / "known.toml",
            model="value",
            traces=1000,
            **options,
        )

    gate("0f000000", update=True)
    assert all(gate("0f000000", seed=seed).passed for seed in range(1, 6))
    statuses = gate("ffff0000").to_frame().set_index("instruction").status
    assert statuses.to_dict() == {"ands r2, r3": "grown", "ldr r2, [r0]": "known"}


def test_an_inconclusive_run_fails_and_calls_nothing_fixed(project, check, tmp_path):
    check("--update")
    assert check(traces=8, status=1) == [("known", "first"), ("known", "second")]
    check("--update", traces=8)
    assert (tmp_path / "known.toml").read_text().count("[[target.finding]]") == 2


def test_a_change_in_cost_is_reported(project, invoke):
    flags = ["check", "code.toml", "--baseline", "known.toml", "--timing-only"]
    invoke(*flags, "--update")
    project(KNOWN + ' __asm__ volatile(".rept 100; nop; .endr");')
    now, before = re.search(r"(\d+) instructions \(was (\d+), \+", invoke(*flags).stdout).groups()
    assert int(now) - int(before) == 100


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_an_update_keeps_reasons_and_comments(project, check, tmp_path, mark, newline):
    check("--update")
    path = tmp_path / "known.toml"
    assert (check("--update"), path.read_text()) == (check(), path.read_text())
    text = path.read_text().replace('reason = ""', 'reason = "it is « public »"  # ask first', 1)
    text = text.replace('kind = "power"', 'kind = "Power"')
    path.write_bytes((mark + "# Ours.\n" + text).replace("\n", newline).encode())
    project("third(key); first(key);")
    check("--update")
    text = path.read_bytes().decode()
    assert "# Ours." in text and "# ask first" in text and text.count("\n") == text.count(newline)
    findings = tomllib.loads(text)["target"][0]["finding"]
    assert [(f["function"], f["reason"]) for f in findings] == [
        ("first", "it is « public »"),
        ("third", ""),
    ]
    assert check() == [("known", "first"), ("known", "third")]


def test_an_update_leaves_other_builds_alone(project, check, tmp_path):
    check("--update", "--opt", "O1,O2")
    project("third(key);")
    check("--update", "--opt", "O1")
    sections = tomllib.loads((tmp_path / "known.toml").read_text())["target"]
    assert [(each["build"][-2:], len(each["finding"])) for each in sections] == [
        ("O1", 1),
        ("O2", 2),
    ]


def test_a_new_target_cannot_borrow_the_section_of_another(project, check, tmp_path):
    check("--update")
    (tmp_path / "copy.toml").write_text(MANIFEST)
    assert [status for status, _ in check("copy.toml", status=1)] == ["known"] * 2 + ["new"] * 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "'format_version' is missing"),
        (lambda text: text[: text.rindex('"')], "not valid TOML"),
        (lambda text: "<<<<<<< HEAD\n" + text, "not valid TOML"),
        (lambda text: text.replace("reason =", "reasn ="), "did you mean 'reason'"),
        (lambda text: text.replace("format_version = 2", "format_version = 3"), "upgrade leaklab"),
        (lambda text: text.replace("paths =", "# paths ="), "has no `paths`"),
        (lambda text: text + text[text.index("[[target]]") :], "twice"),
    ],
)
def test_a_damaged_baseline_is_an_error_and_stays(project, check, tmp_path, damage, message):
    check("--update")
    path = tmp_path / "known.toml"
    path.write_text(damaged := damage(path.read_text()))
    assert message in check(status=2) and message in check("--update", status=2)
    assert path.read_text() == damaged


def test_a_missing_baseline_is_an_error(project, check):
    assert "--update creates it" in check(status=2)


def test_a_sweep_runs_both_compilers_at_three_levels(project, invoke):
    need("arm-none-eabi-gcc")
    result = json.loads(invoke("check", "code.toml", "--sweep", "--timing-only", "--json").stdout)
    assert len({(run["compiler"], run["opt"]) for run in result["runs"]}) == 6
