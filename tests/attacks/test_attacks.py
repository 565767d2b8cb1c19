"""The general attacks: against NumPy, on traces made here, and on other tools' files."""

import json
import resource

import h5py
import numpy as np
import pytest
from conftest import limited
from Crypto.Cipher import AES

import leaklab
from leaklab._attacks import ranking
from leaklab._attacks.distinguishers import Correlation
from leaklab.schemes.aes_attacks import first_round

KEY = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")
PLAIN = "aes128/plain:encrypt"


def device(count, *, noise=1.0, seed=0, key=KEY, masked=False):
    """A device that owes nothing to the emulator: S-box n leaks at sample 10 + 3 n."""
    random = np.random.default_rng(seed)
    plaintext, keys, masks = random.integers(0, 256, (3, count, 16), np.uint8)
    keys = np.tile(np.frombuffer(key, np.uint8), (count, 1)) if key else keys
    values, masks = first_round({"plaintext": plaintext, "key": keys}), masks * masked
    traces = np.random.default_rng(99).normal(0, 20, 70) + random.normal(0, noise, (count, 70))
    traces[:, 10:58:3] += np.bitwise_count(values ^ masks)
    traces[:, 11:59:3] += np.bitwise_count(masks)
    return {"traces": traces.astype(np.float32), "plaintext": plaintext, "key": keys}


@pytest.fixture
def stored(tmp_path):
    def store(data, name="attacked", without=()):
        np.savez(tmp_path / f"{name}.npz", **{n: a for n, a in data.items() if n not in without})
        return tmp_path / f"{name}.npz"

    return store


def test_cpa_scores_are_numpys_correlations():
    data, attack = device(300), Correlation(lambda samples: samples[None])
    guesses = np.stack(
        [first_round(data | {"key": np.full((300, 16), g, np.uint8)}) for g in range(256)], axis=2
    )
    for rows in np.array_split(np.arange(300), 4):
        attack.add(data["traces"][rows] + 1e3, guesses[rows], {})
    found = np.sqrt(-np.expm1(-(attack.scores()[5] + np.log(70)) * 2 / 297))
    weights = np.bitwise_count(guesses[:, 5])
    expected = np.abs(np.corrcoef(weights.T, data["traces"].T)[:256, 256:]).max(axis=1)
    assert found == pytest.approx(expected, abs=2e-4)


def test_ranks_against_enumeration_and_ties_count_at_their_mean():
    scores, key = np.random.default_rng(1).normal(size=(2, 256)), np.array([7, 200], np.uint8)
    totals = scores[0][:, None] + scores[1]
    assert ranking.key_rank_bits(scores, key) == pytest.approx(
        np.log2((totals >= totals[7, 200]).sum()), abs=0.1
    )
    flat, first = np.zeros((2, 256)), np.zeros(2, np.uint8)
    assert ranking.subkey_ranks(flat, first).tolist() == [128.5, 128.5]
    assert ranking.key_rank_bits(flat, first) == pytest.approx(15, abs=1e-3)


def test_cpa_finds_the_key_in_another_tools_file(shared, invoke):
    (path,) = (shared / "traces").glob("aes128_sb_ciph_*.trs")
    found = json.loads(invoke("attack", "cpa", path, "--json").stdout)
    assert found["key"] == path.stem.rpartition("_")[2]


