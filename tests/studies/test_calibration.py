"""The mutation test plants what it says, and its witness can tell leaks from none."""

import pandas as pd
import pytest

import leaklab
from leaklab._flows.settings import HOME
from leaklab._simulation.bench import open_bench
from leaklab._simulation.setup import Setup
from leaklab._studies.calibration.mutation import Build, Trial
from leaklab._studies.calibration.mutation_tables import outcome
from leaklab._studies.calibration.subjects import SHUT, Subject
from leaklab._studies.calibration.witnesses import Witness

SUBJECTS = sorted((HOME / "config" / "calibration" / "subjects").glob("*.toml"))
BUFFERS = """
key = { size = 4, role = "secret", shares = %d }
message = { size = 4, role = "public" }
coins = { size = 4, role = "random" }
out = { size = 4, role = "output" }
command = { size = 4, role = "public" }
dice = { size = 4, role = "random" }
"""
JOIN = "ldr r2, [r0]; eor r2, r3; ldr r3, [r1]; ldr r3, [r0, #4]; eor r2, r3"


@pytest.mark.parametrize("path", SUBJECTS, ids=lambda path: path.stem)
def test_every_fault_still_has_its_place_in_the_bundled_sources(path):
    subject = Subject.read(path)
    assert len({subject.source(fault) for fault in (None, *subject.faults)}) == 1 + len(
        subject.faults
    )


@pytest.mark.parametrize(
    ("shares", "code", "expected"),
    [
        (2, "ldr r2, [r0]; ldr r3, [r1]; ldr r3, [r0, #4]", ""),
        (2, "ldr r2, [r0]; ldr r3, [r0, #4]", "mean"),
        (2, f"ldr r3, [r1]; sbfx r3, r3, #0, #1; {JOIN}", "variance"),
        (3, "ldr r2, [r0]; ldr r3, [r0, #4]; ldr r1, [r1]; ldr r1, [r0, #8]", "pair"),
        (1, "ldr r2, [r0]; cmp r2, #0; it eq; moveq r2, #1", ""),
        (1, "ldr r2, [r0]; mvn r3, #0; udiv r2, r3, r2", "cycles"),
        (1, "ldr r2, [r0]; cbz r2, 1f; nop; b 2f; 1: b 2f; 2:", "cycles"),
        (1, "ldrb r2, [r0]; and r2, #1; mov r3, pc; ldrb r2, [r3, r2]", "flash address"),
    ],
)
def test_the_witness(firmware, shares, code, expected):
    target = firmware(f"{code}; bx lr", BUFFERS % shares, '["key", "coins"]')
    with open_bench(Setup.of(target, {"threads": 1})) as bench:
        witness = Witness(bench, SHUT, seed=0)
        assert (witness.of_power(512) if shares > 1 else witness.of_timing()) == expected


def test_a_guarded_leak_of_a_secret_equal_to_the_second_public_input_is_found(tmp_path):
    subject = Subject.read(next(path for path in SUBJECTS if path.stem == "product"))
    trial = Trial(subject, Build("m3", "clang", "O3"), 0, "times-a-coin", "public word")
    assert trial.run(tmp_path).items() >= {"witness": "mean", "verdict": "leak"}.items()


def test_a_wrong_verdict_is_counted_as_wrong():
    verdicts = ("leak", "clean", "other", "inconclusive")
    assert [outcome("mean", each) for each in verdicts] == [
        "found",
        "missed",
        "missed",
        "inconclusive",
    ]
    assert [outcome("", each) for each in verdicts[:3]] == ["false alarm", "passed", "false alarm"]


def test_the_quick_run(tmp_path):
    config = {"nulls": {"two-valued": None}}
    leaklab.run("calibration", quick=True, config=config, out=tmp_path, cores=1)
    trials = pd.read_csv(tmp_path / "tables" / "mutants.csv")
    assert sorted(zip(trials.channel, trials.kind, trials.outcome, strict=True)) == [
        ("power", "dropped refresh", "found"),
        ("power", "original", "passed"),
        ("timing", "early exit", "found"),
        ("timing", "original", "passed"),
    ]
    assert not trials["leaks when shut"].any()
    assert not pd.read_csv(tmp_path / "tables" / "sound-gadgets.csv")["false alarms"].any()
