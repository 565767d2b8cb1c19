"""`harden` as a user meets it: what it writes, what it refuses, and what it cannot mend."""

import json
import shutil

import pytest
from circuits import circuit
from conftest import need

import leaklab
from leaklab._hardening import search, wipes

QUICK = {"traces": 1000, "classes": ["zeros"], "threads": 1}
SHARES = """
    key = { size = 4, role = "secret", shares = 2 }
    r = { size = 4, role = "random" }
    out = { size = 4, role = "output", shares = 2 }
"""
ARGS = '["out", "key", "r"]'
REFRESH = """
    void f(uint32_t out[restrict 2], const uint32_t key[2], const uint32_t *r) {
        out[0] = key[0] ^ *r;
        out[1] = key[1] ^ *r;
    }
"""


def code_of(manifest, compiler):
    firmware = leaklab.build(manifest, compiler=compiler).firmware
    (f,) = firmware.named("f")
    return firmware.read(f.code_address, f.size)


@pytest.mark.parametrize(
    ("seed", "core", "compiler", "opt", "model"),
    [
        (1, "m0", "clang", "O2", "strict"),
        (2, "m4", "gcc", "O2", "strict"),
        (4, "m33", "clang", "O3", "pipeline"),
        (5, "m0", "clang", "O3", "elmo"),
        (6, "m23", "gcc", "O2", "pipeline"),
    ],
)
def test_random_circuits(firmware, tmp_path, request, seed, core, compiler, opt, model):
    need("arm-none-eabi-gcc")
    if model == "elmo":
        request.getfixturevalue("elmo_files")
    source, buffers, args, evaluate = circuit(seed, gates=2)
    target = firmware(source, buffers, args)
    build = {"core": core, "compiler": compiler, "opt": opt}
    result = leaklab.harden(target, out=tmp_path / "out", model=model, **build, **QUICK)
    assert not result.before.passed and result.passed
    assert result.cost_before.cycles <= result.cost_after.cycles
    assert result.cost_after.cycles < result.cost_of_wiping_everywhere.cycles
    # The other toolchain assembles it, and a seed that the repair never saw judges it.
    other = "gcc" if compiler == "clang" else "clang"
    assert leaklab.check(result.manifest, compiler=other, model=model, seed=77, **QUICK).passed
    a, b = 0x9E3779B9 * seed & 0xFFFFFFFF, 0xF0CC_AA77
    inputs = {"a": a.to_bytes(4, "little"), "b": b.to_bytes(4, "little")}
    out = leaklab.exec(result.manifest, inputs=inputs, compiler=other).buffers["out"]
    assert int.from_bytes(out, "little") == evaluate(a, b)


def test_three_shares_are_repaired_at_second_order(firmware, tmp_path):
    code = "ldr r2, [r1]; ldr r3, [r1, #4]; ldr r12, [r1, #8]; stm r0, {r2, r3, r12}; bx lr"
    target = firmware(code, SHARES.replace("shares = 2", "shares = 3"), ARGS)
    assert leaklab.check(target, order=1, **QUICK).passed
    result = leaklab.harden(target, out=tmp_path / "out", **QUICK | {"traces": 8000})
    assert not result.before.passed and result.passed
    assert result.after.assessments[0].order == 2


def test_the_command_writes_the_same_marked_and_movable_files(firmware, invoke, tmp_path):
    target = firmware(REFRESH, SHARES, ARGS)
    own = {path: path.read_bytes() for path in tmp_path.iterdir()}
    flags = ("--traces", 1000, "--classes", "zeros", "--threads", 1)
    said = json.loads(invoke("harden", target, "--out", "a", "--json", *flags).stdout)
    first = (tmp_path / "a" / "case0.s").read_text()
    assert "The gate passes." in invoke("harden", target, "--out", "a", *flags).stdout
    assert (tmp_path / "a" / "case0.s").read_text() == first
    assert all(path.read_bytes() == content for path, content in own.items())
    assert said["after"]["runs"][0]["traces"] == 4000 and said["after"]["runs"][0]["seed"] != 0
    assert all(
        each["is_repairable"] and "leaklab harden" in each["remedy"]
        for each in said["before"]["findings"]
    )
    assert said["changes"] and set(said["equal_outputs"]) == {"lockstep", "unicorn"}
    for change in said["changes"]:
        assert first.split("\n")[change["line"] - 1].endswith(change["reason"])
    moved = shutil.move(tmp_path / "a", tmp_path / "b") / "hardened.toml"
    # With its masks off it leaks, which shows the lines that findings get.
    findings = leaklab.tvla(moved, masks=False, traces=200).findings
    assert {(f.function, f.file) for f in findings} == {("f", str(tmp_path / "case0.c"))}
    assert {f.line for f in findings} == {4}


