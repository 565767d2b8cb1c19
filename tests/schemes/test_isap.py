"""ISAP in the emulator, against its designers' answers and a model in Python."""

import json
import re

import numpy as np
import pytest
from conftest import ROOT

import leaklab
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.oracle import known_answer
from leaklab._simulation.setup import Setup
from leaklab.schemes.isap_answers import Isap

INSTANCES = ["k-128a", "k-128", "a-128a"]
each_instance = pytest.mark.parametrize("instance", INSTANCES)


def inputs_of(case):
    names = {"key": "Key", "nonce": "Nonce", "ad": "AD", "plaintext": "PT"}
    return {name: bytes.fromhex(case[field]) for name, field in names.items()}


@each_instance
def test_every_official_answer(shared, instance, tmp_path):
    """All run as one batch, from a harness that takes the lengths as data."""
    text = (shared / "vectors" / f"isap-{instance}-LWC_AEAD_KAT_128_128.txt").read_text()
    cases = [dict(re.findall(r"(\w+) = ?(\w*)", block)) for block in text.strip().split("\n\n")]
    assert len(cases) == 1089
    (tmp_path / "batch.c").write_text(
        "int isap_encrypt(char *, char *, char *, char *, unsigned, char *, unsigned);\n"
        "int batch(char *out, char *in) {\n"
        "  return isap_encrypt(out, in, in + 16, in + 32, in[96], in + 64, in[97]); }"
    )
    manifest = leaklab.build(f"isap/{instance}:encrypt").manifest
    (tmp_path / "batch.toml").write_text(
        f"sources = {[*map(str, manifest.sources), 'batch.c']}\ncall = 'batch'\n"
        f"includes = ['{ROOT}/targets/common']\nargs = ['out', 'in']\n"
        "buffers.in = { size = 98, role = 'public' }\nbuffers.out = { size = 48, role = 'output' }\n"
        + "".join(f"defines.{name} = {value}\n" for name, value in manifest.defines.items())
    )
    rows = [
        b"".join([i["key"], i["nonce"], i["ad"].ljust(32), i["plaintext"].ljust(32)])
        + bytes([len(i["ad"]), len(i["plaintext"])])
        for i in map(inputs_of, cases)
    ]
    values = {"in": np.frombuffer(b"".join(rows), np.uint8).reshape(-1, 98)}
    setup, values["out"] = Setup.of(tmp_path / "batch.toml", {}), np.zeros((1089, 48), np.uint8)
    with open_bench(setup, outputs=True) as bench:
        batch = population_of(setup).pack(np.arange(1089, dtype=np.uint32), values)
        found = bench.outputs_of(population_of(setup), batch)["out"]
    assert [row.tobytes() for row in found] == [
        bytes.fromhex(c["CT"]).ljust(48, b"\0") for c in cases
    ]


@each_instance
def test_distinct_keys_and_longer_inputs(shared, instance):
    cases = json.loads((shared / "vectors" / "isap-extra.json").read_text())["tests"]
    cases = [case for case in cases if case["instance"].lower() == f"isap-{instance}"]
    encrypt, decrypt = (leaklab.build(f"isap/{instance}:{op}") for op in ("encrypt", "decrypt"))
    assert len(cases) == 8
    for case in cases:
        inputs = inputs_of(case)
        buffers = leaklab.exec(encrypt, inputs=inputs).buffers
        assert buffers["ciphertext"].hex() == case["CT"]
        assert known_answer(encrypt, buffers)["ciphertext"].hex() == case["CT"]
        plaintext = inputs.pop("plaintext")
        back = leaklab.exec(decrypt, inputs=inputs | {"ciphertext": case["CT"]})
        assert (back.returned, back.buffers["plaintext"]) == (0, plaintext)


@each_instance
def test_a_wrong_tag_releases_nothing_and_never_meets_the_key_stream(instance):
    sealed = leaklab.exec(f"isap/{instance}:encrypt", inputs={"ad": "01"}).buffers
    inputs = {name: sealed[name] for name in ("key", "nonce", "ad", "ciphertext")}
    target, whole = leaklab.build(f"isap/{instance}:decrypt"), sealed["ciphertext"]
    assert leaklab.trace(target, traces=1, window="isap_stream", inputs=inputs).lengths[0] > 0
    flipped = [(int.from_bytes(whole) ^ 1 << bit).to_bytes(32) for bit in (0, 127, 128, 255)]
    for change in [{"ad": ""}, *({"ciphertext": c} for c in (*flipped, whole[:15], b""))]:
        refused = leaklab.exec(target, inputs=inputs | change)
        assert refused.returned == 1 and not any(refused.buffers["plaintext"])
        with pytest.raises(leaklab.LeaklabError, match="no instruction ran"):
            leaklab.trace(target, traces=1, window="isap_stream", inputs=inputs | change)


@pytest.mark.parametrize("rates", [(1, 2, 4), (8, 128, 64), (144, 24, 1)])
def test_other_rounds_and_rates(tmp_path, rates):
    names = ("HASH_BITS", "REKEY_BITS", "STREAM_BITS", "SH", "SB", "SE", "SK")
    (tmp_path / "own.toml").write_text(
        f"extends = '{ROOT}/targets/isap/isap/k-chip.toml'\n"
        + "".join(
            f"defines.ISAP_{n} = {v}\n" for n, v in zip(names, (*rates, 3, 2, 4, 5), strict=True)
        )
    )
    found = leaklab.exec(f"{tmp_path}/own.toml:encrypt", inputs={"ad": "c0ffee"}).buffers
    model = Isap(found["key"], found["nonce"], (3, 2, 4, 5), rates)
    assert found["ciphertext"] == model.encrypt(found["ad"], found["plaintext"])


def test_the_longest_message_runs_and_a_longer_one_is_refused(invoke):
    target = leaklab.build("isap/a-128a:encrypt")
    assert (
        len(leaklab.exec(target, inputs={"plaintext": bytes(16384)}).buffers["ciphertext"]) == 16400
    )
    too_long = invoke("exec", target.name, "--input", f"plaintext={'00' * 16385}", status=2)
    assert "16,385 bytes; the limit is 16,384" in too_long.stderr
    lying = leaklab.exec(target.altered(args=[*target.manifest.args[:-1], 16385]))
    assert lying.returned == 2 and not any(lying.buffers["ciphertext"])


def test_empty_buffers_work_in_every_verb(invoke, tmp_path):
    target, empty = "isap/a-128a:encrypt", ["--input", "plaintext=", "--window", "isap_derive#1"]
    printed = json.loads(invoke("exec", target, *empty[:2], "--json").stdout)["buffers"]
    assert (printed["ad"], printed["plaintext"], len(printed["ciphertext"])) == ("", "", 32)
    for name in ("t.h5", "t.trs", "t.npy"):
        invoke("trace", target, *empty, "--traces", 64, "--fixed-versus-random", "--out", name)
        assert leaklab.tvla(tmp_path / name).leaks


@pytest.mark.parametrize("target", ["isap/k-128a:decrypt", "isap/a-128a:encrypt"])
def test_only_the_verdict_decides_a_branch(target):
    assert leaklab.check(target, timing_only=True, traces=4).verdict == "clean"
