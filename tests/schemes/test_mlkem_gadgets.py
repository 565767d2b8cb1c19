"""The masked gadgets on their own: right against kyber-py, and clean with controls that leak."""

import hashlib

import numpy as np
import pytest
from kyber_py.ml_kem import ML_KEM_768

import leaklab

Q = 3329
RING = ML_KEM_768.R
VARIANTS = ["masked", "masked-shuffled"]
each_variant = pytest.mark.parametrize("variant", VARIANTS)


def numbers(data):
    return np.frombuffer(data, "<u2").tolist()


def encoded(coefficients):
    return np.array(coefficients, "<u2").tobytes()


def run(variant, gadget, **options):
    return leaklab.exec(f"mlkem-gadgets/{variant}:{gadget}", **options)


@each_variant
def test_linear_steps(variant):
    p, factor = np.random.default_rng(1).integers(0, Q, (2, 256)).tolist()
    inputs = {"p": encoded(p), "factor": encoded(factor)}
    expected = RING(p) + RING(list(p)) * RING(factor, is_ntt=True).from_ntt()
    assert numbers(run(variant, "linear", inputs=inputs).buffers["out"]) == expected.coeffs


@each_variant
def test_decoder_on_every_residue(variant):
    for seed, p in enumerate(np.resize(np.arange(Q), (14, 256))):
        m = run(variant, "decode", inputs={"p": encoded(p)}, seed=seed).buffers["m"]
        assert m == RING(p.tolist()).compress(1).encode(1)


@each_variant
def test_encoder(variant):
    buffers = run(variant, "encode").buffers
    assert numbers(buffers["out"]) == RING.decode(buffers["m"], 1).decompress(1).coeffs


def test_noise():
    buffers = run("masked", "noise").buffers
    flips = hashlib.shake_256(buffers["seed"] + b"\0").digest(128)
    assert numbers(buffers["out"]) == RING.cbd(flips, 2).coeffs


@each_variant
def test_comparison_accepts_a_match_and_no_neighbour(variant):
    for seed in range(4):
        nearly = run(variant, "compare", seed=seed)
        p, received = nearly.buffers["p"], nearly.buffers["received"]
        match = RING(numbers(p)).compress(10).encode(10)
        assert (int.from_bytes(match) ^ int.from_bytes(received)).bit_count() == 1
        assert nearly.returned == 0
        assert run(variant, "compare", inputs={"p": p, "received": match}).returned == 1


@each_variant
@pytest.mark.parametrize("gadget", ["linear", "decode", "encode", "noise", "compare"])
def test_no_component_leaks_until_the_masks_are_off(variant, gadget):
    target = f"mlkem-gadgets/{variant}:{gadget}"
    options = {"traces": 512, "separate": True, "fixed_values": 1, "controls": False, "threads": 1}
    assert leaklab.tvla(target, **options).verdict == "clean"
    assert leaklab.tvla(target, masks=False, **options).leaks


def test_the_decoder_leaks_at_second_order():
    found = leaklab.tvla(
        "mlkem-gadgets/masked:decode",
        window="numbers_add",
        traces=2048,
        order=2,
        bivariate=True,
        distance=100,
        # Two shares of a word of average weight do not covary.
        inputs={"p": bytes(512)},
        controls=False,
        threads=1,
    )
    assert found.leaks
    assert {finding.order for finding in found.findings} == {2}
