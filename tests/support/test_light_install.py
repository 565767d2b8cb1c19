"""The dependency group `gate` is enough for a gate, and any other command names what to add."""

import subprocess
import sys
import tomllib

from conftest import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FULL, GATE = PROJECT["project"]["dependencies"], PROJECT["dependency-groups"]["gate"]
#: A module that is None in `sys.modules` cannot be imported.
LIGHT = """
import re, sys
sys.modules.update({re.split("[^a-z0-9]", each)[0]: None for each in sys.argv.pop(1).split()})
from leaklab._cli import main
main()
"""


def light(folder, *arguments):
    command = [sys.executable, "-c", LIGHT, " ".join(set(FULL) - set(GATE)), *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_the_group_asks_for_the_packages_own_versions():
    assert set(GATE) < set(FULL)


def test_a_gate_with_every_report(tmp_path):
    release = ROOT / "tests" / "released" / "0.1.0"
    reports = [word for flag in ("sarif", "junit", "report") for word in (f"--{flag}", flag)]
    done = light(tmp_path, "check", release / "firmware.toml:refresh", "--traces", 500, *reports)
    assert done.returncode == 1 and (tmp_path / "report").is_file(), done.stderr
    done = light(tmp_path, "convert", release / "traces.h5", "--out", "t.npy")
    assert done.returncode == 2 and "pip install 'h5py" in done.stderr
