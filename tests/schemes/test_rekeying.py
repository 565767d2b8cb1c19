"""The stream ciphers and re-keying functions on AES, against PyCryptodome."""

import numpy as np
import pandas as pd
import pytest
from Crypto.Cipher import AES
from Crypto.Util.strxor import strxor

import leaklab
from leaklab._simulation.oracle import known_answer

KEY = "2b7e151628aed2a6abf7158809cf4f3c"
NAMES = [each.name for each in leaklab.targets()]
POLYNOMIAL = [name.removesuffix(":multiply") for name in NAMES if name.endswith(":multiply")]
MASKED = [build for build in POLYNOMIAL if "masked" in build]


def aes(key, block):
    return AES.new(key, AES.MODE_ECB).encrypt(block)


@pytest.mark.parametrize("length", [0, 1, 16, 45])
def test_streams(length):
    inputs = {"plaintext": bytes(range(length))}
    found = leaklab.exec("aes128-ctr/plain:encrypt", inputs=inputs | {"nonce": "ff" * 16}).buffers
    counter = AES.new(found["key"], AES.MODE_CTR, nonce=b"", initial_value=found["nonce"])
    assert found["ciphertext"] == counter.encrypt(inputs["plaintext"])
    found, pads = leaklab.exec("2prg/plain:encrypt", inputs=inputs).buffers, b""
    key = found["key"]
    for _ in range(3):
        key, pads = aes(key, bytes(16)), pads + aes(key, b"\xff" * 16)
    assert found["ciphertext"] == strxor(pads[:length], inputs["plaintext"])
    back = leaklab.exec("2prg/plain:decrypt", inputs={"ciphertext": found["ciphertext"]})
    assert back.buffers["plaintext"] == inputs["plaintext"]


def test_the_tree():
    found = leaklab.exec("rekey/ggm:derive").buffers
    key = found["key"]
    for bit in np.unpackbits(np.frombuffer(found["nonce"], np.uint8)).tolist():
        key = aes(key, bytes([255 * bit]) * 16)
    assert found["session"] == aes(key, found["nonce"])


@pytest.mark.parametrize("build", POLYNOMIAL)
def test_products(build):
    multiply, derive = leaklab.build(f"{build}:multiply"), leaklab.build(f"{build}:derive")
    # Times 1 and y, and a value from another model.
    for nonce, product in [
        ("01" + "00" * 15, KEY),
        ("0001" + "00" * 14, KEY[-2:] + KEY[:-2]),
        ("3243f6a8885a308d313198a2e0370734", "3c068f01c167f94f92e82a16d502ac35"),
    ]:
        inputs, key = {"key": KEY, "nonce": nonce}, bytes.fromhex(KEY)
        assert leaklab.exec(multiply, inputs=inputs).buffers["product"].hex() == product
        session = leaklab.exec(derive, inputs=inputs).buffers["session"]
        assert session == strxor(aes(bytes.fromhex(product), key), key)
    for seed in range(8):
        found = leaklab.exec(multiply, seed=seed).buffers
        assert found["product"] == known_answer(multiply, found)["product"]


@pytest.mark.parametrize("target", ["rekey/plain:derive", "rekey/masked-3-shuffled:derive"])
def test_a_key_without_an_inverse_is_refused(target):
    refused = leaklab.exec(target, inputs={"key": "5a" * 16})
    assert refused.returned == 1 and not any(refused.buffers["session"])


@pytest.mark.parametrize("build", MASKED)
def test_masking_hides_the_key_at_first_order_until_the_masks_are_off(build):
    found = leaklab.tvla(f"{build}:multiply", traces=100_000, separate=True, threads=1)
    assert found.verdict == "clean" and found.controls["masks_off"] == "leak"


def test_only_a_second_share_more_hides_the_second_order():
    options = {"traces": 2000, "order": 2, "bivariate": True, "distance": 2000, "controls": False}
    assert leaklab.tvla("rekey/masked:multiply", **options).leaks
    assert leaklab.tvla("rekey/masked-2:multiply", **options).verdict == "clean"


def test_the_quick_workflow(tmp_path):
    leaklab.run("rekeying", quick=True, config={"shards": 2}, out=tmp_path, cores=1)
    assert list(tmp_path.glob("logs/shards/*/transition/1-of-2.log"))

    def table(name):
        return pd.read_csv(tmp_path / "tables" / f"{name}.csv", index_col=0)

    streams, storage = table("streams"), table("storage")
    assert streams["key rank bits"]["aes128-ctr"] == 0 < streams["key rank bits"]["2prg"]
    assert storage["plaintext recovered"].tolist() == [True, False]
    assert storage["reached the key stream"].tolist() == [storage.altered.iloc[0], 0]
    assert table("hardware").model["Polynomial re-keying, cycles"] == 56
