"""`leaklab fit` against planted weights."""

import json
import tomllib

import numpy as np
import pytest

import leaklab

#: Every component varies in its own way, and one access is at a secret address.
VARIED = """
    push {r4, r5}
    ldm r0, {r2, r3, r4, r5}
    eor r12, r2, r3
    str r12, [r1]
    add r2, r4, r5
    str r2, [r1]
    and r3, r3, #15
    ldrb r4, [r0, r3]
    cmp r2, r5
    strb r4, [r1, r3]
    mul r5, r2, r4
    pop {r4, r5}
    bx lr
"""
PLANTED = {"result": 0.5, "register": 2.0, "bus": -0.75, "operand": 0.3, "address": 1.25}


def recorded(manifest, folder, noise, name="traces.h5", **options):
    weights = "".join(f"{component} = {weight}\n" for component, weight in PLANTED.items())
    (folder / "planted.toml").write_text(f"[weights]\n{weights}")
    model, path = folder / "planted.toml", folder / name
    leaklab.trace(manifest, traces=2000, model=model, noise=noise, out=path, **options)
    return path


def test_planted_weights_and_noise_are_recovered_into_a_usable_model(firmware, tmp_path, cli):
    manifest = firmware(VARIED)
    path = recorded(manifest, tmp_path, noise=3)
    fitted = json.loads(cli("fit", manifest, path, "--out", "fitted.toml", "--json").stdout)
    assert fitted["weights"].keys() == PLANTED.keys() and fitted["left_out"].keys() == {"memory"}
    for name, weight in PLANTED.items():
        assert abs(fitted["weights"][name] - weight) < 4 * fitted["errors"][name] < 0.3
    assert fitted["noise"] == pytest.approx(3, rel=0.02)
    signal = (
        leaklab.trace(manifest, traces=2000, model=tmp_path / "planted.toml").samples.var(0).mean()
    )
    assert fitted["explained_variance"] == pytest.approx(signal / (signal + 9), abs=0.02)
    saved = tomllib.loads((tmp_path / "fitted.toml").read_text())
    assert saved["fit"]["explained_variance"] == fitted["explained_variance"]
    assert leaklab.tvla(manifest, model=tmp_path / "fitted.toml", traces=1000).leaks


def test_a_scope_like_file_from_a_model_written_here_is_fitted(firmware, tmp_path):
    """Three samples an instruction, an offset for each, and leakage computed without leaklab."""
    manifest = firmware("ldr r2, [r0]; ldr r2, [r0, #4]; mvns r3, r2; bx lr")
    random = np.random.default_rng(0)
    key = random.integers(0, 256, (1500, 16), np.uint8)
    a, b = key.view("<u4")[:, :2].T
    result = np.bitwise_count([a, b, ~b, 0 * a]).T
    register = np.bitwise_count([a, a ^ b, ~b, 0 * a]).T
    clean = (0.002 * result + 0.005 * register).repeat(3, axis=1) + random.normal(900, 1, 12)
    samples = np.pad(clean, ((0, 0), (5, 2))) + random.normal(0, 0.01, (1500, 19))
    np.savez(tmp_path / "scope.npz", traces=samples, key=key)
    fitted = leaklab.fit(manifest, tmp_path / "scope.npz", samples="5..17")
    assert fitted.weights == pytest.approx({"result": 0.002, "register": 0.005}, rel=0.1)
    assert fitted.noise == pytest.approx(0.01 / 3**0.5, rel=0.05)
    assert "same in every trace" in fitted.left_out["address"]
    assert fitted.plot().axes and len(fitted.to_frame()) == 2
    with pytest.raises(leaklab.LeaklabError, match="19 samples, but the window runs 4"):
        leaklab.fit(manifest, tmp_path / "scope.npz")
    np.savez(tmp_path / "mixed.npz", traces=samples, key=key[::-1])
    with pytest.raises(leaklab.LeaklabError, match=r"no component .* explains"):
        leaklab.fit(manifest, tmp_path / "mixed.npz", samples="5..17", out=tmp_path / "none.toml")
    np.savez(tmp_path / "keyless.npz", traces=samples)
    with pytest.raises(leaklab.LeaklabError, match="no field 'key'"):
        leaklab.fit(manifest, tmp_path / "keyless.npz", samples="5..17")
    assert not (tmp_path / "none.toml").exists()


def test_shares_and_uneven_paths_fit_exactly_without_noise(firmware, tmp_path):
    code = "ldrb r2, [r0, #16]; and r2, #3; 1: subs r2, #1; bpl 1b\n" + VARIED
    buffers = (
        'key = { size = 16, role = "secret", shares = 2 }\nout = { size = 16, role = "output" }'
    )
    manifest = firmware(code, buffers)
    fitted = leaklab.fit(manifest, recorded(manifest, tmp_path, 0, seed=9, first=40))
    assert fitted.weights == pytest.approx(PLANTED, abs=1e-5)
    assert fitted.noise == 0 and fitted.explained_variance == pytest.approx(1)
    with pytest.raises(leaklab.LeaklabError, match="its 2 shares, 32 bytes"):
        leaklab.fit(manifest, recorded(manifest, tmp_path, 0, "bare.npy"))


def test_the_explained_variance_is_of_unseen_traces(firmware, tmp_path):
    manifest = firmware(VARIED)
    traces = leaklab.trace(manifest, traces=1000)
    samples = traces.samples.copy()
    samples[4::5] += np.random.default_rng(0).normal(0, 5, samples[4::5].shape)
    np.savez(tmp_path / "traces.npz", traces=samples, **traces.inputs)
    fitted = leaklab.fit(manifest, tmp_path / "traces.npz")
    assert (fitted.traces, fitted.unseen_traces, fitted.noise) == (800, 200, 0)
    signal = traces.samples.var(0).mean()
    assert fitted.explained_variance == pytest.approx(signal / (signal + 25), abs=0.05)