@pytest.mark.parametrize("has_ciphertexts", [False, True])
def test_cpa_needs_no_flag_for_a_chipwhisperer_project(tmp_path, invoke, has_ciphertexts):
    data, folder = device(200), tmp_path / "aes_data" / "traces"
    folder.mkdir(parents=True)
    np.save(folder / "x_traces.npy", data["traces"].astype(np.float64))
    np.save(folder / "x_textin.npy", data["plaintext"])
    if has_ciphertexts:
        blocks = AES.new(KEY, AES.MODE_ECB).encrypt(data["plaintext"].tobytes())
        np.save(folder / "x_textout.npy", np.frombuffer(blocks, np.uint8).reshape(-1, 16))
    (folder / "config_x_.cfg").write_text("[Trace Config]\nprefix = x_\nnumTraces = 200\n")
    (tmp_path / "aes.cwp").write_text(
        "[Trace Management]\ntracefile0 = aes_data\\traces\\config_x_.cfg\nenabled0 = True\n"
    )
    found = json.loads(invoke("attack", "cpa", "aes.cwp", "--json").stdout)
    assert found["key"] == KEY.hex()
    assert ("gives the known output" in found["summary"]) == has_ciphertexts


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("template", {}),
        ("template", {"templates": "pooled", "points": 2}),
        ("template", {"templates": "lda", "points": 4}),
        ("neural", {}),
    ],
)
def test_profiled_attacks_win_and_their_controls_stay_at_chance(stored, name, options):
    own = stored(device(6000, key=None, seed=1), "own")
    found = leaklab.attack(name, stored(device(240)), profile=own, splits=4, **options)
    assert found.key == KEY and found.metrics["key_success"] == 1
    assert found.metrics["control_key_rank_bits"] > 110
    # A Hamming weight under unit noise carries about 0.79 bits.
    assert 0.4 < found.metrics["perceived_information"] < 0.9
    curve = found.to_frame()
    assert (curve.key_success_low <= curve.key_success).all() and curve.key_success.iloc[0] == 0
    assert len(found.plot().axes) == 4


@pytest.mark.parametrize("network", ["cnn", "mine.py:make"])
def test_other_networks_learn_a_users_labels(stored, tmp_path, monkeypatch, network):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "def make(points, classes):\n    import keras\n"
        "    layers = keras.layers.Dense(32, 'relu'), keras.layers.Dense(classes, 'softmax')\n"
        "    return keras.Sequential([keras.Input((points,)), *layers])\n"
    )
    found = leaklab.attack(
        "neural",
        stored(device(300)),
        profile=stored(device(6000, key=None, seed=1), "own"),
        network=network,
        labels=lambda buffers: first_round(buffers)[:, 2],
    )
    assert found.key is None and found.to_json()["best_guess"] == "????15" + "??" * 13


def test_a_masked_device_falls_only_to_the_second_order(stored):
    attacked = stored(device(3000, masked=True, noise=0.5))
    own = stored(device(4000, masked=True, noise=0.5, key=None, seed=1), "own")
    first = leaklab.attack("cpa", attacked)
    assert first.key is None and first.metrics["key_rank_bits"] > 100
    assert leaklab.attack("cpa", attacked, order=2, distance=1).key == KEY
    assert leaklab.attack("cpa", attacked, order=2, profile=own).key == KEY
    assert leaklab.attack("template", attacked, order=2, profile=own).key == KEY


def test_alignment_undoes_a_jittered_trigger(stored):
    data = device(150)
    shifts = np.random.default_rng(2).integers(-5, 6, 150)
    path = stored(data | {"traces": np.array(list(map(np.roll, data["traces"], shifts)))})
    assert leaklab.attack("cpa", path).key is None
    assert leaklab.attack("cpa", path, shift=10).key == KEY


def test_the_attack_never_reads_the_files_key(stored):
    data = device(200)
    blind = leaklab.attack("cpa", stored(data, without=["key"]))
    misled = leaklab.attack("cpa", stored(data | {"key": ~data["key"]}))
    assert blind.key == misled.key == KEY
    assert blind.metrics["key_success"] is None and misled.metrics["key_success"] == 0


@pytest.mark.parametrize("seed", range(5))
def test_noise_alone_gives_no_key(stored, seed):
    noise = np.random.default_rng(seed).normal(size=(40, 70))
    assert (
        leaklab.attack("cpa", stored(device(40) | {"traces": noise}, without=["key"])).key is None
    )


def test_traces_that_can_tell_nothing_are_refused_by_cause(stored):
    data = device(100)
    for change, cause in [
        ({"traces": np.ones((100, 70))}, "all the same"),
        ({"plaintext": np.zeros((100, 16), np.uint8)}, "never vary"),
        ({"key": np.vstack([data["key"][:70], ~data["key"][70:]])}, "row 0 and row 70"),
    ]:
        with pytest.raises(leaklab.LeaklabError, match=cause):
            leaklab.attack("cpa", stored(data | change))
    with pytest.raises(leaklab.LeaklabError, match="give --labels"):
        leaklab.attack("cpa", stored(data, without=["plaintext"]))
    with pytest.raises(leaklab.LeaklabError, match="whose key is known"):
        leaklab.attack("template", stored(data, without=["key"]))
    with pytest.raises(leaklab.LeaklabError, match="depends on 24 bits of key"):
        leaklab.attack("cpa", stored(data), labels=lambda b: b["key"][:, :3].sum(1, np.uint8))


