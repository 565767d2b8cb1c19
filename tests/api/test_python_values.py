"""Arrays go in like files, NumPy's numbers like Python's, and results cross between processes."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import leaklab

KEY = "0badc0de"
SOURCE = """
#include <stdint.h>
void f(const uint8_t *key, const uint8_t *text, volatile uint8_t *out) {
    for (int i = 0; i < 4; i++) { uint8_t x = key[i] ^ text[i]; out[i] = x * x + 77 * x; }
}
"""
MANIFEST = """
sources = ["f.c"]
call = "f"
args = ["key", "text", "out"]
buffers.key = { size = 4, role = "secret" }
buffers.text = { size = 4, role = "public" }
buffers.out = { size = 4, role = "output" }
"""
LABELS = """
def outputs(buffers):
    x = buffers["key"] ^ buffers["text"]
    return x * x + 77 * x
def first(buffers):
    return buffers["text"][:, 0] & 3
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name, text in {"f.c": SOURCE, "f.toml": MANIFEST, "l.py": LABELS}.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def measured(result):
    content = result.to_json()
    places = [(each.get("sample"), each.get("t")) for each in content.get("findings", [])]
    figures = ("verdict", "max_t", "key", "metrics", "chance", "weights", "traces", "samples")
    arrays = [getattr(result, name).tolist() for name in ("t", "snr") if hasattr(result, name)]
    return (
        max(places, key=lambda place: abs(place[1]), default=0),
        arrays,
        *map(content.get, figures),
    )


VERBS = {
    "tvla": lambda source, **more: leaklab.tvla(source, **more),
    "snr": lambda source, **more: leaklab.snr(source, labels="l.py:first", **more),
    "cpa": lambda source, **more: leaklab.attack("cpa", source, labels="l.py:outputs", **more),
    "fit": lambda source, **more: leaklab.fit("f.toml", source, **more),
    "convert": lambda source, **more: leaklab.tvla(leaklab.convert(source, "copy.h5", **more)),
}


@pytest.mark.parametrize("name", VERBS)
def test_arrays_give_the_result_of_their_file(name, tmp_path):
    is_split = name in ("tvla", "convert")
    options = {"traces": 400, "noise": 1, "fixed_versus_random": is_split}
    options |= {"inputs": {"key": KEY}} if name == "cpa" else {}
    on_disk = leaklab.trace("f.toml", out=tmp_path / "t.h5", **options)
    made, verb = leaklab.trace("f.toml", **options), VERBS[name]
    expected = measured(verb(tmp_path / "t.h5"))
    forms = [
        (on_disk, {}),
        (made, {}),
        (made.samples, {"fields": made.inputs}),
        ({"traces": np.asfortranarray(made.samples), **made.inputs}, {}),
    ]
    for source, more in forms:
        assert measured(verb(source, **more)) == expected
        if name in ("tvla", "snr", "cpa"):
            assert measured(verb(source, out=tmp_path / "e", **more)) == expected
            assert leaklab.replay(tmp_path / "e", trust=True).exact
    assert len(list(tmp_path.glob("e/*.h5"))) <= 1


def test_profiling_on_arrays_and_a_loaded_npz(tmp_path):
    own = leaklab.trace("f.toml", traces=2000, noise=0.5)
    made = leaklab.trace("f.toml", traces=200, noise=0.5, inputs={"key": KEY}, seed=1)
    np.savez(tmp_path / "t.npz", traces=made.samples, text=made.inputs["text"])
    with np.load(tmp_path / "t.npz") as loaded:
        found = leaklab.attack(
            "template", loaded, profile=own, labels="l.py:outputs", secret="key", out=tmp_path / "e"
        )
    assert found.to_json()["best_guess"] == KEY
    assert leaklab.replay(tmp_path / "e", trust=True).matches


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (np.zeros(9), "traces by samples"),
        ({"power": np.zeros((9, 9)), "key": np.zeros(9)}, "no array `traces`"),
        (np.array([["a"] * 9] * 9), "not real numbers"),
        ([[1.0, 2.0]] * 9, "a list"),
    ],
)
def test_other_values_get_a_message(source, said):
    with pytest.raises(leaklab.LeaklabError, match=said):
        leaklab.tvla(source)


def test_numpys_numbers_do_wherever_pythons_do(tmp_path):
    def results(whole, real, truth, row):
        shared = {"seed": whole(3), "masks": truth(True), "inputs": {"text": row([1, 2, 3, 4])}}
        noisy = shared | {"traces": whole(64), "noise": real(0.5), "threads": whole(1)}
        return [
            leaklab.exec("f.toml", **shared).to_json(),
            leaklab.trace("f.toml", first=whole(2), **noisy).samples.tolist(),
            leaklab.tvla(
                "f.toml", order=whole(2), fixed_values=whole(1), out=tmp_path, **noisy
            ).to_json(),
            leaklab.replay(tmp_path, seed=whole(4)).to_json(),
            leaklab.check("f.toml", fixed_values=whole(1), model="value", **noisy).to_json(),
            leaklab.timing("f.toml", traces=whole(8), **shared).to_json(),
            leaklab.attack(
                "cpa", "f.toml", labels="l.py:outputs", traces=whole(64), keys=whole(2)
            ).to_json(),
            leaklab.bucketing(days=real(0.5), buckets=whole(2)).to_json(),
        ]

    assert results(np.int64, np.float32, np.bool_, np.array) == results(int, float, bool, bytes)


def every_result():
    small = {"traces": 64, "noise": 1}
    made, target = leaklab.trace("f.toml", traces=300, noise=1), leaklab.build("f.toml")
    try:
        leaklab.exec("absent.toml")
    except leaklab.LeaklabError as error:
        refusal = error
    results = [
        target,
        made,
        leaklab.exec(target),
        leaklab.tvla(target, fixed_values=1, out="e", **small),
        leaklab.tvla(made, labels=lambda buffers: buffers["key"][:, 0] & 1),
        leaklab.tvla(
            target, model=lambda events: np.arange(len(events.steps)) * 1.0, fixed_values=1, **small
        ),
        leaklab.replay("e"),
        leaklab.check(target, fixed_values=1, model="value", **small),
        leaklab.snr(target, labels="l.py:first", **small),
        leaklab.timing(target, traces=8),
        leaklab.attack("cpa", target, labels="l.py:outputs", **small),
        leaklab.convert(made, "copy.npy"),
        leaklab.fit(target, made),
        leaklab.bucketing(buckets=2),
    ]
    return results, [each.to_json() for each in results], refusal, leaklab.targets()


def test_every_result_comes_back_from_a_process_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        results, printed, refusal, listed = pool.submit(every_result).result()
        assert pool.submit(leaklab.exec, results[0]).result() == results[2]
    assert [each.to_json() for each in results] == printed
    assert all(len(each.to_frame().columns) for each in results[1:])
    assert "absent.toml" in str(refusal) and listed == leaklab.targets()
    results[3].write(report="page.html")
    assert "f.c" in Path("page.html").read_text()
