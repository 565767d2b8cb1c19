"""Trace files of every format. Foreign ones are written here from their layouts, without leaklab."""

import json
import pickle
import resource
import shutil
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import trsfile
from conftest import limited
from scipy.io import savemat
from scipy.stats import ttest_ind

import leaklab
from leaklab._tracefiles import matlab
from leaklab._tracefiles import rows as disk_rows
from leaklab._tracefiles.reader import open_traces

TRACES, SAMPLES, LEAKY = 600, 40, 17


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Every file then takes several blocks, which end inside segments and between checkpoints."""
    monkeypatch.setattr(disk_rows, "BLOCK_BYTES", 25_000)
    monkeypatch.setattr(matlab, "_STRIP_BYTES", 40_000)


def measured(gap=12, seed=1):
    random = np.random.default_rng(seed)
    fixed = random.permutation(TRACES) < TRACES // 2
    plaintext = random.integers(0, 256, (TRACES, 16), np.uint8)
    plaintext[fixed] = np.arange(16)
    samples = random.normal(0, 10, (TRACES, SAMPLES))
    samples[fixed, LEAKY] += gap
    key = np.tile(np.arange(100, 116, dtype=np.uint8), (TRACES, 1))
    return SimpleNamespace(
        samples=samples.round().astype(np.int8), plaintext=plaintext, key=key, fixed=fixed
    )


def trs(folder, data):
    """The old layout, with a tag that nobody knows and one unnamed run of data."""
    head = b"A\x04" + TRACES.to_bytes(4, "little") + b"B\x04" + SAMPLES.to_bytes(4, "little")
    head += b"C\x01\x01D\x02\x20\x00E\x01\x03\x7e\x02hi_\x00"
    titles = np.zeros((TRACES, 3), np.uint8)
    body = np.hstack([titles, data.plaintext, data.key, data.samples.view(np.uint8)])
    (folder / "old.trs").write_bytes(head + body.tobytes())
    return folder / "old.trs"


def ets(folder, data):
    with h5py.File(folder / "set.ets", "w") as file:
        file["traces"] = data.samples
        file["metadata/plaintext"] = data.plaintext.astype(np.int64)
        file["metadata/date"] = [b"today"] * TRACES
    return folder / "set.ets"


def ascad(folder, data):
    layout = [("plaintext", "u1", (16,)), ("key", "u1", (16,)), ("desync", "<u4", (1,))]
    with h5py.File(folder / "ASCAD.H5", "w") as file:
        for name, rows in ("Profiling_traces", slice(450)), ("Attack_traces", slice(450, None)):
            table = np.zeros(len(data.key[rows]), layout)
            table["plaintext"], table["key"] = data.plaintext[rows], data.key[rows]
            file[f"{name}/traces"], file[f"{name}/metadata"] = data.samples[rows], table
            file[f"{name}/labels"] = np.arange(TRACES)[rows] % 256
    return folder / "ASCAD.H5"


def npy(folder, data):
    np.save(folder / "run_traces.npy", np.asfortranarray(data.samples.astype(">f4")))
    np.save(folder / "run_textin.npy", data.plaintext.astype(float))
    return folder / "run_traces.npy"


def npz(folder, data):
    np.savez_compressed(
        folder / "set.npz", traces=data.samples, plaintexts=data.plaintext, key=data.key[0]
    )
    return folder / "set.npz"


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def project(folder, data):
    """Two segments with spare rows, a disabled one, Windows paths and pickled outputs."""
    (home := folder / "aes_data" / "traces").mkdir(parents=True)
    for name, rows in ("a_", slice(250)), ("b_", slice(250, None)):
        count = len(data.key[rows])
        (home / f"config_{name}.cfg").write_text(
            f"[Trace Config]\r\nnumTraces = {count}\r\nprefix = {name}\r\n"
        )
        np.save(
            home / f"{name}traces.npy", np.pad(data.samples[rows].astype(float), ((0, 25), (0, 0)))
        )
        np.save(home / f"{name}textin.npy", data.plaintext[rows])
        np.save(home / f"{name}textout.npy", np.array([Trap(folder / "unpickled")] * count))
        np.save(home / f"{name}knownkey.npy", data.key[0])
    (folder / "aes.cwp").write_text(
        "\ufeff[Trace Management]\ntracefile0 = aes_data\\traces\\config_a_.cfg\nenabled0 = True\n"
        "tracefile1 = gone.cfg\nenabled1 = False\n"
        'tracefile2 = "C:\\Users\\me\\aes_data\\traces\\config_b_.cfg"\nenabled2 = True\n'
        "[ChipWhisperer]\n[[General Settings]]\nProject Name = aes\n"
    )
    return folder / "aes.cwp"


def export(folder, data):
    """With texts that were `bytes` when they were saved."""
    project(folder / "inner", data)
    for name, rows in ("a_", slice(250)), ("b_", slice(250, None)):
        home = folder / "inner" / "aes_data" / "traces"
        np.save(home / f"{name}textin.npy", [row.tobytes() for row in data.plaintext[rows]])
        np.save(home / f"{name}knownkey.npy", data.key[0].tobytes())
    return Path(shutil.make_archive(folder / "aes", "zip", folder / "inner"))


def lascar(folder, data):
    values = np.zeros(TRACES, [("plaintext", "u1", (16,)), ("key", "u1", (16,))])
    values["plaintext"], values["key"] = data.plaintext, data.key
    with h5py.File(folder / "lascar.h5", "w") as file:
        file["leakages"], file["values"] = data.samples, values
    return folder / "lascar.h5"


def matlab_5(folder, data):
    """A struct, with a trace in each column, texts in hex and the key as a column."""
    texts = [row.tobytes().hex() for row in data.plaintext]
    capture = {"Traces": data.samples.T, "plaintext": texts, "key": data.key[:1].T, "rate": 1e9}
    savemat(folder / "five.mat", {"capture": capture})
    return folder / "five.mat"


def matlab_73(folder, data):
    """HDF5 after a header of 512 bytes, with each matrix in doubles and stored by columns."""
    matrices = {"traces": data.samples, "plaintext": data.plaintext, "key": data.key[:1]}
    with h5py.File(folder / "new.mat", "w", userblock_size=512) as file:
        for name, matrix in matrices.items():
            file.create_dataset(name, data=matrix.T.astype(float), compression="gzip")
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    return folder / "new.mat"


FORMATS = [trs, ets, ascad, npy, npz, project, export, lascar, matlab_5, matlab_73]


def whole(path, **options):
    with open_traces(path, **options) as file:
        blocks = list(file.blocks(padding=np.nan))
        buffers = {
            name: np.vstack([block.buffers[name] for block in blocks]) for name in file.fields
        }
    return np.vstack([block.samples for block in blocks]), buffers, file


@pytest.mark.parametrize("write", FORMATS)
def test_every_format_gives_scipys_t(write, tmp_path):
    data = measured()
    result = leaklab.tvla(write(tmp_path, data))
    samples = data.samples.astype(float)
    expected = ttest_ind(samples[data.fixed], samples[~data.fixed], equal_var=False).statistic
    assert np.allclose(result.t, expected)
    assert (result.verdict, result.traces) == ("leak", TRACES)
    assert [finding.sample for finding in result.findings] == [LEAKY]
    assert result.history[-1] == (TRACES, pytest.approx(abs(expected).max()))
    assert not any("Simulated" in note or "Warning" in note for note in result.notes)


@pytest.mark.parametrize("write", FORMATS)
@pytest.mark.parametrize("suffix", [".h5", ".trs", ".npy"])
def test_converting_keeps_samples_and_fields(write, suffix, tmp_path):
    data = measured()
    leaklab.convert(write(tmp_path, data), out := tmp_path / "new" / f"copy{suffix}")
    samples, buffers, _ = whole(out)
    assert np.array_equal(samples, data.samples)
    assert np.array_equal(buffers["plaintext"], data.plaintext)
    assert np.array_equal(buffers.get("key", data.key), data.key)


def test_nothing_is_unpickled(tmp_path):
    _, buffers, file = whole(project(tmp_path, measured()))
    assert buffers.keys() == {"plaintext", "key"} and "pickled" in file.notes[0]
    assert "The segment gone.cfg is left out: the project disables it." in file.notes
    trap = np.array([[Trap(tmp_path / "unpickled")]])
    np.save(tmp_path / "objects.npy", trap)
    np.savez(tmp_path / "objects.npz", traces=trap)
    (tmp_path / "bare.npy").write_bytes(pickle.dumps(trap))
    for name, cause in (
        ("objects.npy", "pickled"),
        ("objects.npz", "pickled"),
        ("bare.npy", "not a"),
    ):
        with pytest.raises(leaklab.LeaklabError, match=cause):
            leaklab.tvla(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


def test_other_tools_files_read_as_their_own_libraries_read_them(shared):
    folder = shared / "traces"
    for path in folder.glob("*.trs"):
        samples, buffers, _ = whole(path)
        with trsfile.open(str(path)) as file:
            assert np.array_equal(samples, [trace.samples for trace in file])
            assert buffers["data"][-1].tobytes() == bytes(file[-1].parameters["LEGACY_DATA"].value)
    samples, buffers, _ = whole(folder / "test.ets")
    with h5py.File(folder / "test.ets", locking=False) as file:
        assert np.array_equal(samples, file["traces"])
        assert np.array_equal(buffers["foo_bar"], file["metadata/foo_bar"])
    legacy = folder / "pyecsca_cw_legacy"
    samples, buffers, _ = whole(legacy / "config_chipwhisperer_.cfg")
    assert np.array_equal(samples, np.load(legacy / "chipwhisperer_traces.npy"))
    assert np.array_equal(buffers["key"], np.load(legacy / "chipwhisperer_keylist.npy"))


@pytest.mark.parametrize("suffix", [".h5", ".trs", ".npy"])
def test_a_recorded_campaign_gives_the_t_of_its_target(firmware, tmp_path, suffix):
    manifest = firmware(
        "movs r3, #1; ldr r2, [r0]; str r2, [r1]; bx lr",
        'key = { size = 4, role = "secret", fixed = "00000001" }\nout = { size = 4, role = "output" }',
    )
    path = tmp_path / f"traces{suffix}"
    leaklab.trace(manifest, traces=500, out=path, fixed_versus_random=True, seed=3)
    direct, recorded = (
        leaklab.tvla(manifest, traces=500, fixed_values=1, seed=3),
        leaklab.tvla(path),
    )
    assert direct.leaks and recorded.leaks and np.allclose(recorded.t, direct.t)
    if suffix == ".h5":
        places = [{(f.address, f.function, f.line) for f in r.findings} for r in (direct, recorded)]
        assert places[0] == places[1] and "Simulated" in recorded.notes[0]
    leaklab.trace(manifest, traces=500, out=path)
    with pytest.raises(leaklab.LeaklabError, match=r"no fixed class.*--fixed-versus-random"):
        leaklab.tvla(path)
    assert (
        leaklab.tvla(path, labels=lambda buffers: buffers["key"][:, 0] > 250, traces=500).traces
        == 500
    )


def test_a_file_is_clean_only_if_it_could_have_shown_a_leak(tmp_path):
    data = measured(gap=0)
    assert leaklab.tvla(npz(tmp_path, data), order=3).verdict == "clean"
    assert leaklab.tvla(npz(tmp_path, data), traces=30).verdict == "inconclusive"
    data.samples[:] = 7
    assert "constant" in leaklab.tvla(npz(tmp_path, data)).reasons[0]


def test_shares_at_two_times_and_uneven_lengths_are_found(tmp_path):
    data, random = measured(gap=0), np.random.default_rng(2)
    mask, secret = random.integers(0, 2, (2, TRACES))
    data.samples = data.samples.astype(float)
    data.samples[:, 3] += 80 * mask
    data.samples[:, 30] += 80 * (mask ^ (secret & ~data.fixed))
    path = npz(tmp_path, data)
    assert leaklab.tvla(path, order=2).verdict == "clean"
    [finding] = leaklab.tvla(path, order=2, bivariate=True, window="2..35").findings
    assert (finding.sample, finding.partner_sample, finding.order) == (30, 3, 2)
    data.samples[data.fixed, -2:] = np.nan
    assert [finding.kind for finding in leaklab.tvla(npz(tmp_path, data)).findings] == ["branch"]


def test_fields_and_classes_can_be_named(tmp_path):
    data = measured()
    path = trs(tmp_path, data)
    _, buffers, file = whole(path, fields={"key": "0x10..32", "head": "data:..2"})
    assert np.array_equal(buffers["key"], data.key) and buffers["head"].shape == (TRACES, 2)
    assert "plaintext" not in buffers and not file.notes
    np.save(tmp_path / "which.npy", data.fixed)
    assert leaklab.tvla(path, fields={"class": str(tmp_path / "which.npy")}).leaks
    np.save(tmp_path / "coin.npy", np.arange(TRACES) % 2)
    coin = {"coin": str(tmp_path / "coin.npy")}
    assert leaklab.tvla(path, fields=coin, vary="coin").verdict == "clean"
    for options, cause in [
        ({"fields": coin}, "different classes"),
        ({"fields": {"key": "16..33"}}, "no part of the 32 bytes"),
        ({"vary": "plaintex"}, "did you mean 'plaintext'"),
        ({"fields": {"key": "16..32"}, "vary": "key"}, "nothing to compare"),
        ({"window": "main"}, "names no functions"),
        ({"traces": TRACES + 1}, "has 600"),
        ({"noise": 1}, "--noise is for a target"),
    ]:
        with pytest.raises(leaklab.LeaklabError, match=cause):
            leaklab.tvla(path, **options)


def test_the_ascad_export_has_its_layout_and_labels(tmp_path):
    data = measured()
    data.plaintext[:3, 2] = data.key[0, 2] ^ np.array([0x00, 0x53, 0xFF])
    leaklab.convert(npz(tmp_path, data), tmp_path / "out.h5", ascad=True)
    with h5py.File(tmp_path / "out.h5") as file:
        profiling, attack = file["Profiling_traces"], file["Attack_traces"]
        assert profiling["labels"][:3].tolist() == [0x63, 0xED, 0x16]  # FIPS 197, table 4.
        assert np.array_equal(attack["traces"], data.samples[500:])
        assert np.array_equal(attack["metadata"]["plaintext"], data.plaintext[500:])
        assert attack["metadata"].dtype.names == ("plaintext", "key", "desync")
    leaklab.convert(
        tmp_path / "set.npz", tmp_path / "two.h5", ascad=True, attack_set=tmp_path / "set.npz"
    )
    assert whole(tmp_path / "two.h5")[2].parts == {
        "profiling": range(600),
        "attack": range(600, 1200),
    }
    with pytest.raises(leaklab.LeaklabError, match="`plaintext` and `key`"):
        leaklab.convert(ets(tmp_path, data), tmp_path / "keyless.h5", ascad=True)
    assert not (tmp_path / "keyless.h5").exists()


@pytest.mark.parametrize("write", FORMATS)
def test_a_truncated_or_foreign_file_is_refused_by_name(write, tmp_path):
    path = write(tmp_path, measured())
    victim = tmp_path / "aes_data/traces/b_traces.npy" if write is project else path
    content = victim.read_bytes()
    noise = np.random.default_rng(0).bytes(3000)
    for damaged in (content[:-900], content[:20], b"", b"<html>Not found</html>", noise):
        victim.write_bytes(damaged)
        with pytest.raises(leaklab.LeaklabError, match=victim.name):
            leaklab.convert(path, tmp_path / "copy.h5")
    assert not list(tmp_path.glob("copy*")) and not list(tmp_path.glob(".leaklab*"))


def test_unusable_contents_are_refused(tmp_path):
    with h5py.File(tmp_path / "weights.h5", "w") as file:
        file["layer"] = [1]
    with h5py.File(tmp_path / "hollow.h5", "w") as file:
        file.create_dataset("traces", (10**7, 10**6), "f4", chunks=(1, 1000))
    with h5py.File(tmp_path / "newer.h5", "w") as file:
        file.attrs.update(format="leaklab-traces", format_version=2)
    np.save(tmp_path / "flat.npy", np.zeros(9))
    np.save(tmp_path / "complex.npy", np.zeros((9, 9), complex))
    np.save(tmp_path / "empty.npy", np.zeros((0, 9)))
    data = measured()
    data.samples = np.where(np.arange(TRACES)[:, None] == 77, np.inf, data.samples)
    causes = {"weights.h5": "holds layer", "hollow.h5": "never written", "newer.h5": "upgrade"}
    causes |= {"flat.npy": "traces by samples", "complex.npy": "not real", "empty.npy": "0 traces"}
    for name, cause in (
        causes | {npz(tmp_path, data): "trace 77 .* infinite", "no.trs": "no trace file"}
    ).items():
        with pytest.raises(leaklab.LeaklabError, match=cause):
            leaklab.tvla(tmp_path / name)


@pytest.mark.parametrize("name", ["kept.h5", "kept.trs", "kept.npy"])
def test_a_full_disk_loses_nothing(name, tmp_path, monkeypatch):
    source = npz(tmp_path, measured())
    (tmp_path / name).write_text("earlier")
    done = limited(resource.RLIMIT_FSIZE, 10_000, tmp_path, "convert", source, "--out", name)
    assert (done.returncode, done.stderr) == (2, f"error: cannot write {name}: File too large\n")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10_000))
    with pytest.raises(leaklab.LeaklabError, match="too little disk"):
        leaklab.convert(source, tmp_path / name)
    assert (tmp_path / name).read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {name, source.name}


def test_a_file_larger_than_the_memory_allowed_is_assessed(tmp_path):
    """The file is sparse: 1 GiB of zeros beside a few columns."""
    data = measured()
    samples = np.lib.format.open_memmap(tmp_path / "big.npy", "w+", np.float64, (TRACES, 224_000))
    samples[:, 100_000 : 100_000 + SAMPLES] = data.samples
    np.save(tmp_path / "big.plaintext.npy", data.plaintext)
    done = limited(resource.RLIMIT_AS, 768 << 20, tmp_path, "tvla", "big.npy", "--json")
    assert done.returncode == 0, done.stderr
    assert [each["sample"] for each in json.loads(done.stdout)["findings"]] == [100_000 + LEAKY]


def test_the_command_prints_findings_and_writes_a_page(cli, tmp_path):
    path = trs(tmp_path, measured()).rename(tmp_path / "<b>&.trs")
    done = cli(
        "tvla",
        path.name,
        "--field",
        "plaintext=0..16",
        "--report",
        "page.html",
        "--curves",
        "t.npz",
    )
    assert f"power: sample {LEAKY}: |t|" in done.stdout and "leak (1 finding)" in done.stdout
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;&amp;.trs" in page and "<b>" not in page and "Simulated" not in page
    assert np.load(tmp_path / "t.npz")["t_by_order"].shape == (1, SAMPLES)
