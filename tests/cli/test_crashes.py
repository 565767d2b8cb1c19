"""A crash is no verdict: it exits 2 with one line, never 1."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import leaklab
from leaklab._flows import step

#: `exec` is made to ask the native library for more bytes than a vector can hold.
PANIC = """
import leaklab, numpy
from leaklab import _cli, _native
leaklab.exec = lambda *given, **more: _native.random_bytes(0, "", numpy.zeros(1, "u4"), 2**63 + 1)
_cli.main()
"""


def run(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, *map(str, arguments)], check=False, **options)


def test_an_unexpected_exception(invoke, monkeypatch):
    monkeypatch.setattr(leaklab, "check", lambda *given, **more: {}["two\nlines"], raising=False)
    (line,) = invoke("check", "any", status=2).stderr.splitlines()
    assert "crashed (KeyError" in line and "LEAKLAB_TRACEBACK=1" in line


def test_a_panic_says_more_only_when_asked():
    quiet, loud = (
        run("-c", PANIC, "exec", "any", text=True, env=os.environ | {"LEAKLAB_TRACEBACK": asked})
        for asked in ("", "1")
    )
    assert quiet.returncode == loud.returncode == 2
    assert len(quiet.stderr.splitlines()) == 1 and "PanicException" in quiet.stderr
    assert "panicked at" in loud.stderr and "Traceback" in loud.stderr


def test_a_crash_in_a_workflows_job_reaches_the_user(tmp_path):
    arguments = {"result": "r", "target": 5}
    call = {"step": "compare.steps:build", "wildcards": {}, "arguments": arguments}
    job = json.dumps({"files": {}, "threads": 1}).encode()
    assert run("-m", step.__name__, json.dumps(call), input=job, cwd=tmp_path).returncode
    (line,) = (tmp_path / step.FAILURE).read_text().splitlines()
    assert line.startswith("compare.steps:build: leaklab crashed (ValidationError")


@pytest.mark.parametrize("arguments", [["targets"], ["--help"], ["--version"]])
def test_a_closed_pipe(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    done = run("-m", "leaklab", *arguments, stdout=writing, text=True)
    os.close(writing)
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1


def test_a_users_function_cannot_choose_the_status(invoke, firmware, tmp_path):
    (tmp_path / "g.py").write_text("def make(draw): raise SystemExit(0)")
    manifest = firmware("bx lr", extra='generator = "g.py:make"')
    assert "SystemExit" in invoke("check", manifest, status=2).stderr


def test_a_latin_1_terminal_and_folder(firmware, tmp_path):
    manifest = firmware("ldr r2, [r0]; bx lr")
    (folder := tmp_path / os.fsdecode(b"caf\xe9 \xe2\x82\xac")).mkdir()
    for path in (manifest, manifest.with_suffix(".S")):
        path.rename(folder / path.name)
    outputs = [
        word for flag in ("sarif", "junit", "markdown", "report") for word in (f"--{flag}", flag)
    ]
    options = {"env": os.environ | {"PYTHONIOENCODING": "latin-1"}, "cwd": tmp_path}
    arguments = ["--traces", 200, "--model", "value", "--baseline", "base", "--update", *outputs]
    done = run("-m", "leaklab", "check", folder / manifest.name, *arguments, **options)
    assert (done.returncode, done.stderr) == (0, b"") and b"caf" in done.stdout
    gate = leaklab.check(
        folder / manifest.name, traces=200, model="value", baseline=tmp_path / "base"
    )
    assert gate.passed
    leaklab.trace(folder / manifest.name, traces=4, out=folder / "t.h5")
    leaklab.tvla(folder / manifest.name, traces=64, out=folder / "e")
    assert leaklab.replay(folder / "e").exact


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("run --noise nan", "noises"),
        ("run --noise inf", "noises"),
        ("tvla CASE --memory 99999999999999999999", "--memory"),
        ("snr CASE --labels l.py:f --memory 99999999999999999999", "--memory"),
        ("check CASE --memory -1", "--memory"),
        ("tvla CASE --every 99999999999999999999", "--every"),
        ("tvla CASE --order 2 --bivariate --distance 99999999999999999999", "--distance"),
        ("tvla CASE --budget nan", "--budget"),
        ("bucketing --days nan", "days"),
        ("snr t.npz --labels l.py:f", None),
    ],
)
def test_extreme_numbers(invoke, firmware, tmp_path, arguments, said):
    (tmp_path / "l.py").write_text("def f(buffers): return buffers['key'][:, 0] & 1")
    random = np.random.default_rng(0)
    np.savez(
        tmp_path / "t.npz",
        traces=random.normal(size=(99, 9)) * 1e37,
        key=random.integers(0, 256, (99, 1)),
    )
    words = arguments.replace("CASE", firmware("ldr r2, [r0]; bx lr").name).split()
    message = invoke(*words, status=2 if said else 0).stderr
    assert (said or "") in message and "crashed" not in message


def test_a_hang_up_leaves_no_hidden_folder(tmp_path):
    code = (
        "import os, pathlib, signal; from leaklab._support import endings, files\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL); endings.leave_cleanly_on_signals()\n"
        "with files.replacing(pathlib.Path('t.h5')): os.kill(os.getpid(), signal.SIGHUP)"
    )
    assert run("-c", code, cwd=tmp_path).returncode == 129 and not any(tmp_path.iterdir())
