"""ElGamal against Python's integers, its times, and the attack on them."""

import random

import gmpy2
import numpy as np
import pytest

import leaklab
from leaklab.schemes import elgamal
from leaklab.schemes.elgamal_attacks import _Arithmetic

VARIANTS = ["leaky", "blinded", "bucketed", "constant-time", "windowed"]
OVERRAN, REFUSED = 1, 2
#: Inversion modulo this has few multiplications, and so adds little noise to the times.
SPARSE = int(gmpy2.next_prime(2**511)).to_bytes(64, "little")


def encoded(number, size):
    return number.to_bytes(size, "little")


def bounds(*cycles):
    return np.array(cycles, "<u4").tobytes()


@pytest.mark.parametrize(
    ("variant", "bits"),
    [(variant, bits) for variant in VARIANTS for bits in (512, 521, 1053)]
    + [("leaky", 2077), ("leaky", 4096)],
)
def test_decryption(variant, bits):
    p, q, g, exponent_bits = elgamal.group(bits, "wiener")
    draw, size = random.Random(bits).randrange, -(-bits // 8)
    x, r, m = draw(1 << exponent_bits), draw(q), draw(1, p)
    numbers = {"p": p, "c1": pow(g, r, p), "c2": m * pow(g, x * r, p) % p}
    inputs = {name: encoded(number, size) for name, number in numbers.items()}
    inputs |= {"x": encoded(x, -(-exponent_bits // 8))} | (
        {"bounds": b""} if variant == "bucketed" else {}
    )
    done = leaklab.exec(f"elgamal/{variant}:decrypt", inputs=inputs)
    assert (done.returned, done.buffers["m"]) == (0, encoded(m, size))


@pytest.mark.parametrize("primes", ["safe", "wiener"])
def test_groups_are_reproducible_even_from_a_damaged_cache(primes, tmp_path, monkeypatch):
    monkeypatch.setenv("LEAKLAB_CACHE_DIR", str(tmp_path / "cache"))
    p, q, g, _ = found = elgamal.group(512, primes)
    assert gmpy2.is_prime(p) and gmpy2.is_prime(q) and g > 1 and pow(g, q, p) == 1
    assert (p.bit_length(), q.bit_length()) == (512, 511 if primes == "safe" else 119)
    (cached,) = tmp_path.rglob(f"{primes}-512.txt")
    for damage in ("", "1"):
        cached.write_text(damage)
        assert elgamal.group(512, primes) == found
    bundled = leaklab.exec("elgamal/leaky:decrypt").buffers["p"]
    assert (bundled == encoded(p, 64)) == (primes == "safe")


@pytest.mark.parametrize(
    "inputs",
    [
        {"c1": bytes(64)},
        {"c2": b"\xff" * 64},
        {"p": encoded(2**511, 64)},
        {"p": encoded(2**511 - 1, 64)},
        {"x": b""},
        {"bounds": bounds(9, 8)},
    ],
)
def test_bad_inputs_are_refused(inputs):
    done = leaklab.exec("elgamal/bucketed:decrypt", inputs=inputs)
    assert (done.returned, done.buffers["m"]) == (REFUSED, bytes(64))


def times(variant, **inputs):
    target = f"elgamal/{variant}:decrypt"
    return leaklab.timing(target, traces=128, test=False, inputs=inputs).cycles


def test_each_build_shows_as_many_times_as_it_should():
    assert len(set(times("constant-time"))) == len(set(times("windowed"))) == 1
    free = times("blinded")
    assert len(set(free)) > 100
    for count in (1, 2, 5):
        edges = np.quantile(free, np.arange(1, count + 1) / count).astype(int)
        edges[-1] += 100_000
        shown = np.unique(times("bucketed", bounds=bounds(*edges)))
        assert len(shown) == count and len(set(shown - edges)) == 1


def test_a_run_past_the_last_bucket_says_so():
    late, plain = (
        leaklab.exec("elgamal/bucketed:decrypt", inputs={"bounds": edges})
        for edges in (bounds(1000), b"")
    )
    assert (late.returned, plain.returned) == (OVERRAN, 0)
    assert late.buffers["m"] == plain.buffers["m"]


def test_the_timing_test(firmware, invoke):
    verdicts = {
        "ldr r2, [r0]; bx lr": "clean",
        "ldrb r2, [r0]; adds r2, #1\n1: subs r2, #1; bne 1b; bx lr": "leak",
        # The times part in one call of 2^32.
        "ldr r2, [r0]; subs r2, #77; cbnz r2, 1f; nop; nop; nop; nop\n1: bx lr": "inconclusive",
        "ldr r2, [r0]; cbnz r2, 1f; nop; nop; nop; nop\n1: bx lr": "leak",
    }
    for code, verdict in verdicts.items():
        assert f"{verdict}: " in invoke("timing", firmware(code), "--traces", 400).stdout
    assert leaklab.timing(firmware("bx lr"), traces=8).verdict == "inconclusive"


def test_the_attacker_knows_when_montgomery_subtracts():
    p, draw = elgamal.group(512).p, random.Random(0).randrange
    a, b = ([draw(p) for _ in range(200)] for _ in range(2))
    wide = [
        (x * y + -x * y * pow(p, -1, 2**512) % 2**512 * p) >> 512 for x, y in zip(a, b, strict=True)
    ]
    reduced, extra = _Arithmetic(p, 64).product(np.array(a, object), np.array(b, object))
    assert reduced.tolist() == [number % p for number in wide]
    assert extra.tolist() == [number >= p for number in wide] and extra.any()


@pytest.mark.parametrize(
    ("variant", "traces"), [("leaky", 4096), ("blinded", 4096), ("constant-time", 256)]
)
def test_the_attack_breaks_the_leaky_build_alone(variant, traces):
    inputs = {"p": SPARSE, "x": bytes.fromhex("5ac3910e")}
    found = leaklab.attack("timing", f"elgamal/{variant}:decrypt", traces=traces, inputs=inputs)
    assert found.key == (inputs["x"] if variant == "leaky" else None)