def test_no_wipe_is_left_that_could_go(firmware, tmp_path):
    result = leaklab.harden(firmware(REFRESH, SHARES, ARGS), out=tmp_path / "out", **QUICK)
    lines = result.files[0].read_text().split("\n")
    inserted = result.to_frame().query("action == 'inserted'").line
    assert len(inserted)
    for number in inserted:
        result.files[0].write_text("\n".join(lines[: number - 1] + lines[number:]))
        assert not leaklab.check(result.manifest, **QUICK).passed


def test_macros_conditions_and_code_that_never_ran(firmware, tmp_path):
    need("arm-none-eabi-gcc")
    code = r"""
        #define STEP 4
        share .req r3
        .macro mask index
            ldr share, [r1, #STEP * \index] ; eor share, r2
            it ne ; strne share, [r0, #STEP * \index]
        .endm
        ldr r2, [r2]
        ldr r12, =0x12345678
        cmp r0, #0
        .irp index, 0, 1
            mask \index
        .endr
        bx lr
        .type unused, %function
        unused: nop ; bx lr
        .size unused, . - unused
    """
    result = leaklab.harden(firmware(code, SHARES, ARGS), out=tmp_path / "out", **QUICK)
    assert result.passed and result.not_hardened == {"unused": 2}
    assert code_of(result.manifest, "gcc") == code_of(result.manifest, "clang")
    for compiler in ("gcc", "clang"):
        findings = leaklab.tvla(
            result.manifest, masks=False, traces=200, compiler=compiler
        ).findings
        assert {f.file for f in findings} == {str(tmp_path / "case0.S")}
    again = leaklab.harden(result.manifest, out=tmp_path / "again", **QUICK)
    assert again.passed and not again.changes


def test_renaming_is_preferred_to_inserting(firmware, tmp_path):
    code = """
        ldr r2, [r1]; str r2, [r0]; str r0, [sp, #-4]
        ldr r2, [r1, #4]; str r2, [r0, #4]; movs r2, #0; bx lr
    """
    target = firmware(code, SHARES, ARGS)
    result = leaklab.harden(target, out=tmp_path / "out", model="transition", **QUICK)
    assert result.passed and {change.action for change in result.changes} == {"renamed"}
    assert result.cost_after.cycles == result.cost_before.cycles


@pytest.mark.parametrize(
    ("expression", "cause"),
    [("key[0] ^ key[1] ^ *r", "source"), ("(key[0] & *r) ^ (r[1] ^ (key[1] & *r))", "compiler")],
)
def test_an_unmasked_value_is_laid_at_the_right_door(firmware, tmp_path, expression, cause):
    code = f"void f(uint32_t *out, uint32_t *key, uint32_t *r) {{\n  *out = {expression};\n}}"
    buffers = SHARES.replace('4, role = "random"', '8, role = "random"')
    need("arm-none-eabi-gcc")
    result = leaklab.harden(
        firmware(code, buffers, ARGS), out=tmp_path / "out", compiler="gcc", **QUICK
    )
    assert not result.passed and result.verdict == "leak"
    (left, *_) = (each for each in result.remaining if "result" in each.finding.components)
    assert (left.cause, left.expression) == (cause, f"*out = {expression};")
    assert not left.finding.is_repairable and "declassify" not in result.manifest.read_text()


