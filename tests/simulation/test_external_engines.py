"""Renode and QEMU, run for real: their results, their confinement and their failures."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from conftest import missing

import leaklab
from leaklab._simulation import engines

AES = "aes128/plain:first-round"
# FIPS 197, appendix B.
INPUTS = {
    "key": "2b7e151628aed2a6abf7158809cf4f3c",
    "plaintext": "3243f6a8885a308d313198a2e0370734",
}
CIPHERTEXT = "3925841d02dc09fbdc118597196a0b32"
LEAK = "ldr r2, [r0]\nstr r2, [r1]\nmovs r3, #1\nbx lr"


def installed(engine):
    return engine if engines.is_installed(engine) else missing(engine)


@pytest.fixture(params=["unicorn", "renode", "qemu"])
def other(request):
    return installed(request.param)


@pytest.fixture(params=["renode", "qemu"])
def external(request):
    return installed(request.param)


@pytest.fixture(autouse=True)
def started():
    """List this test's own processes, of which none may be left at its end."""
    # An earlier test's process pool leaves Python's resource tracker running.
    before = set(psutil.Process().children(recursive=True))

    def processes():
        return set(psutil.Process().children(recursive=True)) - before

    yield processes
    assert not processes()


@pytest.fixture
def impostor(tmp_path, monkeypatch):
    """Put a shell script in an emulator's place."""

    def install(engine, body, version="7.2.0"):
        title = {"qemu": "QEMU emulator version", "renode": "Renode"}[engine]
        path = tmp_path / "impostor"
        path.write_text(
            f'#!/bin/sh\n[ "$1" = --version ] && echo "{title} {version}" && exit\n{body}\n'
        )
        path.chmod(0o755)
        monkeypatch.setenv(f"LEAKLAB_{engine.upper()}", str(path))
        monkeypatch.setenv("LEAKLAB_CACHE_DIR", str(tmp_path / "cache"))

    return install


@pytest.fixture(scope="module")
def aes():
    return leaklab.build(AES)


def is_gone(process):
    for _ in range(300):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            process.wait(0.1)
        except psutil.TimeoutExpired:
            continue
        except psutil.NoSuchProcess:
            return True
    return False


def test_exec_gives_the_known_answer_and_cost(cli, aes, other):
    given = [f"--input={name}={value}" for name, value in INPUTS.items()]
    result = json.loads(cli("exec", AES, "--engine", other, *given, "--json").stdout)
    fast = leaklab.exec(aes, inputs=INPUTS)
    assert (result["engine"], result["buffers"]["ciphertext"]) == (other, CIPHERTEXT)
    assert (result["instructions"], result["cycles"]) == (fast.instructions, fast.cycles)


def test_many_traces_come_from_one_process_without_a_socket(aes, other, started):
    seen = set()

    def inspect(done, planned):
        for process in started():
            seen.add(process.pid)
            assert not process.net_connections("all")
            assert "semihost" not in " ".join(process.cmdline())

    options = {"traces": 9, "model": "pipeline", "noise": 2.0, "seed": 5, "threads": 1}
    found = leaklab.trace(aes, engine=other, progress=inspect, **options)
    expected = leaklab.trace(aes, **options)
    assert len(seen) == (other != "unicorn")
    assert np.array_equal(found.samples, expected.samples)
    assert np.array_equal(found.addresses, expected.addresses)
    assert np.array_equal(found.outputs["ciphertext"], expected.outputs["ciphertext"])


def test_tvla_gives_the_same_findings(firmware, other):
    target = leaklab.build(firmware(LEAK))
    found, expected = (
        leaklab.tvla(target, traces=200, engine=engine, threads=1).to_json()
        for engine in (other, "lockstep")
    )
    assert found["verdict"] == "leak" and len(found["findings"]) == 2
    assert found["findings"] == expected["findings"]


def test_semihosting_is_a_fault(firmware, external, tmp_path):
    # SYS_OPEN, for writing, of a file in this test's own folder.
    path = str(tmp_path / "opened")
    code = f"""
        movs r0, #1; adr r1, 1f; bkpt 0xab; bx lr
        .balign 4
        1: .word 2f, 4, {len(path)}
        2: .asciz "{path}"
    """
    with pytest.raises(leaklab.LeaklabError, match="`bkpt #0xab`: unsupported instruction"):
        leaklab.exec(firmware(code), engine=external)
    assert not (tmp_path / "opened").exists()


