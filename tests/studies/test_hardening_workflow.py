"""The `hardening` workflow repairs a bundled build that leaks."""

import leaklab


def test_aes_without_clearing_leaks_and_is_repaired(tmp_path):
    config = {"targets": {"aes": "aes128/masked-bare:first-round"}, "builds": ["m4-clang"]}
    figures = leaklab.run("hardening", config=config, out=tmp_path, cores=1).to_frame()
    value = figures.set_index("metric").value
    assert value.findings_before > 0 == value.findings_after
    assert 0 < value.more_cycles < value.more_if_wiped_everywhere
