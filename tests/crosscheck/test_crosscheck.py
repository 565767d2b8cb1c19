"""The cross-check passes where the engines agree, and says where they part when they do not."""

import json
from contextlib import closing

import pandas as pd
import pytest
from conftest import missing, need

import leaklab
from leaklab._crosscheck.comparison import compare
from leaklab._crosscheck.programs import Engines
from leaklab._crosscheck.selection import select
from leaklab._flows.settings import resolve
from leaklab._models.model import load_model
from leaklab._simulation.engines import is_installed
from leaklab._simulation.oracle import known_answer
from leaklab._studies.crosscheck.report import report
from leaklab._target.catalogue import find_manifest

OTHERS = ["unicorn", "renode", "qemu"]
CODE = """
    ldr r2, [r0]
    ldr r3, [r0, #4]
mixing: eors r2, r3
    str r2, [r1]
dead: movs r3, #1
    cmp r3, r3
turn: beq 1f
    nop
1:  bx lr
"""
ORACLE = """
def mixed(buffers, defines):
    key = buffers["key"]
    return {"out": bytes(a %s b for a, b in zip(key, key[4:8])).ljust(16, b"\\0")}
"""


class Sabotaged(Engines):
    """Gives the lockstep engine alone another instruction at one address, as if it got it wrong."""

    wrong = None

    def images_for(self, engine, program):
        if engine != "lockstep" or not self.wrong:
            return program.images
        (address, halfword), images = self.wrong, list(map(bytearray, program.images))
        for region, image in zip(program.spec["regions"], images, strict=True):
            if 0 <= (offset := address - region["start"]) < len(image):
                image[offset : offset + 2] = halfword.to_bytes(2, "little")
        return list(map(bytes, images))


@pytest.fixture(scope="module")
def engines():
    for engine in OTHERS:
        is_installed(engine) or missing(engine)
    with closing(Sabotaged(["lockstep", *OTHERS])) as running:
        yield running


@pytest.fixture
def check(engines):
    def run(target, wrong=None, models=("value", "pipeline"), longest=5000, others=OTHERS):
        engines.wrong = wrong and (target.firmware.code_address(wrong[0], ""), wrong[1])
        loaded = [load_model(name, None, None) for name in models]
        options = {"longest_window": longest, "budgets": {"renode": 0, "qemu": 0}}
        return compare(target, engines, others=others, models=loaded, **options)

    return run


@pytest.fixture
def mixer(firmware, tmp_path):
    def write(operator="^"):
        (tmp_path / "oracle.py").write_text(ORACLE % operator)
        return firmware(CODE, extra='oracle = "oracle.py:mixed"')

    return write


@pytest.mark.parametrize(
    ("name", "compiler"),
    [
        ("aes128/plain:encrypt", "clang"),
        ("aes128/shuffled:encrypt", "gcc"),
        ("mlkem768/plain:decaps", "clang"),
        ("mlkem768/masked:decaps-message", "clang"),
    ],
)
def test_bundled_targets_agree(check, name, compiler):
    if compiler == "gcc":
        need("arm-none-eabi-gcc")
    found = check(leaklab.build(name, compiler=compiler))
    assert found.has_oracle and not found.problems
    assert [*found.answers, *found.samples] == ["lockstep", *OTHERS, *OTHERS]
    assert 100 <= found.window_instructions <= 5000


def test_a_fault_that_only_some_inputs_show_is_found(check, firmware):
    code = "ldrb r2, [r0]; lsls r2, #31; beq 1f; rare: movs r3, #1; 1: bx lr"
    rare = leaklab.build(
        firmware(code, 'key = { size = 1, role = "secret", fixed = "00" }', '["key"]')
    )
    assert check(rare).whole_calls == {"unicorn": 8, "renode": 1, "qemu": 1}
    found = check(rare, wrong=("rare", 0x2303))  # movs r3, #3
    assert [engine for engine, problem in found.samples.items() if problem] == ["unicorn"]


def test_elmo_gives_identical_samples(check, elmo_files):
    assert not check(leaklab.build("aes128/plain:encrypt"), models=["elmo"]).problems


def test_a_whole_decryption_agrees_in_every_sample(check):
    found = check(leaklab.build("mlkem768/plain:decrypt"), models=["pipeline"], longest=10**6)
    assert found.window_instructions == found.instructions > 50_000
    assert not found.problems


def test_a_wrong_instruction_is_named(check, mixer):
    target = leaklab.build(mixer())
    assert not check(target).problems
    found = check(target, wrong=("mixing", 0x431A))  # orrs r2, r3
    assert found.answers["lockstep"] == "lockstep: not the known answer in `out`"
    for engine in OTHERS:
        for problem in (found.answers[engine], found.samples[engine]):
            assert "first instruction that differs is number 3, `eors r2, r3`" in problem
            assert "case0.S:10" in problem and f"on {engine} it sets r2 to" in problem


