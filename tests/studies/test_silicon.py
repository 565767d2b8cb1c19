"""The `silicon` workflow on a synthetic chip, and how it comes by the authors' files."""

import functools
import hashlib
import http.server
import shutil
import threading

import numpy as np
import pandas as pd
import pytest

import leaklab
from leaklab._flows.settings import HOME, read_yaml
from leaklab._studies.silicon import capture, cases, published, report

GADGET = """
    ldr r2, [r0]; ldr r3, [r1]; ldr r3, [r0, #4]; eors r1, r1
quiet: mov r12, r2
leak: mov r1, r3
    bx lr
"""
MANIFEST = """
call = "f"
args = ["key", "out"]
buffers.key = { size = 4, role = "secret", shares = 2 }
buffers.out = { size = 4, role = "public" }
"""


def test_a_model_is_scored_by_what_it_finds_and_misses(firmware, tmp_path):
    built = leaklab.build(firmware(GADGET))
    shutil.copy(built.elf, tmp_path / "chip.elf")
    (tmp_path / "chip.toml").write_text(MANIFEST)
    np.savetxt(tmp_path / "curve.txt", [1, -2, 1, -40])
    quiet, leak = (built.firmware.code_address(name, name) for name in ("quiet", "leak"))
    (tmp_path / "alu.toml").write_text("[weights]\nalu = 1")
    sites = {
        "move": {"cause": "ALU", "code": [leak], "samples": [[3, 4]]},
        "rest": {"kind": "quiet", "code": [quiet], "samples": [[0, 3]]},
        "all": {"kind": "quiet", "code": ["f"]},
    }
    case = {"chip": "X", "manifest": "chip.toml", "image": "chip.elf", "curves": ["curve.txt"]}
    config = {
        "cases": dict.fromkeys(read_yaml(HOME / "config" / "silicon.yaml")["cases"])
        | {"own": case | {"sites": sites}},
        "capture": None,
        "traces": 500,
        "builds": {"targets": []},
    }
    models = ["transition", tmp_path / "alu.toml"]
    run = leaklab.run("silicon", config=config, data=tmp_path, models=models, out=tmp_path / "out")
    scores = pd.read_csv(run.report.parent / "tables" / "scores.csv")
    assert scores.values.tolist() == [["transition", 0, 1, 0], ["alu", 1, 0, 1]]
    found = pd.read_csv(run.report.parent / "tables" / "sites.csv")
    assert found["measured |t|"].tolist() == [40, 2, 40]
    assert found.alu.tolist() == ["found", "quiet", "false alarm (1)"]


def test_every_file_that_the_settings_name_is_pinned():
    settings = read_yaml(HOME / "config" / "silicon.yaml")
    measured = [cases.Case(**case) for case in settings["cases"].values()]
    names = [name for case in measured for name in (case.image, *case.curves)]
    names += [each[key] for each in settings["capture"]["sets"] for key in ("traces", "plaintexts")]
    assert {*names, settings["capture"]["image"]} == published._listed().keys()
    assert sum(site.kind == "leak" for case in measured for site in case.sites.values()) == 11


SBOXES = """
#include "%s"
void f(const uint8_t *key, const uint8_t *text) {
    volatile uint8_t out;
    for (int i = 0; i < 16; i++) out = SBOX[key[i] ^ text[i]];
}
"""
CHIP = """
noise = 1.5
[weights]
stored_weight = -0.5
[time]
samples_per_cycle = 2
pulses.stored_weight = [1, 0.5, 0.2]
"""


def test_a_capture_is_fitted_scored_and_attacked(firmware, tmp_path):
    from leaklab.schemes.aes_answers import substitute

    table = ", ".join(str(substitute(byte)) for byte in range(256))
    (tmp_path / "sbox.h").write_text(f"static const uint8_t SBOX[] = {{{table}}};")
    key = "2b7e151628aed2a6abf7158809cf4f3c"
    buffers = f'key = {{ size = 16, role = "secret", fixed = "{key}" }}\n'
    buffers += 'plaintext = { size = 16, role = "public" }'
    manifest = firmware(SBOXES % "sbox.h", buffers, '["key", "plaintext"]')
    (model := tmp_path / "chip.toml").write_text(CHIP)
    made = leaklab.trace(manifest, traces=150, model=model, inputs={"key": key})
    np.save(tmp_path / "traces.npy", np.pad(made.samples, ((0, 0), (14, 0)), "reflect") + 7)
    np.save(tmp_path / "texts.npy", made.inputs["plaintext"])
    shutil.copy(leaklab.build(manifest).elf, tmp_path / "chip.elf")
    (tmp_path / "own.toml").write_text(manifest.read_text().partition("\n")[2])
    own = {"chip": "X", "manifest": "own.toml", "image": "chip.elf", "model": "fitted"}
    own |= {"samples_per_cycle": 2, "attacks": 1, "profiling": 1000}
    settings = capture.Capture(**own, sets=[{"traces": "traces.npy", "plaintexts": "texts.npy"}])
    files = [tmp_path / name for name in ("result.json", "made.toml", "fitted.toml", "fit.npz")]
    (tmp_path / "wrong.toml").write_text("[weights]\naddress_weight = 1")
    models = {"right": str(model), "wrong": str(tmp_path / "wrong.toml")}
    capture.study(*files, settings, models, 0, tmp_path, False)
    report.report(tmp_path / "report.html", [], files[:1], files[3:], [], [])
    tables = {path.stem: pd.read_csv(path) for path in (tmp_path / "tables").glob("*.csv")}
    right, wrong = tables["scores"]["variance explained"]
    assert right > 0.2 and wrong < 0.05
    assert tables["cycles"].error.tolist() == [0]
    assert tables["templates"]["key success"].tolist() == [1, 1]
    assert tables["cpa"]["median"].max() <= 2 * tables["cpa"]["median"].min() < np.inf


@pytest.fixture
def authors(tmp_path, monkeypatch):
    """A repository of one file, on a server of the test's own."""
    file = published._File("them/repo", "c0ffee", "t.txt", hashlib.sha256(b"1\n2\n").hexdigest())
    monkeypatch.setattr(published, "_listed", lambda: {"curve": file})
    monkeypatch.setenv("LEAKLAB_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("LEAKLAB_SILICON_DIR", raising=False)
    (served := tmp_path / "served" / "them" / "repo" / "c0ffee" / "t.txt").parent.mkdir(
        parents=True
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("LEAKLAB_SILICON_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        server.shutdown()


def test_files_are_downloaded_only_when_asked_and_only_with_their_digest(authors):
    authors.write_bytes(b"1\n3\n")
    with pytest.raises(leaklab.LeaklabError, match=r"absent.*--download"):
        published.Published(None, False).path("curve")
    with pytest.raises(leaklab.LeaklabError, match="pinned digest"):
        published.Published(None, True).path("curve")
    authors.write_bytes(b"1\n2\n")
    assert published.Published(None, True).path("curve").read_bytes() == b"1\n2\n"
    authors.unlink()
    assert published.Published(None, False).path("curve").is_file()


def test_a_clone_may_have_other_line_ends_but_no_other_content(authors, tmp_path):
    (own := tmp_path / "repo" / "t.txt").parent.mkdir()
    own.write_bytes(b"1\r\n2\r\n")
    assert published.Published(tmp_path, False).path("curve") == own
    own.write_bytes(b"1\n3\n")
    with pytest.raises(leaklab.LeaklabError, match="not the file of them/repo"):
        published.Published(tmp_path, False).path("curve")