@pytest.mark.parametrize("name", ["cpa", "template"])
def test_less_noise_is_never_worse(name):
    options = {"traces": 256, "keys": 2, "profiling": 4000, "threads": 1}
    ranks = [
        leaklab.attack(name, PLAIN, noise=noise, **options).to_frame().key_rank_bits.sum()
        for noise in (0, 0.01, 2, 8)
    ]
    assert ranks[0] <= 1.02 * ranks[1] and ranks[1] < ranks[2] < ranks[3]


@pytest.mark.parametrize("variant", ["plain", "shuffled", "masked"])
def test_each_aes_build_gives_up_the_key_that_it_was_given(variant):
    target = f"aes128/{variant}:encrypt"
    assert leaklab.attack("template", target, noise=1, traces=2000, inputs={"key": KEY}).key == KEY


def test_one_thread_or_two_give_the_same_result():
    one, two = (leaklab.attack("cpa", PLAIN, noise=1, traces=700, threads=n) for n in (1, 2))
    assert one.to_json() == two.to_json()


def test_a_users_firmware_and_labels(firmware):
    target = firmware(
        "void f(const uint8_t *pin, const uint8_t *salt, volatile uint8_t *out) {"
        "for (int i = 0; i < 2; i++) { uint8_t x = pin[i] ^ salt[i]; out[i] = x * x + (x >> 3); } }",
        'pin = { size = 2, role = "secret" }\nsalt = { size = 2, role = "public" }\n'
        'out = { size = 2, role = "output" }',
        '["pin", "salt", "out"]',
    )

    def labels(buffers):
        x = buffers["pin"] ^ buffers["salt"]
        return x * x + (x >> 3)

    assert (
        leaklab.attack("template", target, labels=labels, inputs={"pin": "c0de"}).key.hex()
        == "c0de"
    )


def test_a_saved_model_is_reused_and_holds_no_pickle(stored, tmp_path):
    attacked, model = stored(device(100)), tmp_path / "model.npz"
    own = stored(device(3000, key=None, seed=1), "own")
    first = leaklab.attack("template", attacked, profile=own, save=model)
    assert leaklab.attack("template", attacked, load=model).metrics == first.metrics
    assert all(array.dtype != object for array in np.load(model, allow_pickle=False).values())
    with pytest.raises(leaklab.LeaklabError, match="does not fit"):
        leaklab.attack("neural", attacked, load=model)
    model.write_bytes(model.read_bytes()[:1000])
    with pytest.raises(leaklab.LeaklabError, match="damaged"):
        leaklab.attack("template", attacked, load=model)


def test_a_file_larger_than_the_memory_allowed_is_attacked(tmp_path):
    """The file is sparse: 2.2 GiB of zeros beside the device's samples."""
    data = device(30_000, noise=8)
    with h5py.File(tmp_path / "large.h5", "w") as file:
        traces = file.create_dataset("traces", (30_000, 20_000), "f4", chunks=(100, 500))
        traces[:, :70], file["metadata/plaintext"] = data["traces"], data["plaintext"]
    arguments = ["large.h5", "--labels", "leaklab.schemes.aes_attacks:ascad", "--json"]
    done = limited(resource.RLIMIT_AS, 2 << 30, tmp_path, "attack", "cpa", *arguments)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["best_guess"][4:6] == KEY[2:3].hex()


def test_the_workflow_gives_the_traces_needed_or_the_budget(tmp_path):
    others = ["aes-template", "aes-shares", "mlkem-decoder", "mlkem-keygen-ntt"]
    cases = dict.fromkeys(others) | {"aes-cpa": {"variants": ["plain", "shuffled"]}}
    leaklab.run("attacks", quick=True, out=tmp_path, config={"cases": cases}, cores=1)
    _, plain, shuffled = (tmp_path / "tables" / "traces-needed.csv").read_text().splitlines()
    assert plain.split(",")[-1].isdigit() and shuffled.endswith('"over 1,024"')
    assert leaklab.replay(tmp_path / "experiments/aes-cpa/plain/transition/noise-1").exact
