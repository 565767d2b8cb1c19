"""The `kyber` workflow: its measurements against simpler ones, and one small run."""

import json

import numpy as np
import pandas as pd
import pytest

import leaklab
from leaklab._studies.kyber import steps, thesis


@pytest.mark.parametrize("function", ["poly_tomsg", "poly_add"])
def test_a_function_costs_what_it_does_when_called_alone(tmp_path, function):
    target = "kyber768/plain:decaps"
    steps.cycles(tmp_path / "cycles.json", {"plain": target}, seed=0)
    rows = json.loads((tmp_path / "cycles.json").read_text())["rows"]
    manifest = tmp_path / "alone.toml"
    manifest.write_text(
        f"elf = '{leaklab.build(target).elf}'\ncall = '{function}'\nargs = ['p', 'p', 'p']\n"
        "buffers.p = { size = 512, role = 'secret' }\n"
    )
    assert {row["window"]: row["cycles"] for row in rows}[function] == leaklab.exec(manifest).cycles


def test_five_functions_at_once_give_the_t_of_each_alone(tmp_path):
    target, result, noise = "kyber768/shuffled:decaps-whole-key", tmp_path / "r", tmp_path / "n"
    noise.write_text('{"noise": 0}')
    steps.five_functions(result, noise, target, 64, 32, 0, "transition", None, 1)
    found = json.loads(result.read_text())["functions"]
    for window in ("poly_tomsg", "poly_add#5", "poly_compress"):
        alone = leaklab.tvla(target, window=window, traces=64, fixed_values=1, threads=1)
        function = window.removesuffix("#5")
        assert found[function]["t"] == pytest.approx(alone.t, abs=0.006)
        assert max(peaks[-1] for peaks in found[function]["peaks"].values()) == pytest.approx(
            alone.max_t
        )
        sizes, items = found[function]["samples"], steps.SHUFFLED_ITEMS[function]
        for end in ("first", "last"):
            assert 0.5 < sizes[end] / (sizes["middle"] / (items - 2)) < 3


def test_a_peak_that_falls_back_has_not_crossed():
    assert thesis._crossing([(200, 5.0), (400, 4.0), (600, 4.6), (800, 7.0)]) == 600
    assert np.isnan(thesis._crossing([(200, 5.0), (400, 4.0)]))


def test_a_small_run_writes_the_table_and_all_sixteen_figures(tmp_path):
    config = {
        "keys": 1,
        "every": 64,
        "traces": {"thesis": 128, "ntt": 128, "whole": 128},
        "variants": ["plain"],
        "masked": [],
        "classes": [],
    }
    run = leaklab.run("kyber", out=tmp_path, config=config, models=["transition"], cores=1)
    assert all((tmp_path / "figures" / f"figure-4-{n}.svg").is_file() for n in range(1, 17))
    peaks = pd.read_csv(tmp_path / "tables" / "peaks.csv")
    assert (peaks.plain > peaks.shuffled).all()
    cycles = run.to_frame().query("metric == 'cycles' and window == 'decaps'")
    assert cycles.set_index("variant").value["plain"] == leaklab.exec(cycles.target.iloc[0]).cycles
    functions = pd.read_csv(tmp_path / "tables" / "whole-by-function.csv", index_col="function")
    assert functions.plain["poly_tomsg"] > 10
    assert functions.plain["ciphertext_ntt"] == 0
