"""The AES-128 targets against PyCryptodome, and what each countermeasure hides."""

import pytest
from conftest import need
from Crypto.Cipher import AES

import leaklab

VARIANTS = ["plain", "shuffled", "masked", "masked-1", "masked-2"]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("core", "compiler"), [("cortex-m4", "clang"), ("cortex-m0", "clang"), ("cortex-m3", "gcc")]
)
def test_random_blocks_agree_with_pycryptodome(variant, core, compiler):
    if compiler == "gcc":
        need("arm-none-eabi-gcc")
    target = leaklab.build(f"aes128/{variant}:first-round", core=core, compiler=compiler)
    traces = leaklab.trace(target, traces=64)
    rows = traces.inputs["key"], traces.inputs["plaintext"], traces.outputs["ciphertext"]
    for key, plaintext, ciphertext in zip(*rows, strict=True):
        assert AES.new(bytes(key), AES.MODE_ECB).encrypt(bytes(plaintext)) == bytes(ciphertext)
    assert leaklab.check(
        f"aes128/{variant}:encrypt", timing_only=True, core=core, compiler=compiler
    ).passed


def test_shuffling_lowers_the_leak_and_masking_moves_it_to_second_order():
    options = {"traces": 4000, "noise": 1, "window": "aes_sub_bytes#1"}
    plain, shuffled = (leaklab.tvla(f"aes128/{v}:encrypt", **options) for v in VARIANTS[:2])
    assert shuffled.leaks and shuffled.max_t < plain.max_t
    (masked,) = leaklab.check("aes128/masked:encrypt").assessments
    assert (masked.verdict, masked.controls["masks_off"]) == ("clean", "leak")
    assert leaklab.tvla("aes128/masked:encrypt", order=2, bivariate=True, **options).leaks


def test_three_shares_hide_what_two_show_at_second_order():
    options = {"order": 2, "bivariate": True, "traces": 2048, "fixed_values": 1, "controls": False}
    two, three = (leaklab.tvla(f"aes128/masked-{n}:first-round", **options) for n in (1, 2))
    assert (two.verdict, three.verdict) == ("leak", "clean")
