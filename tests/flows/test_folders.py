"""A run's folder: nothing in it is stale, and nothing of the user's is replaced."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from workflow_runs import SMALL, finished_rules

import leaklab
from leaklab._flows import freshness, ownership
from leaklab._flows.settings import read_yaml, resolve
from leaklab._support.plugins import load_function

GENERATOR = """
import pathlib, sys
HERE = pathlib.Path(__file__).parent
sys.path.insert(0, str(HERE))
import own_helper
def make(draw):
    return {"key": draw.secret("key", 16) & own_helper.MASK & (HERE / "mask.bin").read_bytes()[0]}
"""


def test_a_study_follows_its_generators_data_and_spares_the_users_files(
    firmware, tmp_path, monkeypatch
):
    manifest = firmware("ldr r2, [r0]; bx lr", extra='generator = "g.py:make"')
    (tmp_path / "g.py").write_text(GENERATOR)
    (tmp_path / "own_helper.py").write_text("MASK = 255")
    (tmp_path / "mask.bin").write_bytes(b"\1")
    study = SMALL | {"targets": {"one": manifest.name}, "sweep": {"keys": 0, "message_weights": []}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    # Nobody can write under this home.
    monkeypatch.setenv("HOME", str(manifest / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    out, results = tmp_path / "out", tmp_path / "results"

    def run(**options):
        leaklab.run(tmp_path / "study.yaml", out=out, cores=1, results=results, **options)
        return (out / "tables" / "assessments.csv").read_text()

    out.mkdir()
    (out / "summary.csv").write_text("mine")
    with pytest.raises(leaklab.LeaklabError, match=r"summary\.csv is not as a run"):
        run(fresh=True)
    assert (out / "summary.csv").rename(out / "notes.csv").read_text() == "mine"
    before = run()
    (tmp_path / "mask.bin").write_bytes(b"\xff")
    assert run() != before and finished_rules(out)["assess"] == 1
    published = [path.read_text() for path in (results / "study").iterdir()]
    assert not any(str(tmp_path) in text for text in published)
    assert f"\n{manifest.name}," in (results / "study" / "summary.csv").read_text()
    (out / "summary.csv").write_text("edited")
    with pytest.raises(leaklab.LeaklabError, match=r"summary\.csv is not as a run"):
        run()


def test_a_folder_that_a_rule_would_replace_is_refused(tmp_path):
    for name in ("build/firmware.elf", "logs/own.log", "published/summary.csv"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("mine")
    ownership.claim(tmp_path, ["tvla/{variant}.json", "logs/tvla/{variant}.log"])
    with pytest.raises(leaklab.LeaklabError, match="build is not as a run"):
        ownership.claim(tmp_path, ["build/{variant}.elf"])
    with pytest.raises(leaklab.LeaklabError, match="change --results"):
        ownership.check_results(tmp_path / "published", ["summary.csv"])


def test_a_job_follows_imports_and_its_record_heals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("g.py").write_text("import own_value\ndef read(): return own_value.VALUE")
    calls, editions = [], [None]

    def in_a_new_run():
        freshness._digest_once.cache_clear()
        editions.append(freshness.edition("job"))
        if editions[-1] != editions[-2]:
            sys.modules.pop("own_value", None)
            with freshness.reading() as files_read:
                calls.append(load_function("g.py:read", "generator")())
                freshness.note_finished("job", editions[-1], files_read())
        return calls[-1]

    for value in (1, 22):
        Path("own_value.py").write_text(f"VALUE = {value}")
        assert in_a_new_run() == in_a_new_run() == value
    (record,) = Path(".snakemake").rglob("job.json")
    record.write_text(record.read_text()[:9])
    assert in_a_new_run() == 22 and calls == [1, 22, 22]


def test_the_packages_own_data_and_library_decide_too(tmp_path, monkeypatch):
    (package := tmp_path / "package").mkdir()
    (package / "link.ld").write_text("one")
    (native := tmp_path / "native.so").write_text("one")
    monkeypatch.setattr(freshness.importlib.resources, "files", lambda name: package)
    monkeypatch.setattr(freshness._native, "__file__", str(native))
    digests = [freshness.package_digest.__wrapped__()]
    for path in (package / "link.ld", native):
        path.write_text("changed")
        digests.append(freshness.package_digest.__wrapped__())
    assert len(set(digests)) == 3


def test_a_change_to_the_packages_code_repeats_the_jobs_that_use_it(tmp_path):
    """In a copy of the package, with one job and its report."""
    copy = shutil.copytree(
        Path(leaklab.__file__).parent, tmp_path / "leaklab", ignore=shutil.ignore_patterns("native")
    )
    settings = {"targets": ["aes128/plain:encrypt"], "cores": ["cortex-m4"], "models": ["value"]}
    settings |= {"compilers": ["clang"], "engines": ["unicorn"]}
    script = f"import leaklab; leaklab.run('crosscheck', config={settings}, out='out', cores=1)"

    def made_after_editing(*modules):
        for module in modules:
            (copy / module).write_text((copy / module).read_text() + "\nEDITED = True\n")
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
        return (tmp_path / "out/comparisons/cortex-m4/clang.json").stat().st_mtime_ns

    first = made_after_editing()
    assert made_after_editing("_attacks/networks.py") == first
    assert made_after_editing("_crosscheck/samples.py") > first


def test_a_study_as_people_type_it(tmp_path):
    def settings(text):
        (tmp_path / "study.yaml").write_text(text)
        return json.dumps(resolve(read_yaml(tmp_path / "study.yaml") | {"models": ["value"]}))

    assert settings(
        "seed: 010\nquick: no\nengine: Unicorn\nassessment: {traces: 1e5, controls: Yes}\n"
        "attacks: {names: [CPA], traces: 1_000}\nnoises: [5e-1]"
    ) == settings(
        "seed: 10\nengine: unicorn\nassessment: {traces: 100000, controls: true}\n"
        "attacks: {names: [cpa], traces: 1000}\nnoises: [0.5]"
    )
