"""Fixtures: reference material, optional programs, and small firmware from source text."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from leaklab._support.collecting import collect_seldom

# Tests run side by side, and idle threads of BLAS would spin on the cores that they share.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
ASSEMBLY_HEAD = ".syntax unified\n.thumb\n.text\n.global f\n.type f, %function\nf:\n"
KEY = 'key = { size = 16, role = "secret" }\nout = { size = 16, role = "output" }'


def pytest_configure():
    # A background job ignores SIGINT, and the commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    collect_seldom()


def missing(what):
    """Skip for want of an optional program, except where every one must be installed."""
    if os.environ.get("LEAKLAB_REQUIRE_PROGRAMS"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def need(program):
    return shutil.which(program) or missing(program)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference material in ../shared is absent")
    return SHARED


@pytest.fixture
def elmo_files(shared, monkeypatch):
    monkeypatch.setenv("LEAKLAB_ELMO_DIR", str(shared / "elmo" / "coefficients"))


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    # A scheme that no client fetches, so a missing coefficient file opens no socket.
    monkeypatch.setenv("LEAKLAB_ELMO_URL", "none:")


@pytest.fixture
def firmware(tmp_path):
    """Write a manifest for a function `f`: C if the text defines it, else the body in assembly."""
    numbers = itertools.count()

    def write(code, buffers=KEY, args='["key", "out"]', extra="", core="cortex-m4"):
        name, code = f"case{next(numbers)}", textwrap.dedent(code)
        is_c = " f(" in code
        source = tmp_path / f"{name}.{'c' if is_c else 'S'}"
        head = "#include <stdint.h>\n" if is_c else ASSEMBLY_HEAD
        source.write_text(head + code + ("\n" if is_c else "\n.size f, . - f\n"))
        manifest = tmp_path / f"{name}.toml"
        manifest.write_text(
            f'sources = ["{source.name}"]\ncore = "{core}"\ncall = "f"\nargs = {args}\n'
            f"{textwrap.dedent(extra)}\n[buffers]\n{textwrap.dedent(buffers)}\n"
        )
        return manifest

    return write


@pytest.fixture
def invoke(tmp_path, monkeypatch, capsys):
    """Like `cli`, but in this process, which saves the interpreter's start."""
    from leaklab._cli import main

    def run(*arguments, status=0):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["leaklab", *map(str, arguments)])
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        with pytest.raises(SystemExit) as ending:
            main()
        done = subprocess.CompletedProcess(sys.argv, ending.value.code, *capsys.readouterr())
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def cli(tmp_path):
    """Run the command line in `tmp_path`, and check its exit status."""

    def run(*arguments, status=0):
        command = [sys.executable, "-m", "leaklab", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


def limited(kind, size, folder, *arguments):
    """Run the command line under a limit of the operating system."""
    limit = f"import resource; resource.setrlimit({kind}, ({size}, {size}))"
    start = "from leaklab._cli import main; main()"
    return subprocess.run(
        [sys.executable, "-B", "-c", f"{limit}; {start}", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
