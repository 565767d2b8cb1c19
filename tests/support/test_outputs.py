"""No run destroys an input or another output, and writes go through whatever a path is."""

import os
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import leaklab
from leaklab._support.files import write_text
from leaklab._support.locking import locked

FILES = {
    "m.toml": 'sources = ["gadget.c"]\ncall = "f"\nargs = ["key", "msg"]\ngenerator = "g.py:make"\n'
    'buffers.key = { size = 1, role = "secret" }\n'
    'buffers.msg = { size = 1, role = "public", file = "rows.txt" }\n',
    "other.toml": 'extends = "m.toml"\n',
    "gadget.c": '#include "table.def"\nvoid f(char *key, char *msg) { *msg ^= *key + ONE; }\n',
    "table.def": "#define ONE 1\n",
    "rows.txt": "01\n02\n",
    "data.bin": "x",
    "g.py": "import pathlib\ndef make(draw):\n    pathlib.Path(__file__).with_name('data.bin').read_bytes()\n    return {}\n"
    "def labels(b):\n    return b['key'] ^ b['msg']\n",
    "base": "format_version = 1\n",
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """One for all cases, since none may change it."""
    folder = tmp_path_factory.mktemp("project")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    random = np.random.default_rng(0)
    key, msg = random.integers(0, 256, (2, 300, 1), np.uint8)
    np.savez(folder / "c.npz", traces=random.normal(size=(300, 4)), key=key, msg=msg)
    np.save(folder / "t.buffers.npy", key)
    (folder / "link.csv").symlink_to("m.toml")
    os.link(folder / "rows.txt", folder / "hard.csv")
    leaklab.trace(folder / "m.toml", traces=6, out=folder / "t.h5")
    return folder


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("attack template @c.npz --labels @g.py:labels --save @c.npz", "is an input"),
        ("timing @m.toml --traces 8 --out @m.toml", "an input"),
        ("timing @m.toml --traces 8 --out @link.csv", "an input"),
        ("timing @m.toml --traces 8 --out @hard.csv", "is an input"),
        ("timing @m.toml --traces 8 --out @data.bin", "is an input"),
        ("build @m.toml --out @gadget.c", "an input"),
        ("build @m.toml --out @table.def", "is an input"),
        ("check --sarif @other.toml @m.toml", "looks like an input"),
        ("check @m.toml --baseline @base --junit @base", "is an input"),
        ("check @m.toml --traces 64 --baseline @new --update --junit @new", "is an input"),
        ("check @m.toml --sarif @x --junit @./x", "both name"),
        ("tvla @m.toml --curves @x --report @x", "both name"),
        ("fit @other.toml @t.h5 --out @m.toml", "is an input"),
        ("convert @t.h5 --out @t.h5", "is an input"),
        ("convert @c.npz --field k=@t.buffers.npy --out @t.npy", "is an input"),
        ("trace @m.toml --first 6 --traces 2 --out @t.h5", "holds other traces"),
    ],
)
def test_a_slip_is_refused_and_changes_nothing(project, invoke, command, said):
    before = contents(project)
    assert said in invoke(*command.replace("@", f"{project}/").split(), status=2).stderr
    assert contents(project) == before


def test_functions_and_their_results_keep_the_rule(project, monkeypatch):
    monkeypatch.chdir(project)
    before, built = contents(project), leaklab.build("m.toml")
    result, gate = leaklab.tvla(built, traces=64), leaklab.check(built, traces=64, baseline="base")
    for slip in (
        lambda: leaklab.attack("template", "c.npz", labels="g.py:labels", save="c.npz"),
        lambda: leaklab.convert("t.h5", "t.h5"),
        lambda: result.save_curves("table.def"),
        lambda: result.write(report="rows.txt"),
        lambda: gate.write(junit="base"),
        lambda: gate.write(junit="x", markdown="x"),
    ):
        with pytest.raises(leaklab.LeaklabError, match=r"an input|both name"):
            slip()
    assert contents(project) == before


def test_a_later_run_may_replace_what_an_earlier_one_read(project, tmp_path):
    for _ in range(2):
        leaklab.trace(project / "m.toml", traces=4, first=6, out=tmp_path / "part.h5")
        assert len(leaklab.convert(tmp_path / "part.h5", tmp_path / "part.npy").lengths) == 4


def test_links_modes_and_pipes_are_written_through(project, invoke, tmp_path):
    (real := tmp_path / "real.toml").write_text("format_version = 1\n")
    real.chmod(0o640)
    (tmp_path / "link.toml").symlink_to(real)
    os.mkfifo(pipe := tmp_path / "pipe")
    heard = []
    listener = threading.Thread(target=lambda: heard.append(pipe.read_text()), daemon=True)
    listener.start()
    options = ["--traces", 200, "--baseline", "link.toml", "--update", "--markdown", pipe]
    invoke("check", project / "m.toml", *options)
    listener.join(10)
    assert (tmp_path / "link.toml").is_symlink() and "gadget.c" in real.read_text()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert pipe.is_fifo() and "m.toml" in heard[0]
    assert {path.name for path in tmp_path.iterdir()} == {"real.toml", "link.toml", "pipe"}


def python(code, *arguments, **options):
    imports = "import os, sys, pathlib; from leaklab._support import files, locking\n"
    return subprocess.run(
        [sys.executable, "-c", imports + code, *arguments], check=False, **options
    )


def test_standard_output_that_is_a_file_keeps_its_order(tmp_path):
    with (tmp_path / "log").open("w") as log:
        python("print(1); files.write_text(pathlib.Path('/dev/stdout'), '2'); print(3)", stdout=log)
    assert (tmp_path / "log").read_text() == "1\n23\n"


def test_what_a_killed_run_leaves_is_gone_after_the_next(tmp_path):
    code = "p = pathlib.Path(sys.argv[1])\nwith locking.locked(p), files.replacing(p): os.kill(os.getpid(), 9)"
    path = tmp_path / "out"
    assert python(code, path).returncode == -signal.SIGKILL
    assert len(list(tmp_path.iterdir())) == 2
    with locked(path):
        write_text(path, "whole")
    assert list(tmp_path.iterdir()) == [path]


def test_updates_at_once_are_all_kept(tmp_path):
    (path := tmp_path / "list").write_text("")

    def add(letter):
        with locked(path):
            write_text(path, path.read_text() + letter)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, "abcdefgh"))
    assert sorted(path.read_text()) == list("abcdefgh")
