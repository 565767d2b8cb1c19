"""From many findings to the few that matter."""

import json
import subprocess

import pytest
from conftest import need

import leaklab
from leaklab._findings.sources import Sources

#: The worst comes last in the code, after more lines than the terminal lists.
CODE = "".join(f"ldrb r2, [r0, #{n % 16}]\n" for n in range(40))
CODE += "ldrh r2, [r0]; ldrh r2, [r0, #2]\nldr r2, [r0, #4] // worst\nbx lr"
ZEROS = f'key = {{ size = 16, role = "secret", fixed = "{"00" * 16}" }}'
QUICK = {"model": "value", "traces": 1000, "fixed_values": 1}
FLAGS = ["--model", "value", "--traces", 1000]


@pytest.mark.parametrize("verb", ["check", "tvla"])
def test_the_first_screen_has_the_worst_line_its_cause_and_its_remedy(verb, firmware, invoke):
    said = invoke(
        verb, firmware(CODE, ZEROS, '["key"]'), *FLAGS, status=int(verb == "check")
    ).stdout
    screen = "\n".join(said.splitlines()[:12])
    assert "43 findings on 42 lines in 1 function" in said.splitlines()[0]
    assert "unmasked secret in f (case0.S:48): 16" in screen and "// worst" in screen
    assert "Remedy: Mask this code" in screen and "shares" not in said
    assert "Also leaking here: `ldrh" in said and "and 9 more lines" in said


def test_only_leaks_above_the_stated_effect_fail_and_the_rest_are_listed(firmware, invoke):
    target = firmware(CODE, ZEROS, '["key"]')

    def statuses(limit, status):
        done = invoke("check", target, *FLAGS, "--fail-above", limit, "--json", status=status)
        (run,) = json.loads(done.stdout)["runs"]
        return [(each["status"], round(each["bits"])) for each in run["statements"]]

    assert statuses(6, 1) == [("new", 16), ("new", 8), *[("minor", 4)] * 40]
    assert {status for status, _ in statuses(20, 0)} == {"minor"}
    assert "from 0 up" in invoke("check", target, "--fail-above", "-1", status=2).stderr


def test_bits_do_not_depend_on_a_components_weight(firmware, tmp_path):
    (tmp_path / "model.toml").write_text("[weights]\nresult = -0.25")
    target = firmware("ldr r2, [r0]; bx lr", ZEROS, '["key"]')
    (finding,) = leaklab.tvla(target, model=tmp_path / "model.toml", traces=1000).findings
    assert finding.bits == pytest.approx(16, abs=0.5)


def test_a_timing_leak_is_above_any_effect_and_comes_first(firmware):
    target = firmware("ldr r2, [r0]\nudiv r2, r2, r1\nbx lr", ZEROS, '["key", 7]')
    gate = leaklab.check(target, fail_above=99, **QUICK)
    first = gate.to_json()["runs"][0]["statements"][0]
    assert not gate.passed and (first["status"], first["cause"]) == ("new", "variable latency")


@pytest.mark.parametrize("public", [False, True])
def test_a_leak_of_the_output_is_told_from_one_of_the_secret(firmware, public):
    code = """
        ldr r2, [r0]
        ldr r3, [r0, #4]
        eors r2, r3
        str r2, [r1]
        uxtb r3, r2
        bx lr
    """
    out = f'out = {{ size = 4, role = "output", public = {str(public).lower()} }}'
    buffers = f'key = {{ size = 8, role = "secret", fixed = "{"00" * 8}" }}\n{out}'
    findings = leaklab.tvla(firmware(code, buffers), **QUICK).findings
    shown = {
        each.instruction.split()[0]: (each.output, bool(each.declassified)) for each in findings
    }
    assert shown == {"ldr": (None, False)} | dict.fromkeys(["eors", "str", "uxtb"], ("out", public))


def test_an_output_that_overwrites_a_secret_shows_the_secret(firmware):
    code = "ldr r2, [r0]; ldr r3, [r0, #4]; eors r2, r3; str r2, [r1]; bx lr"
    out = 'out = { size = 4, role = "output", public = true }'
    findings = leaklab.tvla(firmware(code, f"{ZEROS}\n{out}"), traces=1000).findings
    (joining,) = [each for each in findings if each.instruction.startswith("eors")]
    assert not joining.output and not joining.declassified


@pytest.mark.parametrize(
    ("built_in", "flags", "shown"),
    [
        ("/builds/team/project", [], "src/code.c:2"),
        ("C:\\Users\\Team\\Project", [], "src/code.c:2"),
        (
            "C:\\Users\\Team\\Project",
            ["--source-map", "c:\\users\\team\\project\\src=copy"],
            "copy/code.c:2",
        ),
    ],
)
def test_sources_built_elsewhere_are_found_in_the_project(invoke, tmp_path, built_in, flags, shown):
    for folder in ("src", "copy"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "code.c").write_text(
            "int f(int *key, int *by) {\nreturn *key / *by; }"
        )
    build = [need("arm-none-eabi-gcc"), "-mcpu=cortex-m4", "-g", "-O2", "-nostdlib", "-ef"]
    build += [f"-fdebug-prefix-map={tmp_path}={built_in}", "src/code.c", "-o", "code.elf"]
    subprocess.run(build, cwd=tmp_path, check=True)
    (tmp_path / "code.toml").write_text(
        'elf = "code.elf"\ncore = "cortex-m4"\ncall = "f"\nargs = ["key", "by"]\n'
        'buffers = {key = {size = 4, role = "secret"}, by = {size = 4, role = "public"}}'
    )
    done = invoke("check", "code.toml", "--timing-only", "--sarif", "out.sarif", *flags, status=1)
    assert f"f ({shown})" in done.stdout and "| return *key / *by; }" in done.stdout
    assert f'"uri": "{shown.removesuffix(":2")}"' in (tmp_path / "out.sarif").read_text()


def test_no_file_outside_the_project_is_read(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    (tmp_path / "outside.c").write_text("private")
    (project / "notes.txt").write_text("private")
    (project / "link.c").symlink_to(tmp_path / "outside.c")
    monkeypatch.chdir(project)
    sources = Sources(project / "code.toml")
    names = [str(tmp_path / "outside.c"), "../outside.c", "..\\outside.c", "link.c", "notes.txt"]
    assert not any(map(sources.lines, [*names, "x" * 5000 + ".c", "\0.c"]))
