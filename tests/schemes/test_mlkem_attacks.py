"""The attacks on ML-KEM end in a key that kyber-py accepts, and their controls stay at chance."""

import numpy as np
import pytest
from kyber_py.ml_kem import ML_KEM_768

import leaklab
from leaklab import _native
from leaklab.schemes.mlkem_attacks import algebra
from leaklab.schemes.mlkem_attacks.transforms import Transform

Q = 3329
EK, DK = ML_KEM_768._keygen_internal(bytes(range(32)), bytes(32))


def decapsulates(secret):
    key, c = ML_KEM_768._encaps_internal(EK, bytes(range(32, 64)))
    return ML_KEM_768.decaps(secret + DK[len(secret) : -32] + b"\xff" * 32, c) == key


def is_at_chance(metrics):
    return metrics["control_coefficient_accuracy"] < metrics["chance_coefficient_accuracy"] + 0.06


@pytest.mark.parametrize(
    ("variant", "most"),
    [("plain", 20), ("shuffled", 4096), ("masked-bitwise", 40), ("masked-shuffled", 4096)],
)
def test_chosen_ciphertexts_give_the_whole_secret(variant, most):
    found = leaklab.attack(
        "key", f"mlkem768/{variant}:decrypt", noise=0.5, traces=most, inputs={"dk": DK}, threads=1
    )
    assert decapsulates(found.key) and is_at_chance(found.metrics)


def test_a_decoder_that_hides_its_bits_gives_the_key_by_its_coefficients():
    options = {"noise": 0.5, "profiling": 1024, "inputs": {"dk": DK}, "threads": 1}
    found = leaklab.attack("key", "mlkem768/masked:decrypt", **options)
    assert found.details["method"] == "coefficients" and found.details["order"] == 2
    assert decapsulates(found.key) and is_at_chance(found.metrics)
    options |= {"traces": int(found.metrics["traces_needed"]), "method": "bits"}
    assert leaklab.attack("key", "mlkem768/masked:decrypt", **options).key is None


@pytest.mark.parametrize("name", ["template", "neural"])
@pytest.mark.parametrize(
    ("variant", "point"), [("plain", "encoder"), ("masked-bitwise", "decoder")]
)
def test_one_trace_gives_the_message(name, variant, point):
    target = f"mlkem768/{variant}:{'decaps' if point == 'encoder' else 'decrypt'}"
    found = leaklab.attack(
        name, target, point=point, noise=0.5, profiling=512, traces=16, threads=1
    )
    assert found.metrics["bit_accuracy"] > 0.95
    assert found.metrics["control_bit_accuracy"] == pytest.approx(0.5, abs=0.05)


def test_weights_and_bit_flips_beat_shuffling_where_one_trace_does_not():
    options = {"method": "weight", "noise": 0.5, "profiling": 512, "threads": 1}
    target = "mlkem768/shuffled:decrypt"
    assert leaklab.attack("template", target, traces=16, **options).metrics["bit_accuracy"] < 0.6
    many = leaklab.attack("template", target, repeats=2048, traces=2048, **options)
    assert many.metrics["message_success"] == 1


@pytest.mark.parametrize("sparse", range(4))
def test_butterfly_messages_against_enumeration(sparse):
    q, random = 23, np.random.default_rng(sparse)
    incoming = random.random((4, q), np.float32)
    incoming[sparse] *= random.random(q) < 0.3
    incoming /= incoming.max(axis=1, keepdims=True)
    factors, expected = random.integers(1, q, (1, 4)), np.zeros((4, q))
    for a, t in np.ndindex(q, q):
        scaled = zip((a, t, a + t, a - t), factors[0].tolist(), strict=True)
        values = [value * pow(factor, -1, q) % q for value, factor in scaled]
        heard = incoming[range(4), values]
        for edge in range(4):
            expected[edge, values[edge]] += np.delete(heard, edge).prod() * (heard[sparse] > 0)
    assert _native.butterfly_messages(incoming, factors) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("is_inverse", [False, True])
def test_the_network_of_butterflies_is_the_firmwares(tmp_path, is_inverse):
    transform, p = Transform(is_inverse), np.random.default_rng(0).integers(-1664, 1665, (1, 256))
    (tmp_path / "ntt.toml").write_text(
        f"elf = '{leaklab.build('mlkem768/plain:decaps').elf}'\ncall = '{transform.function}'\n"
        "args = ['p']\nbuffers.p = { size = 512, role = 'secret' }\n"
    )
    after = leaklab.exec(tmp_path / "ntt.toml", inputs={"p": p.astype("<i2").tobytes()}).buffers[
        "p"
    ]
    start = algebra.centred(p * pow(128, -1, Q)) if is_inverse else p
    (levels,), _ = transform.run(start.astype(np.int32))
    assert levels[-1].tolist() == np.frombuffer(after, "<i2").tolist()
    for number in range(7):
        places, factors = transform.edges(number)
        a, t, plus, minus = (levels[number + np.array([0, 0, 1, 1]), places] * factors).T
        assert not ((a + t - plus) % Q).any() and not ((a - t - minus) % Q).any()


def test_one_trace_of_key_generation_gives_the_secret():
    inputs = {"d": bytes(range(32))}
    found = leaklab.attack(
        "ntt", "mlkem768/plain:keygen", model="value", noise=0.5, profiling=128, inputs=inputs
    )
    assert decapsulates(found.key) and is_at_chance(found.metrics)


@pytest.mark.parametrize("shuffle", ["full", "in-group"])
def test_a_shuffled_encapsulation_falls_to_a_device_that_shows_its_order(shuffle):
    def model(events):
        weights = events.per_step(events.writes, np.bitwise_count(events.writes.new))
        indices = events.accesses[events.accesses.width == 1]
        return weights + events.per_step(indices, indices.value)

    target, m = f"mlkem768/shuffled-ntt-coarse-{shuffle}:encaps", bytes(range(32))
    inputs = {"ek": EK, "m": m}
    found = leaklab.attack("ntt", target, model=model, noise=0.05, profiling=128, inputs=inputs)
    assert found.key == ML_KEM_768._encaps_internal(EK, m)[0], found.metrics


@pytest.mark.parametrize("variant", ["plain", "masked"])
def test_twelve_sparse_ciphertexts_give_the_secret(variant):
    options = {"model": "value", "noise": 0.5, "profiling": 128, "traces": 12, "threads": 1}
    found = leaklab.attack("ntt", f"mlkem768/{variant}:decrypt", inputs={"dk": DK}, **options)
    assert decapsulates(found.key) and is_at_chance(found.metrics)