@pytest.mark.parametrize(
    ("wrong", "named"),
    [(("dead", 0x2303), "number 5, `movs r3, #1`"), (("turn", 0xD100), "number 7, `beq ")],
)
def test_an_error_that_spares_the_answer_shows_in_the_samples(check, mixer, wrong, named):
    found = check(leaklab.build(mixer()), wrong=wrong)
    assert not any(found.answers.values())
    assert all(named in found.samples[engine] for engine in OTHERS)


def test_a_wrong_instruction_outside_the_window_is_named(check):
    target = leaklab.build("aes128/plain:encrypt")
    start = target.firmware.code_address("aes_mix_columns", "")
    listing = {at: target.firmware.disassemble(at) for at in range(start, start + 200, 2)}
    address = next(at for at, text in listing.items() if text.startswith("eors "))
    found = check(target, wrong=(address, 0xBF00), longest=99, others=["unicorn"])
    assert f"{address:#010x} in " in found.answers["unicorn"]


def test_engines_that_agree_on_a_wrong_answer_fail(check, mixer):
    found = check(leaklab.build(mixer("|")))
    assert all("not the known answer in `out`" in problem for problem in found.answers.values())
    assert not any(found.samples.values())


def test_an_oracle_must_name_the_buffers(firmware, tmp_path):
    (tmp_path / "oracle.py").write_text("def wrong(buffers, defines): return {'typo': b''}")
    with pytest.raises(leaklab.LeaklabError, match=r"must return a dict .* \(out\)"):
        known_answer(
            leaklab.build(firmware(CODE, extra='oracle = "oracle.py:wrong"')), {"out": b""}
        )


def test_the_bundled_ciphers_have_oracles():
    names = [each.name for each in leaklab.targets() if each.name.startswith(("aes", "mlkem7"))]
    assert names and all(find_manifest(name)[1].oracle for name in names)


def test_the_workflow_writes_the_matrix_and_follows_the_sources(mixer, tmp_path):
    need("qemu-system-arm")
    settings = {
        "targets": ["aes128/plain:enc*", str(manifest := mixer())],
        "cores": ["cortex-m0"],
        "compilers": ["clang"],
        "engines": ["unicorn", "qemu"],
        "budgets": {"unicorn": 30_000, "qemu": 0},
    }
    leaklab.run("crosscheck", out=tmp_path / "out", config=settings, results=tmp_path, cores=1)
    matrix = pd.read_csv(tmp_path / "crosscheck" / "matrix.csv")
    verdicts = matrix.filter(regex="^(answer|samples)_")
    assert verdicts.shape == (2, 5) and verdicts.eq("ok").all(axis=None) and matrix.oracle.all()
    source = manifest.with_suffix(".S")
    source.write_text(source.read_text().replace("eors", "orrs"))
    with pytest.raises(leaklab.LeaklabError, match="not the known answer"):
        leaklab.run("crosscheck", out=tmp_path / "out", config=settings, cores=1)


def test_a_sample_of_builds_has_every_target_and_spreads_evenly():
    need("arm-none-eabi-gcc")
    settings = {"workflow": "crosscheck", "models": ["value"], "engines": ["unicorn"]}
    settings["targets"] = ["mlkem768/plain:*", "aes128/*", "bn766/plain:hash"]
    whole, part = (select(resolve(settings | {"builds_per_target": n})) for n in (None, 3))
    everything = part.cases["cortex-m4", "clang"].keys()
    assert everything == whole.cases["cortex-m4", "clang"].keys()

    def builds(selection, name):
        return [build for build, cases in selection.cases.items() if name in cases]

    for name in everything - {"bn766/plain:hash"}:
        assert (len(builds(whole, name)), len(builds(part, name))) == (10, 3)
    assert builds(part, "bn766/plain:hash") == [("cortex-m4", "clang"), ("cortex-m4", "gcc")]
    assert all(any("aes128" in name for name in cases) for cases in part.cases.values())
    assert set(part.notes) - set(whole.notes) == {
        "Each target is checked in only 3 of the 10 builds."
    }


def test_a_mismatch_fails_the_workflow(check, mixer, tmp_path):
    found = check(leaklab.build(mixer()), wrong=("mixing", 0x431A))
    row = {"target": "mixer", "core": "cortex-m4", "compiler": "clang", **vars(found)}
    (tmp_path / "result.json").write_text(json.dumps({"comparisons": [row]}))
    with pytest.raises(leaklab.LeaklabError, match=r"(?s)cross-check failed.*`eors r2, r3`"):
        report(tmp_path / "report.html", [tmp_path / "result.json"], OTHERS, ["value"], [])
    assert "FAILED" in (tmp_path / "tables" / "matrix.csv").read_text()
