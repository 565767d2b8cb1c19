"""What users stored with a release opens whole, and the names in its docs still exist."""

import inspect
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import typer

import leaklab
from leaklab._cli import app

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.json"))
EXPERIMENTS = sorted(path.parent for each in RELEASES for path in each.glob("*/experiment.json"))
KEY = "0badc0de"


def copied(release, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(release, tmp_path / "release"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def names(request, tmp_path, monkeypatch):
    """Also makes a copy of the release's folder the working one."""
    copied(request.param, tmp_path, monkeypatch)
    return json.loads(Path("names.json").read_text())


@pytest.mark.parametrize("folder", EXPERIMENTS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_each_experiment_replays_as_a_match(folder, tmp_path, monkeypatch):
    copied(folder.parent, tmp_path, monkeypatch)
    shutil.copy("classes.h5", folder.name)
    texts = json.loads(Path(folder.name, "experiment.json").read_text())["texts"]
    result = leaklab.replay(folder.name, trust=any(name.endswith(".py") for name in texts))
    # Training rounds differently on another processor.
    assert result.matches and (result.exact or folder.name == "template"), result.mismatches


def test_the_models_keep_their_samples(names):
    with np.load("samples.npz") as pinned:
        for model in set(pinned) - {"elmo"}:
            now = leaklab.trace("firmware.toml:assorted", traces=8, model=model, seed=3).samples
            np.testing.assert_allclose(now, pinned[model], rtol=1e-6, err_msg=model)


def test_elmo_keeps_its_samples(names, elmo_files):
    now = leaklab.trace("firmware.toml:assorted", traces=8, model="elmo", seed=3).samples
    np.testing.assert_allclose(now, np.load("samples.npz")["elmo"], rtol=1e-9)


def test_manifests_run(names):
    inputs = {"key": KEY, "message": "01020304"}
    done = leaklab.exec("firmware.toml:substitute", inputs=inputs)
    scope = {}
    exec(Path("labels.py").read_text(), scope)
    arrays = {name: np.frombuffer(bytes.fromhex(value), np.uint8) for name, value in inputs.items()}
    assert done.buffers["out"] == scope["outputs"](arrays).tobytes()
    assert leaklab.exec("started.toml").instructions == done.instructions


def test_unchanged_firmware_passes_its_baseline(names):
    options = {"baseline": "baseline.toml"}
    gates = [
        leaklab.check(
            "firmware.toml:refresh", "firmware.toml:substitute", model="transition", **options
        ),
        leaklab.check("firmware.toml:divide", timing_only=True, **options),
    ]
    statuses = [each["status"] for gate in gates for each in gate.to_json()["findings"]]
    assert all(gate.passed for gate in gates) and set(statuses) == {"known"}
    assert len(statuses) >= Path("baseline.toml").read_text().count("[[target.finding]]")


def test_a_trace_file_opens_whole(names):
    leaklab.convert("traces.h5", "copy.npy")
    with h5py.File("traces.h5") as file:
        np.testing.assert_array_equal(np.load("copy.npy"), file["traces"])
    assert set(np.load("copy.buffers.npy").dtype.names) >= {"key", "message", "out"}
    assert leaklab.attack("cpa", "traces.h5", labels="labels.py:outputs").key.hex() == KEY
    assert {finding.function for finding in leaklab.tvla("classes.h5").findings} >= {"scramble"}


def test_a_trained_attack_finds_another_key(names):
    found = leaklab.attack(
        "template", "firmware.toml:substitute", labels="labels.py:outputs", traces=100, points=4,
        noise=1, inputs={"key": "12345678"}, load="templates.npz",
    )  # fmt: skip
    assert found.key.hex() == "12345678"


def test_saved_curves_keep_their_layout(names):
    recorded = json.loads(Path("tvla/experiment.json").read_text())["result"]
    leaklab.tvla("firmware.toml:refresh", traces=recorded["traces"]).save_curves("now.npz")
    with np.load("curves.npz") as before, np.load("now.npz") as now:
        for name in before:
            assert (now[name].dtype, now[name].shape) == (before[name].dtype, before[name].shape)
        for name in set(before) - {"t_by_order"}:
            np.testing.assert_array_equal(now[name], before[name])


def test_a_study_runs(names):
    summary = leaklab.run("study.yaml", out="out", cores=1).to_frame()
    assert set(summary.variant) == {"plain", "masked"}


def test_the_documented_names_remain(names):
    commands = typer.main.get_command(app).commands
    for name, flags in names["commands"].items():
        known = {flag for p in commands[name].params for flag in (*p.opts, *p.secondary_opts)}
        assert known >= set(flags), name
    for name, parameters in names["functions"].items():
        signature = inspect.signature(getattr(leaklab, name))
        assert set(signature.parameters) >= set(parameters), name
    for name, attributes in names["classes"].items():
        kind = getattr(leaklab, name)
        assert {*dir(kind), *getattr(kind, "__dataclass_fields__", ())} >= set(attributes), name
    assert {each.name for each in leaklab.targets()} >= set(names["targets"])
