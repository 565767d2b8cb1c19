"""An experiment gives away only what it says, and a stranger's runs no code unasked."""

import hashlib
import json
from pathlib import Path

import pytest

import leaklab

KEY, OTHER_KEY, FILED_KEY = "c0ffee11", "5ec2e7aa", "feedf00d"
MANIFEST = f"""
sources = ["f.S"]
call = "f"
args = ["key", "out"]
buffers.key = {{ size = 4, role = "secret" }}
buffers.out = {{ size = 4, role = "public" }}
[operations.test]
[operations.pinned]
buffers.key.fixed = "{OTHER_KEY}"
[operations.filed]
buffers.key.file = "keys.txt"
generator = "own.py:make"
"""
OWN = """
import pathlib
pathlib.Path("ran").touch()
def make(draw): return {}
def labels(buffers): return buffers["key"][:, 0] & 1
def leak(events): return events.per_step(events.writes, events.writes.new % 7)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("f.S").write_text(".syntax unified\n.thumb\n.global f\nf: ldr r2, [r0]; bx lr\n")
    Path("m.toml").write_text(MANIFEST)
    Path("keys.txt").write_text(f"{FILED_KEY}\n01020304\n")
    Path("own.py").write_text(OWN)


def held(folder="e"):
    return b"".join(path.read_bytes() for path in Path(folder).iterdir()).decode("latin-1")


def edit(change):
    change(content := json.loads(Path("e/experiment.json").read_text()))
    Path("e/experiment.json").write_text(json.dumps(content))


def test_it_holds_what_its_run_used_and_says_which_secrets(invoke):
    def record(operation, *more):
        return invoke("tvla", f"m.toml:{operation}", "--traces", 64, "--out", "e", *more).stdout

    assert "keys.txt, with values of the secret 'key'" in record("filed") and FILED_KEY in held()
    assert "`fixed` value of the secret 'key'" in record("pinned") and OTHER_KEY in held()
    assert "'key' that --input gave" in record("pinned", "--input", f"key={KEY}")
    assert KEY in held() and OTHER_KEY not in held() and leaklab.replay("e").exact
    assert "The experiment holds" not in record("test")
    assert not any(secret in held() for secret in (KEY, OTHER_KEY, FILED_KEY, "def make"))


def test_it_names_no_absolute_path(tmp_path, monkeypatch):
    leaklab.trace("m.toml:test", traces=64, out="t.h5", fixed_versus_random=True)
    (tmp_path / "far").mkdir()
    monkeypatch.chdir("far")
    for target in (tmp_path / "m.toml:test", tmp_path / "t.h5", "aes128/plain:first-round"):
        leaklab.tvla(target, traces=64, out=tmp_path / "e")
        text = (tmp_path / "e" / "experiment.json").read_text()
        assert '"/' not in text and str(tmp_path) not in text
        replayed = leaklab.replay(tmp_path / "e")
        assert replayed.exact and not replayed.remarks


@pytest.mark.parametrize(
    "record",
    [
        lambda: leaklab.snr("m.toml:test", labels="own.py:labels", traces=64, out="e"),
        lambda: leaklab.tvla("m.toml:test", model="own.py:leak", traces=64, out="e"),
        lambda: leaklab.tvla("m.toml:filed", traces=64, out="e"),
    ],
    ids=["labels", "model", "generator"],
)
def test_stored_python_needs_trust_and_an_edit_shows(invoke, record):
    record()
    Path("ran").unlink()
    said = invoke("replay", "e", status=2).stderr
    assert "own.py" in said and "--trust" in said and not Path("ran").exists()
    assert "matches exactly" in invoke("replay", "e", "--trust").stdout
    Path("ran").unlink()
    edit(lambda e: e["texts"].update({name: text + "#" for name, text in e["texts"].items()}))
    assert "edited" in invoke("replay", "e", status=2).stderr
    assert "has been edited" in invoke("replay", "e", "--trust", status=1).stdout
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "reference",
    ["own:make", "../own.py:make", "leaklab.schemes.elgamal:write_text", "leaklab.schemes.py:make"],
)
@pytest.mark.parametrize("use", ["labels", "generator", "model file"])
def test_no_other_code_is_reached_without_trust(tmp_path, monkeypatch, reference, use):
    monkeypatch.syspath_prepend(tmp_path)
    leaklab.tvla("m.toml:test", traces=64, out="e")

    def plant(experiment):
        if use == "labels":
            experiment["options"]["labels"] = reference
        elif use == "generator":
            experiment["build"]["operations"]["recorded"]["generator"] = reference
        else:
            text = f'python = "{reference}"'
            name = f"{hashlib.sha256(text.encode()).hexdigest()[:8]}-model.toml"
            experiment["texts"][name], experiment["options"]["model"] = text, name

    edit(plant)
    with pytest.raises(leaklab.LeaklabError, match=rf"{reference}.*--trust"):
        leaklab.replay("e")
    assert not Path("ran").exists()


def test_it_starts_no_compiler():
    leaklab.tvla("m.toml:test", traces=64, out="e")
    edit(lambda e: e["build"]["operations"]["recorded"].update(sources=["f.S"]))
    with pytest.raises(leaklab.LeaklabError, match="must name a stored ELF"):
        leaklab.replay("e", trust=True)


def test_the_users_own_target_and_model_need_no_trust():
    leaklab.tvla("m.toml:test", traces=64, out="e")
    assert leaklab.replay("e", target="m.toml:filed", model="own.py:leak").passed
