"""An experiment replays without what it was made from, and any tampering is a mismatch."""

import json
import shutil

import pytest

import leaklab

LEAK = "ldr r2, [r0]; str r2, [r1]; bx lr"


@pytest.fixture
def experiment(firmware, tmp_path):
    leaklab.tvla(firmware(LEAK), traces=400, noise=1, seed=5, out=tmp_path / "kept")
    return tmp_path / "kept" / "experiment.json"


def edit(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def test_it_replays_from_another_folder_without_its_sources(tmp_path, cli, monkeypatch):
    (project := tmp_path / "my project").mkdir()
    for name, text in {
        "f.S": f".syntax unified\n.thumb\n.global f\nf: {LEAK}\n",
        "f.toml": 'sources = ["f.S"]\ncall = "f"\nargs = ["key", "out"]\ngenerator = "g.py:make"\n'
        'buffers.key = { size = 4, role = "secret", fixed = "00000001" }\n'
        'buffers.out = { size = 4, role = "public", file = "rows.txt" }\n',
        "g.py": "def make(draw):\n    return {'key': draw.secret('key', 4) | 1}\n",
        "rows.txt": "01020304\n",
        "model.toml": 'python = "m.py:leak"\nnoise = 0.5\n',
        "m.py": "def leak(events):\n    return events.per_step(events.writes, events.writes.new % 7)\n",
    }.items():
        (project / name).write_text(text)
    arguments = [project / "f.toml", "--model", project / "model.toml", "--traces", 300]
    printed = json.loads(cli("tvla", *arguments, "--out", project / "out", "--json").stdout)
    shutil.move(project / "out", tmp_path / "moved")
    shutil.rmtree(project)
    monkeypatch.setenv("LEAKLAB_CACHE_DIR", str(tmp_path / "empty"))
    text = (tmp_path / "moved" / "experiment.json").read_text()
    assert json.loads(text)["result"] == json.loads(json.dumps(printed).replace(f"{tmp_path}/", ""))
    assert str(tmp_path) not in text
    said = cli("replay", "moved/experiment.json", "--trust").stdout
    assert "matches exactly" in said and "differently" not in said


def test_a_changed_elf_is_a_mismatch(experiment, invoke):
    (elf,) = experiment.parent.glob("*.elf")
    elf.write_bytes(elf.read_bytes() + b"\0")
    assert "SHA-256 differs" in invoke("replay", experiment, status=1).stdout
    elf.unlink()
    assert elf.name in invoke("replay", experiment, status=2).stderr


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda e: e["result"].update(verdict="clean"), "result.verdict was clean"),
        (lambda e: e["result"]["findings"].pop(), "is newly listed"),
        (lambda e: e["result"].update(notes=[]), "has been edited"),
        (lambda e: e["options"].update(seed=6), "result.max_finite_t was"),
    ],
)
def test_an_edit_is_a_mismatch(experiment, invoke, change, named):
    edit(experiment, change)
    assert named in invoke("replay", experiment, status=1).stdout


def test_a_replay_with_more_traces_leaves_an_experiment_of_its_own(experiment, invoke, tmp_path):
    shown = invoke("replay", experiment, "--traces", 700, "--out", "longer").stdout
    again = leaklab.replay(tmp_path / "longer")
    assert "another traces" not in shown and again.exact and again.recorded["traces"] == 700
    invoke("replay", experiment, "--traces", 700, "--out", experiment.parent, status=2)


def test_saving_it_another_way_changes_nothing(experiment):
    text = json.dumps(json.loads(experiment.read_text()), sort_keys=True, indent=4)
    experiment.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert leaklab.replay(experiment).exact


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda e: e.update(format_version=99), "upgrade leaklab"),
        (lambda e: e.pop("result"), "'result' is missing"),
        (lambda e: e["texts"].update({"../escape.py": ""}), "texts"),
        (lambda e: e["options"].update(out="anywhere"), "may not name a file to write"),
        (lambda e: e["options"].update(tracs=5), "damaged"),
    ],
)
def test_a_damaged_experiment_is_an_error(experiment, change, cause):
    edit(experiment, change)
    with pytest.raises(leaklab.LeaklabError, match=cause):
        leaklab.replay(experiment)


def test_an_override_shows_both_outcomes(experiment, firmware, invoke):
    mended = leaklab.replay(experiment, target=firmware("movs r2, #0; str r2, [r1]; bx lr"))
    assert mended.passed and not mended.matches
    assert mended.to_frame().set_index("figure").loc["findings"].tolist()[1] == 0
    assert leaklab.replay(experiment, engine="unicorn").exact
    assert leaklab.replay(experiment, core="cortex-m0").replayed["core"] == "cortex-m0"
    lines = invoke("replay", experiment, "--noise", 50).stdout.splitlines()
    assert ["noise", "1", "50"] in map(str.split, lines)


@pytest.mark.parametrize(
    ("name", "target", "options"),
    [
        ("cpa", "aes128/plain:encrypt", {"traces": 300, "inputs": {"key": bytes(range(16))}}),
        ("neural", "mlkem768/plain:decrypt", {"traces": 8, "profiling": 128}),
        ("key", "mlkem768/plain:decrypt", {"profiling": 512}),
    ],
)
def test_attacks_replay(tmp_path, name, target, options):
    found = leaklab.attack(name, target, noise=0.5, out=tmp_path, threads=1, **options)
    replayed = leaklab.replay(tmp_path)
    assert replayed.exact and replayed.replayed["metrics"] == found.metrics
    assert (found.key is None) == (name == "neural")


def test_a_trace_file_is_named_by_its_digest(tmp_path):
    path = tmp_path / "traces.h5"
    options = {"traces": 300, "inputs": {"key": bytes(16)}, "out": path}
    leaklab.trace("aes128/plain:first-round", **options)
    assert leaklab.attack("cpa", path, out=tmp_path / "kept").key == bytes(16)
    path.rename(tmp_path / "kept" / path.name)
    assert leaklab.replay(tmp_path / "kept").exact
    leaklab.trace("aes128/plain:first-round", seed=1, **options)
    assert not leaklab.replay(tmp_path / "kept").passed


def test_a_function_cannot_be_recorded(firmware, tmp_path):
    with pytest.raises(leaklab.LeaklabError, match=r"FILE\.py:NAME"):
        leaklab.snr(firmware(LEAK), labels=lambda buffers: buffers["key"][:, 0], out=tmp_path / "x")
    assert not (tmp_path / "x").exists()
