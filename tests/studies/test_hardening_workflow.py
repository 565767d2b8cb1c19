"""The `hardening` workflow repairs a bundled build that leaks."""

import pandas as pd

import leaklab


def test_aes_without_clearing_leaks_and_is_repaired_under_each_model_in_turn(tmp_path):
    config = {
        "targets": {"aes": "aes128/masked-bare:first-round"},
        "builds": ["m4-clang"],
        "models": ["strict", "transition"],
        "long_traces": 8192,
    }
    figures = leaklab.run("hardening", config=config, out=tmp_path, cores=1).to_frame()
    first, second = (own.set_index("metric").value for _, own in figures.groupby("model"))
    assert first.findings_before > 0 == first.findings_after
    assert 0 < first.more_cycles < first.more_if_wiped_everywhere
    assert second.cycles_before == first.cycles_after
    (table,) = tmp_path.rglob("long-tests.csv")
    assert pd.read_csv(table)[["verdict", "traces"]].values.tolist() == [["clean", 8192]]