@pytest.mark.parametrize("engine", ["renode", "qemu"])
def test_a_missing_emulator_names_the_remedy(aes, engine, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv(f"LEAKLAB_{engine.upper()}", raising=False)
    monkeypatch.setattr(engines, "_PREFIXES", [tmp_path])
    with pytest.raises(leaklab.LeaklabError, match=r"is missing; .*`(micromamba|apt-get) "):
        leaklab.exec(aes, engine=engine)
    monkeypatch.setenv(f"LEAKLAB_{engine.upper()}", str(tmp_path / "nothing"))
    with pytest.raises(leaklab.LeaklabError, match="which is not a program"):
        leaklab.exec(aes, engine=engine)


@pytest.mark.parametrize("engine", ["renode", "qemu"])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("exit 0", r"ended unexpectedly \(exit status: 0\)"),
        ("echo out of luck >&2; kill -SEGV $$", r"(?s)SIGSEGV.*It last said:\s+out of luck"),
        ("yes nonsense >&4 || yes nonsense", "does not understand"),
    ],
)
def test_a_broken_emulator_is_an_error(aes, impostor, engine, body, message):
    impostor(engine, body)
    with pytest.raises(leaklab.LeaklabError, match=message):
        leaklab.exec(aes, engine=engine)


@pytest.mark.parametrize("engine", ["renode", "qemu"])
def test_a_hanging_emulator_is_ended_with_its_children(
    aes, impostor, engine, monkeypatch, tmp_path
):
    impostor(engine, f"sleep 600 & echo $! > '{tmp_path}/child'; wait")
    monkeypatch.setenv("LEAKLAB_ENGINE_TIMEOUT", "1" if engine == "qemu" else "0.25")
    with pytest.raises(leaklab.LeaklabError, match=r"did not answer .* LEAKLAB_ENGINE_TIMEOUT"):
        leaklab.exec(aes, engine=engine)
    child = int((tmp_path / "child").read_text())
    assert not psutil.pid_exists(child) or is_gone(psutil.Process(child))


def test_a_script_error_in_renode_is_not_taken_for_success(aes, impostor):
    program = engines.describe(installed("renode"))["program"]
    settings = " ".join(f"{name}='{value}'" for name, value in program["environment"].items())
    impostor("renode", f"""echo 'no_such_command' > run.resc
                           {settings} exec '{program["path"]}' "$@" """)  # fmt: skip
    with pytest.raises(leaklab.LeaklabError, match=r"(?s)exit status: 0.*no_such_command"):
        leaklab.exec(aes, engine="renode")


def test_an_emulator_that_dies_in_mid_run_is_an_error(firmware, started):
    def model(events):
        (emulator,) = started()
        emulator.kill()
        return np.zeros(len(events.steps))

    target = firmware(LEAK)
    with pytest.raises(leaklab.LeaklabError, match=r"QEMU ended unexpectedly \(signal: 9"):
        leaklab.tvla(target, traces=100, engine=installed("qemu"), model=model, threads=1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_emulator_outlives_the_command(tmp_path, number):
    arguments = ["trace", AES, "--engine", installed("qemu"), "--traces=9999", "--out=t.npy"]
    with subprocess.Popen(
        [sys.executable, "-m", "leaklab", *arguments, "--threads=1"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        running = []
        while not running:
            with pytest.raises(subprocess.TimeoutExpired):
                command.wait(0.2)
            found = psutil.process_iter(["ppid", "cmdline"])
            children = (each for each in found if each.info["ppid"] == command.pid)
            running = [each for each in children if "-gdb" in (each.info["cmdline"] or ())]
        os.kill(command.pid, number)
        assert b"Traceback" not in command.communicate(timeout=60)[1]
    assert is_gone(running[0])


@pytest.mark.parametrize(
    ("version", "present", "absent"),
    [
        ("7.2.22", "-singlestep", "one-insn-per-tb"),
        ("8.0.4", "-singlestep", "one-insn-per-tb"),
        ("8.1.0", "one-insn-per-tb=on", "-singlestep"),
        ("10.0.2", "one-insn-per-tb=on", "-singlestep"),
    ],
)
def test_qemu_gets_the_spelling_that_it_knows(aes, impostor, tmp_path, version, present, absent):
    impostor("qemu", f"echo \"$@\" > '{tmp_path}/flags'", version)
    with pytest.raises(leaklab.LeaklabError):
        leaklab.exec(aes, engine="qemu")
    flags = (tmp_path / "flags").read_text()
    assert present in flags and absent not in flags


def test_qemu_refuses_a_memory_map_that_no_machine_has(firmware):
    target = firmware(LEAK, extra="[memory]\nram = { start = 0x60000000, size = 0x1000 }")
    with pytest.raises(leaklab.LeaklabError, match=r"QEMU has no machine .* --engine renode"):
        leaklab.exec(target, engine=installed("qemu"))


def test_the_doctor_tells_what_works_and_how_to_get_the_rest(cli, monkeypatch, tmp_path):
    installed("qemu")
    monkeypatch.setenv("LEAKLAB_RENODE", str(tmp_path / "nothing"))
    checks = {
        check["name"]: check for check in json.loads(cli("doctor", "--json").stdout)["checks"]
    }
    assert all(checks[name]["usable"] for name in ("clang", "lockstep", "unicorn", "qemu"))
    assert not checks["renode"]["usable"] and "micromamba create" in checks["renode"]["remedy"]
    assert "micromamba create" in cli("doctor").stdout
