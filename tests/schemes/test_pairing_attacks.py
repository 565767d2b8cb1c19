"""The attacks on the pairing targets succeed where they should, and their controls do not."""

import pytest

import leaklab
from leaklab._studies.pairing.report import security_bits
from leaklab.schemes._bn import CURVES

CURVE = CURVES[254]
KEY = CURVE.g1_bytes(CURVE.times(CURVE.g1, 0x5EC2E7))


@pytest.mark.parametrize(
    ("name", "is_read"),
    [
        ("euclid:invert", True),
        ("euclid-blinded:invert", False),
        ("jacobi:legendre", True),
        ("plain:legendre", False),
        ("leaky:fouque-tibouchi", True),
        ("leaky:try-and-increment", True),
        ("leaky-blinded:random-sampler", False),
        ("leaky-blinded:random-scalar", True),
        ("plain:random-scalar", True),
    ],
)
def test_one_trace(name, is_read):
    metrics = leaklab.attack("single-trace", f"bn254/{name}", noise=1, keys=2).metrics
    assert metrics["secret_success"] == is_read
    assert metrics["bit_accuracy"] == pytest.approx(1 if is_read else 0.5, abs=0.1)
    assert metrics["control_bit_accuracy"] == pytest.approx(0.5, abs=0.1)


def test_the_guess_is_the_secret_that_was_set():
    a = CURVE.pack([3**150])
    found = leaklab.attack("single-trace", "bn254/euclid:invert", noise=1, inputs={"a": a})
    assert found.to_json()["best_guess"] == a.hex()


def test_cpa_recovers_an_unshared_key_but_not_a_refreshed_one():
    options = {"noise": 1, "traces": 128}
    found = leaklab.attack("cpa", "bnmac/basic:tag", inputs={"key": KEY}, **options)
    assert found.key == KEY and found.metrics["control_bits_read"] < 16
    found = leaklab.attack("cpa", "bnmac/resilient:tag", **options)
    assert found.key is None and found.metrics["bits_read"] < 16


def test_one_clear_trace_gives_both_shares():
    first = CURVE.times(CURVE.g1, 77)
    shares = CURVE.g1_bytes(first) + CURVE.g1_bytes(CURVE.times(CURVE.g1, 0x5EC2E7 - 77))
    options = {"inputs": {"shares": shares}}
    assert leaklab.attack("horizontal", "begkem/plus:decaps", noise=1, **options).key == KEY
    assert leaklab.attack("horizontal", "begkem/plus:decaps", noise=100, **options).key is None


def test_verification_leaks_the_tag():
    metrics = leaklab.attack("tag", "bnmac/basic:verify", traces=512).metrics
    assert metrics["forgery_success"] == metrics["bit_accuracy"] == 1
    assert metrics["control_bit_accuracy"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("name", "target", "options", "said"),
    [
        ("single-trace", "bn254/plain:pairing", {}, "needs a sampler"),
        ("single-trace", "bn254/plain:invert", {"window": "fp_add"}, "its own window"),
        ("tag", "bnmac/basic:tag", {}, "needs `verify`"),
        ("cpa", "bnmac/basic:tag", {"traces": 10**6}, "up to 16,384"),
        ("horizontal", "begkem/plus:decaps", {"inputs": {"c": bytes(128)}}, "refused"),
    ],
)
def test_what_cannot_be_attacked_is_named(name, target, options, said):
    with pytest.raises(leaklab.LeaklabError, match=said):
        leaklab.attack(name, target, **options)


def test_the_bounds():
    assert security_bits("begkem/plus", 10) == pytest.approx(254 - 64 - 3.17 - 20, abs=0.01)
    assert security_bits("bnmac/resilient", 10) == pytest.approx(254 - 64 - 40)
    assert security_bits("bnmac/resilient", 253) == 0
