"""The baseline as a file: how it is typed, shared between runs, and brought from the first format."""

import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import ROOT

import leaklab
from leaklab._gate import rewriting, sections
from leaklab._gate.baseline import Key, Reviewed

RELEASED = ROOT / "tests" / "released" / "0.1.0"
SECTION = """\
[[target]]
name = "other{}.toml"
build = "cortex-m4"
test = "timing"

[[target.finding]]
kind = "branch"
function = "f"
source = "if (x)"
paths = [{{}}]
reason = '''it says
[[target]]
# and this is no comment'''
"""


@pytest.fixture
def released(tmp_path, monkeypatch):
    for name in ("baseline.toml", "firmware.toml", "firmware.elf", "firmware.c"):
        shutil.copy(RELEASED / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return Path("baseline.toml")


def check(operation="substitute", **options):
    options = {"model": "transition", "traces": 2000, "baseline": "baseline.toml"} | options
    return leaklab.check(f"firmware.toml:{operation}", **options)


def test_updates_at_once_keep_each_others_sections(tmp_path):
    path = tmp_path / "known.toml"
    path.write_text("format_version = 2\n" + "".join(map(SECTION.format, range(300))))

    def update(number):
        key = Key(f"mine{number}.toml", "cortex-m4", "timing")
        rewriting.write(path, [rewriting.Update(Reviewed(**key._asdict()), [], key)])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(update, range(4)))
    assert len(sections.read(path)) == 304


def test_thousands_of_sections_are_each_read_once_and_kept(released, monkeypatch):
    released.write_text(text := "format_version = 2\n" + "".join(map(SECTION.format, range(3000))))
    normal, calls = Key.normal, []
    monkeypatch.setattr(Key, "normal", lambda key: calls.append(key) or normal(key))
    check("divide", timing_only=True, traces=16, update=True)
    assert (
        len(calls) < 3 * 3000
        and tomllib.loads(released.read_text())["target"][:-1] == tomllib.loads(text)["target"]
    )


def test_a_section_is_found_however_it_is_typed(released):
    text = released.read_text().replace('"transition"', '" Transition"')
    released.write_text(
        text.replace("cortex-m4", "Cortex-M4").replace('"firmware.toml', '"./firmware.toml')
    )
    assert check().passed
    check(update=True)
    assert len(sections.read(released)) == 3


def test_a_missing_section_is_said_with_the_nearest(released):
    released.write_text(released.read_text().replace('"transition"', '"transitoin"'))
    said = "\n".join(check().to_lines())
    assert "has no section for firmware.toml:substitute (cortex-m4; transition)" in said
    assert "It has firmware.toml:substitute (cortex-m4; transitoin)" in said


def test_an_update_merges_old_entries_with_their_reasons_and_leaves_other_sections(released):
    text = released.read_text().replace('reason = ""', 'reason = "first"  # ask', 1)
    text = text.replace('reason = ""', '# A note.\nreason = "second"', 1)
    released.write_text(text.replace("offset = 16", "offset = 16  # was 12"))
    assert "any caller" in " ".join(check().runs[0].notes)
    check(update=True)
    now = released.read_text()
    _, substitute, divide = tomllib.loads(now)["target"]
    assert len(substitute["finding"]) < len(tomllib.loads(text)["target"][1]["finding"]) / 2
    assert 'reason = "first; second"  # ask' in now and "# A note." in now and "# was 12" in now
    assert divide == tomllib.loads(text)["target"][2] | {"format_version": 1}
    assert check("divide", timing_only=True, traces=16).passed
    gate = check()
    assert gate.passed and not gate.runs[0].notes


def test_entries_of_a_narrower_model_excuse_the_same_leaks_and_no_others(released):
    released.write_text(released.read_text().replace('reason = ""', 'reason = "reviewed"'))
    narrow = {each["address"] for each in check().to_json()["findings"]}
    statuses = {
        each["address"]: each["status"] for each in check(model="strict").to_json()["findings"]
    }
    assert {address for address, status in statuses.items() if status == "known"} == narrow
    assert set(statuses.values()) == {"known", "new"}
    check(model="strict", update=True)
    assert check(model="strict").passed and check().passed
    assert tomllib.loads(released.read_text())["target"][-1]["finding"][0]["reason"] == "reviewed"


#: As the first release wrote it, finding nothing: the mean of a word is blind to a narrow mask.
CLEAN_BEFORE = """format_version = 1
[[target]]
name = "gadget.toml"
build = "cortex-m4 clang O3"
test = "value"
call = "f"
instructions = {}
cycles = {}
"""
REMASK = "ldr r2, [r0]; ldr r3, [r1]; {} eors r2, r3; ldr r3, [r0, #4]; eors r2, r3; bx lr"
SHARES = 'key = { size = 4, role = "secret", shares = 2 }\ncoin = { size = 4, role = "random" }'


def test_what_only_new_tests_find_passes_until_the_firmware_changes(firmware, tmp_path):
    def gate(code, **options):
        target = firmware(code, SHARES, '["key", "coin"]').replace(tmp_path / "gadget.toml")
        return leaklab.check(target, baseline=path, model="value", traces=2000, **options)

    path, narrow = tmp_path / "known.toml", REMASK.format("asrs r3, #31;")
    sound = gate(REMASK.format(""), update=True).assessments[0]
    assert not sound.findings
    path.write_text(CLEAN_BEFORE.format(sound.instructions, sound.cycles))
    changed = gate(narrow)
    assert not changed.passed and "has changed since" in changed.runs[0].notes[-1]

    path.write_text(CLEAN_BEFORE.format(sound.instructions + 1, sound.cycles + 1))
    unchanged = gate(narrow)
    (finding,) = unchanged.to_json()["findings"]
    assert unchanged.passed and finding["unreviewed"] and unchanged.verdict == "leak"
    assert "Not yet reviewed" in "\n".join(unchanged.to_lines())
    assert not gate(REMASK.format("movs r3, #0;")).passed

    gate(narrow, update=True)
    assert not gate(narrow).to_json()["findings"][0]["unreviewed"]
    assert gate(f"nop\n{narrow}").passed


def test_fewer_classes_call_nothing_fixed(released):
    check(update=True, classes=["average", "zeros"])
    text = released.read_text()
    released.write_text(text.replace('function = "scramble"', 'function = "gone"', 1))

    def absent(classes):
        findings = check(classes=classes).to_json()["findings"]
        return [each["status"] for each in findings if each["function"] == "gone"]

    assert (absent(["zeros"]), absent(["average", "zeros"])) == (["known"], ["fixed"])
