"""Bad input ends in status 2 and one message that names the cause and the place."""

import random
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest

import leaklab

FAULTS = {
    "unsupported instruction": ("nop\nsvc #1", r"0x08000002 in f \(.*case0.S:8\), `svc #1`: unsupported instruction"),
    "unmapped access": ("ldr r2, =0x40001000\nldr r2, [r2]", r"f \(.*:8\): read of unmapped address 0x40001000.*\[memory\]"),
    "write to flash": ("adr r2, f\nstr r0, [r2]", r"f \(.*:8\): write to flash at 0x08000001"),
    "endless loop": ("b .", r"in f \(.*:7\): no return after 20000000 instructions.*max_instructions"),
    "endless recursion": ("bl f\nbx lr", "endless recursion"),
    "stack overflow": ("1: sub sp, #256\nb 1b", r"stack overflow.*`ram`"),
    "wild jump": ("movs r2, #65\nbx r2", r"f \(.*:8\): jump to 0x00000040"),
}  # fmt: skip


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_leaves_no_file(firmware, invoke, tmp_path, name):
    code, message = FAULTS[name]
    manifest = firmware(code)
    (tmp_path / "out.h5").write_text("earlier")
    before = set(tmp_path.iterdir())
    done = invoke("trace", manifest, "--traces", 100, "--out", "out.h5", status=2)
    assert re.search(message, done.stderr) and len(done.stderr.splitlines()) == 1
    assert done.stdout == ""
    assert set(tmp_path.iterdir()) == before and (tmp_path / "out.h5").read_text() == "earlier"


@pytest.mark.parametrize("name", [name for name in FAULTS if name != "endless loop"])
def test_unicorn_reports_the_same_faults(firmware, name):
    with pytest.raises(leaklab.LeaklabError, match=FAULTS[name][1]):
        leaklab.tvla(firmware(FAULTS[name][0]), traces=10, engine="unicorn")


def test_a_loop_that_is_endless_in_some_traces_is_named(firmware):
    manifest = firmware(
        "ldrb r2, [r0]; 1: cmp r2, #9; blo 1b; bx lr", extra="max_instructions = 50000"
    )
    with pytest.raises(leaklab.LeaklabError, match=r"in f .*endless loop"):
        leaklab.tvla(manifest, traces=1000)


def test_positions_that_outgrow_their_budget_are_refused(firmware):
    manifest = firmware("ldr r2, =100000; 1: subs r2, #1; bne 1b; bx lr")
    with pytest.raises(leaklab.LeaklabError, match=r"outgrew 1 MiB.*--memory"):
        leaklab.tvla(manifest, traces=100, memory=1)


def test_damaged_and_foreign_elf_files(firmware, tmp_path):
    content = leaklab.build(firmware("bx lr")).elf.read_bytes()
    (manifest := tmp_path / "own.toml").write_text('elf = "own.elf"\ncall = "f"')
    cases = {
        "cannot read the ELF file": None,
        "is not an ELF file": b"",
        "is truncated or damaged": content[: len(content) // 2],
        "is not for 32-bit little-endian Arm": content[:4] + b"\2" + content[5:],
        "is not for Arm": content[:18] + b"\xf3" + content[19:],
    }
    for message, damaged in cases.items():
        if damaged is not None:
            (tmp_path / "own.elf").write_bytes(damaged)
        with pytest.raises(leaklab.LeaklabError, match=message):
            leaklab.exec(manifest)


def test_an_elf_with_random_damage_never_crashes_the_lab(firmware, tmp_path):
    content, rng = leaklab.build(firmware("ldr r2, [r0]; bx lr")).elf.read_bytes(), random.Random(0)
    places = [place for place, byte in enumerate(content) if byte or place < 200]
    (manifest := tmp_path / "own.toml").write_text(
        'elf = "own.elf"\ncall = "f"\nargs = ["key"]\nmax_instructions = 999\n[buffers]\nkey = { size = 4, role = "secret" }'
    )
    outcomes = set()
    for _ in range(60):
        damaged = bytearray(content)
        for place in [rng.randrange(200), *rng.choices(places, k=20)][rng.getrandbits(1) :]:
            damaged[place] = rng.getrandbits(8)
        (tmp_path / "own.elf").write_bytes(damaged)
        try:
            outcomes.add(leaklab.check(manifest, traces=200).verdict)
            leaklab.init(tmp_path / "own.elf", out=tmp_path / "made.toml", force=True)
        except leaklab.LeaklabError:
            outcomes.add("refused")
    assert outcomes >= {"leak", "refused"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("exec mlkem768/plane:decaps", "did you mean 'mlkem768/plain'"),
        ("exec mlkem768/plain", "mlkem768/plain:decaps"),
        ("exec CASE --input key=00", "'key' has 1 bytes, but needs 16"),
        ("exec CASE --input key=xy", "'x' is not a hex digit"),
        ("exec CASE --input kye=00", "did you mean 'key'"),
        ("exec CASE --engine gem5", "unknown engine"),
        ("exec CASE --core cortex-m7", "unknown core"),
        ("tvla CASE --model transiton", "did you mean 'transition'"),
        ("tvla CASE --window nowhere", "no such symbol"),
        ("tvla CASE --window unused", "no instruction ran inside the window"),
        ("tvla CASE --noise nan", "--noise"),
        ("tvla CASE --traces 0", "--traces must be"),
        ("tvla CASE --traces 1000000000000", "--traces must be"),
        ("tvla CASE --order 4", "--order"),
        ("tvla CASE --vary out", "nothing differs"),
        ("trace CASE --traces 1 --out traces.csv", ".h5, .trs or .npy"),
        ("trace CASE --traces 1 --out case0.S/traces.h5", "cannot write"),
    ],
)
def test_bad_arguments(firmware, invoke, arguments, message):
    manifest = firmware("bx lr; unused: bx lr")
    assert message in invoke(*arguments.replace("CASE", manifest.name).split(), status=2).stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_no_file(firmware, tmp_path, ending):
    manifest = firmware(
        "ldr r2, =5000000; 1: subs r2, #1; bne 1b; last: bx lr", extra='window = "last"'
    )
    (folder := tmp_path / "traces").mkdir()
    command = [sys.executable, "-m", "leaklab", "trace", manifest, "--traces", "1000000"]
    with subprocess.Popen(
        [*command, "--out", folder / "out.npy"], stderr=subprocess.PIPE, text=True
    ) as process:
        # By then it is past its imports and emulating.
        while psutil.Process(process.pid).cpu_times().user < 3 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(ending)
        try:
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + ending
    assert not any(folder.iterdir())