def test_only_what_harden_repairs_is_said_to_be_repairable(firmware, tmp_path):
    code = "ldr r3, [r1]\nldr r2, [r1, #4]\neor r3, r2\nmov r2, #0\nbx lr"
    result = leaklab.harden(firmware(code, SHARES, ARGS), out=tmp_path / "out", **QUICK)
    second_share, joined, after = result.before.assessments[0].findings
    assert "harden" in second_share.remedy and "Keep this value masked" in joined.remedy
    assert not after.is_repairable and after.remedy.startswith("The earlier value has no mask")
    assert [each.cause for each in result.remaining] == ["source", "unmasked"]
    assert not any(each.finding.is_repairable for each in result.remaining)


def test_shares_in_one_word_and_timing_fail_the_command(firmware, invoke):
    code = "ldrh r2, [r1]\nudiv r3, r0, r2\nbx lr"
    target = firmware(code, SHARES.replace("size = 4", "size = 1"), ARGS)
    flags = ("--traces", 1000, "--classes", "zeros", "--threads", 1)
    said = invoke("harden", target, "--out", "out", *flags, status=1).stdout
    assert "Not repaired (layout)" in said and "Not repaired (timing)" in said, said


def test_a_repair_that_changes_the_outputs_is_not_written(firmware, tmp_path, monkeypatch):
    monkeypatch.setitem(wipes.KINDS, "operands", lambda room: ["mvn r2, r2"])
    with pytest.raises(leaklab.LeaklabError, match="changes the buffers"):
        leaklab.harden(firmware(REFRESH, SHARES, ARGS), out=tmp_path / "out", **QUICK)
    assert not (tmp_path / "out").exists()


def test_the_last_test_does_not_trust_the_search(firmware, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "leaks_of", lambda *_: [])
    monkeypatch.setattr(search.Search, "wipe", lambda *_: None)
    result = leaklab.harden(firmware(REFRESH, SHARES, ARGS), out=tmp_path / "out", **QUICK)
    assert not result.passed and result.remaining


@pytest.mark.parametrize(
    ("code", "extra", "message"),
    [
        ("nop\nb . + 4\nnop\nbx lr", "", r"case0.S:8: cannot harden `b.*branch to a label"),
        ("ldr r0, [pc, #4]\nbx lr", "", r"case0.S:7: cannot harden `ldr r0, \[pc, #4\]`"),
        ("bx lr", 'window = "0x08000000..0x08000002"', "would move in a repair"),
    ],
)
def test_what_would_break_if_code_moved_is_refused(firmware, tmp_path, code, extra, message):
    with pytest.raises(leaklab.LeaklabError, match=message):
        leaklab.harden(firmware(code, SHARES, ARGS, extra), out=tmp_path / "out")


def test_no_file_of_the_users_is_overwritten(firmware, tmp_path):
    target = firmware(REFRESH, SHARES, ARGS)
    (mine := tmp_path / "case0.s").write_text("@ mine\n")
    with pytest.raises(leaklab.LeaklabError, match="not written by harden"):
        leaklab.harden(target, out=tmp_path)
    assert mine.read_text() == "@ mine\n"
    target.write_text(
        target.read_text().replace('sources = ["case0.c"]', f'elf = "{leaklab.build(target).elf}"')
    )
    with pytest.raises(leaklab.LeaklabError, match="build with -S"):
        leaklab.harden(target, out=tmp_path / "out")


def test_gnus_marks_around_a_function_are_taken(firmware, tmp_path):
    need("arm-none-eabi-gcc")
    target = firmware(".func f\nldr r2, [r1]; ldr r2, [r1, #4]; bx lr\n.endfunc", SHARES, ARGS)
    result = leaklab.harden(target, out=tmp_path / "out", compiler="gcc", **QUICK)
    assert result.passed and result.changes


@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m23", "cortex-m33"])
def test_gccs_output_for_the_other_cores(tmp_path, core):
    need("arm-none-eabi-gcc")
    options = {"compiler": "gcc", "core": core, "out": tmp_path, **QUICK}
    assert leaklab.harden("aes128/masked-bare:first-round", **options).passed
