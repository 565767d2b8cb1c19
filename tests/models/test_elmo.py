"""ELMO against samples that ELMO itself recorded, and the handling of its coefficient files."""

import functools
import http.server
import json
import threading

import numpy as np
import pytest

import leaklab
from leaklab._models import elmo_files as published
from leaklab._simulation.bench import open_bench
from leaklab._simulation.setup import Setup

CONFIGURATIONS = {
    "m0": ("m0", "true"),
    "lpc": ("lpc", "true"),
    "m3": ("m3", "true"),
    "m0_nobus": ("m0", "false"),
}


@pytest.mark.parametrize("engine", ["lockstep", "unicorn"])
@pytest.mark.parametrize("case", ["alu", "control", "masked_and", "memory"])
def test_golden_cases(shared, elmo_files, firmware, tmp_path, case, engine):
    golden = json.loads((shared / "elmo" / "golden" / case / "case.json").read_text())
    layout = {name: int(str(value), 0) for name, value in golden["layout"].items()}
    start, labels = layout["f"] & ~1, golden["labels"]
    code = ", ".join(map(str, bytes.fromhex(golden["code"])))
    # The stack ends where the recording's did, and `f` is padded up to its recorded address.
    manifest = firmware(
        f".space {start & 0xFFF}\nrecorded: .byte {code}",
        f'buf = {{ size = 64, role = "secret", symbol = {layout["buf"]} }}',
        '["buf"]',
        f"""
        window = "{start + labels["leak_start"]:#x}..{start + labels["leak_end"]:#x}"
        [memory]
        flash = {{ start = {start & ~0xFFF}, size = 0x10000 }}
        ram = {{ start = {layout["sp_at_entry"] - 1024}, size = 1024 }}
        regions = [{{ start = {layout["buf"]}, size = 128 }}]
        """,
        "cortex-m0",
    )
    manifest.write_text(manifest.read_text().replace('call = "f"', 'call = "recorded"'))
    # Twice over, so that the lockstep engine runs them as one batch.
    runs = golden["runs"] * 2
    inputs = np.array([list(bytes.fromhex(run["input"])) for run in runs], np.uint8)
    for name, (coefficients, bus) in CONFIGURATIONS.items():
        (model := tmp_path / "model.toml").write_text(
            f'[elmo]\ncoefficients = "{coefficients}"\nbus = {bus}'
        )
        setup = Setup.of(manifest, {"model": model, "engine": engine})
        with open_bench(setup, outputs=True) as bench:
            recorded = bench.record((np.arange(len(runs), dtype=np.uint32), inputs))
        tolerance = 1e-12 * max(map(abs, setup.model.elmo["rows"][0]))
        assert (recorded.addresses - start).tolist() == runs[0]["sample_offsets"]
        for run, samples, output in zip(runs, recorded.samples, recorded.outputs, strict=True):
            assert output.tobytes().hex() == run["output"]
            assert samples == pytest.approx(run["samples"][name], abs=tolerance, rel=0)


def test_thumb2_is_labelled_an_extrapolation_and_is_the_same_on_both_engines(elmo_files):
    options = {"traces": 8, "model": "elmo", "window": "poly_tomsg"}
    for core, extrapolated in (("cortex-m0", False), ("cortex-m4", True)):
        ours, theirs = (
            leaklab.trace("mlkem768/shuffled:decrypt", core=core, engine=engine, **options)
            for engine in ("lockstep", "unicorn")
        )
        assert np.array_equal(ours.samples, theirs.samples)
        assert ours.to_json()["extrapolated"] == extrapolated
        assert any("extrapolation" in note for note in ours.to_json()["notes"]) == extrapolated


def test_an_assessment_under_elmo_finds_shares_that_follow_each_other(elmo_files, firmware):
    buffers = (
        'key = { size = 4, role = "secret", shares = 2 }\ncoins = { size = 4, role = "random" }'
    )
    code = "ldr r2, [r0]; {} ldr r3, [r0, #4]; bx lr"
    for between, verdict in (("", "leak"), ("ldr r1, [r1];", "clean")):
        manifest = firmware(code.format(between), buffers, '["key", "coins"]', core="cortex-m0")
        assert leaklab.tvla(manifest, traces=4000, model="elmo").verdict == verdict


@pytest.fixture
def mirror(shared, tmp_path, monkeypatch):
    """A copy of the published files on a loopback server, and an empty cache."""
    (served := tmp_path / "served").mkdir()
    for file in (shared / "elmo" / "coefficients").iterdir():
        (served / file.name).write_bytes(file.read_bytes())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("LEAKLAB_ELMO_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LEAKLAB_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("LEAKLAB_ELMO_DIR", raising=False)
        yield served
        server.shutdown()


def test_a_download_shows_the_licence_and_is_cached(mirror, capsys):
    path = published.locate("lpc")
    assert path.read_bytes() == (mirror / "coeffs_LPC.txt").read_bytes()
    assert "University of Bristol" in capsys.readouterr().err
    (mirror / "coeffs_LPC.txt").unlink()
    assert published.locate("LPC") == path


def test_a_download_with_the_wrong_digest_is_refused_and_not_kept(mirror):
    (mirror / "coeffs.txt").write_text("0 0 0 0 0\n" * 2153)
    with pytest.raises(leaklab.LeaklabError, match="digest is wrong"):
        published.locate("m0")
    assert published.on_disk("m0") is None


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: text.index("\n", 5000)], r"has \d+ rows"),
        (lambda text: "nan" + text[text.index(" ") :], "line 1"),
    ],
)
def test_a_damaged_coefficient_file_is_named(
    shared, firmware, tmp_path, monkeypatch, damage, message
):
    text = (shared / "elmo" / "coefficients" / "coeffs.txt").read_text()
    (path := tmp_path / "coeffs.txt").write_text(damage(text))
    with pytest.raises(leaklab.LeaklabError, match=message):
        leaklab.trace(firmware("bx lr"), traces=1, model="elmo", coefficients=path)
    monkeypatch.setenv("LEAKLAB_ELMO_DIR", str(tmp_path))
    with pytest.raises(leaklab.LeaklabError, match="is damaged"):
        leaklab.trace(firmware("bx lr"), traces=1, model="elmo", coefficients="m0")
