"""Attacks on schemes that leaklab does not bundle, on devices that owe nothing to the emulator."""

import math

import numpy as np
import pytest
from Crypto.Cipher import AES

import leaklab
from leaklab._attacks import ranking
from leaklab.schemes import _aes, aes_attacks

KEY = bytes.fromhex("603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4")
#: Dobraunig and others, "Ascon v1.2", table 5.
ASCON = np.frombuffer(
    bytes.fromhex("040b1f141a1509021b0508121d03061c1e13070e000d1118100c0119160a0f17"), np.uint8
)


def buffers(count, key, seed=0, public="plaintext", size=16):
    random = np.random.default_rng(seed)
    keys = random.integers(0, 256, (count, len(key)), np.uint8)
    keys = keys if seed else np.tile(np.frombuffer(key, np.uint8), (count, 1))
    return {public: random.integers(0, 256, (count, size), np.uint8), "key": keys}


def leaking(values, given, noise=0.5, hidden=()):
    noise = np.random.default_rng(len(values)).normal(0, noise, values.shape)
    shown = {name: rows for name, rows in given.items() if name not in hidden}
    return {"traces": (np.bitwise_count(values) + noise).astype(np.float32), **shown}


def encrypted(count, key, seed=0):
    given = buffers(count, key, seed)
    pairs = zip(given["key"], given["plaintext"], strict=True)
    blocks = [AES.new(k.tobytes(), AES.MODE_ECB).encrypt(p.tobytes()) for k, p in pairs]
    return given | {"ciphertext": np.frombuffer(b"".join(blocks), np.uint8).reshape(-1, 16)}


def last_state(given):
    """The input of round 10, by going forwards."""
    keys = _aes.round_keys(given["key"])
    state = given["plaintext"] ^ keys[0]
    for key in keys[1:10]:
        state = _aes.mix_columns(_aes.SBOX[state[:, _aes.SHIFT_ROWS]]) ^ key
    return state


@pytest.mark.parametrize("size", [16, 24, 32])
def test_aes_on_arrays_is_pycryptodomes(size):
    given = encrypted(20, KEY[:size], seed=1)
    assert (_aes.encrypt(given["key"], given["plaintext"]) == given["ciphertext"]).all()


@pytest.mark.parametrize(("parts", "lift"), [(16, 0), (16, 25), (32, 10), (32, 25), (32, 36)])
def test_key_rank_is_within_a_bit_of_an_exact_count(parts, lift):
    random = np.random.default_rng(parts + lift)
    scores, key = random.normal(0, 10, (parts, 256)).round().astype(int), [7] * parts
    scores[:, 7] += lift
    counts, right = np.ones(1, object), int((scores.max(axis=1) - scores[:, 7]).sum())
    for row in scores:
        counts = np.convolve(counts, np.bincount(row.max() - row).astype(object))[: right + 1]
    exact = math.log2(sum(counts[:right]) + (counts[right] + 1) // 2)
    assert ranking.key_rank_bits(scores / 7, key) == pytest.approx(exact, abs=1)


@pytest.mark.parametrize("is_hardware", [False, True])
@pytest.mark.parametrize("name", ["cpa", "template"])
def test_a_leak_in_the_last_round_alone_gives_the_master_key(name, is_hardware):
    def device(given):
        return leaking(last_state(given) ^ given["ciphertext"] * is_hardware, given)

    own = {"profile": device(encrypted(2000, KEY[:16], seed=1))} if name == "template" else {}
    found = leaklab.attack(name, device(encrypted(200, KEY[:16])), **own)
    assert found.key == KEY[:16] and found.metrics["key_rank_bits"] == 0
    assert "worked back from round key 10" in found.summary


def test_a_users_labels_for_the_last_round_give_the_master_key():
    given = encrypted(200, KEY[:16])
    found = leaklab.attack(
        "cpa", leaking(last_state(given), given), labels=lambda b: aes_attacks.last_round(b)
    )
    assert found.key == KEY[:16] and found.metrics["key_rank_bits"] == 0


@pytest.mark.parametrize("hidden", [(), ("key",)])
@pytest.mark.parametrize("size", [24, 32])
def test_a_longer_aes_key_is_found_in_two_rounds(size, hidden):
    given = encrypted(150, KEY[:size])
    keys = _aes.round_keys(given["key"])
    first = _aes.SBOX[given["plaintext"] ^ keys[0]]
    second = _aes.SBOX[_aes.mix_columns(first[:, _aes.SHIFT_ROWS]) ^ keys[1]]
    traces = leaking(np.hstack([first, second]), given, hidden=hidden)
    assert leaklab.attack("cpa", traces).key == KEY[:size]


def test_a_byte_that_does_not_leak_is_named_beside_the_best_guess():
    given = encrypted(200, KEY[:16])
    found = leaklab.attack("cpa", leaking(np.delete(aes_attacks.first_round(given), 5, 1), given))
    assert found.key is None and found.to_json()["doubtful"] == ["byte 5"]
    assert found.best_guess[:10] == KEY[:5].hex() and found.best_guess[12:] == KEY[6:16].hex()
    assert found.best_guess in found.summary and "in doubt: byte 5" in found.summary


def test_guesses_that_the_labels_cannot_tell_apart_are_named():
    def labels(given):
        return given["plaintext"] ^ given["key"]

    given = buffers(300, KEY[:16])
    found = leaklab.attack("cpa", leaking(labels(given), given), labels=labels)
    assert found.key is None and "byte 0 is 60 or 9f" in found.summary
    assert len(found.to_json()["ties"]) == 16


@pytest.mark.parametrize(("noise", "ranks"), [(0.5, (0, 0)), (100, (100, 128))])
def test_a_key_for_each_trace_is_ranked_and_none_is_claimed(noise, ranks):
    given = buffers(200, KEY[:16], seed=1)
    found = leaklab.attack("cpa", leaking(aes_attacks.first_round(given), given, noise))
    assert found.key is None and ranks[0] <= found.metrics["key_rank_bits"] <= ranks[1]


def ascon_columns(given):
    """A bit-sliced S-box takes a bit of each half of the key, and of each half of the nonce."""
    key, nonce = (np.unpackbits(given[n], axis=1).reshape(-1, 2, 16) for n in ("key", "nonce"))
    return ASCON[key[:, 0] << 3 | key[:, 1] << 2 | nonce[:, 0] << 1 | nonce[:, 1]]


def added(given):
    total = given["nonce"].view("<u4") + np.ascontiguousarray(given["key"]).view("<u4")
    return total.view(np.uint8)


@pytest.mark.parametrize(("labels", "size"), [(ascon_columns, 4), (added, 8)])
def test_bit_sliced_and_added_keys_are_found(labels, size):
    attacked, own = (
        buffers(n, KEY[:size], seed, "nonce", size) for n, seed in [(400, 0), (3000, 1)]
    )
    options = {"labels": labels, "profile": leaking(labels(own), own)}
    found = leaklab.attack("template", leaking(labels(attacked), attacked), **options)
    assert found.key == KEY[:size] and found.metrics["control_key_rank_bits"] > 5 * size


def test_sixteen_bits_are_guessed_at_once():
    def labels(given):
        mixed = _aes.SBOX[given["nonce"] ^ given["key"]]
        return _aes.SBOX[mixed[:, 0] ^ mixed[:, 1]]

    given = buffers(80, KEY[:2], public="nonce", size=2)
    assert (
        leaklab.attack("cpa", leaking(labels(given)[:, None], given), labels=labels).key == KEY[:2]
    )


def masked(count, shares, seed=0):
    given = buffers(count, KEY[:16], seed)
    values = np.random.default_rng(count).integers(0, 256, (count, 4 * shares), np.uint8)
    values[:, 0] = np.bitwise_xor.reduce([aes_attacks.ascad(given), *values.T[4::4]])
    return leaking(values, given, noise=0.1)


@pytest.mark.parametrize(("shares", "count"), [(3, 4_000), (4, 30_000)])
def test_the_order_must_reach_the_number_of_shares(shares, count):
    attacked, own = masked(count, shares), masked(count + 1, shares, seed=1)
    options = {"labels": aes_attacks.ascad, "profile": own, "points": 1}
    ranks = [
        leaklab.attack(name, attacked, order=order, **options).metrics["guessing_entropy"]
        for name, order in [("template", shares), ("cpa", shares), ("template", shares - 1)]
    ]
    assert ranks[0] == ranks[1] == 1 < ranks[2]


MASKED_XOR = """void f(const volatile uint8_t *pin, const uint8_t *salt, volatile uint8_t *out) {
    out[0] = pin[0] ^ salt[0];
    out[1] = pin[1];
    out[2] = pin[2];
}"""
GRAPH = """NC 256
VAR SINGLE pin
PUB MULTI salt
VAR MULTI a
VAR MULTI b
VAR MULTI c
PROPERTY pin = a ^ b ^ c ^ salt
"""
VALUES = """def values(buffers):
    a, b, c = buffers["shares/out"].T
    return {"pin": buffers["pin"], "salt": buffers["salt"], "a": a, "b": b, "c": c}
"""


@pytest.fixture
def three_shares(firmware):
    return firmware(
        MASKED_XOR,
        'pin = { size = 1, role = "secret", shares = 3 }\nsalt = { size = 1, role = "public" }\n'
        'out = { size = 1, role = "output", shares = 3 }',
        '["pin", "salt", "out"]',
    )


def test_a_file_is_attacked_at_the_order_of_its_sharing(three_shares, tmp_path):
    options = {"model": "value", "noise": 0.1}
    leaklab.trace(three_shares, traces=30_000, out=tmp_path / "own.h5", **options)
    attacked = leaklab.trace(three_shares, traces=30_000, seed=1, inputs={"pin": "c5"}, **options)

    def labels(given):
        return given["pin"] ^ given["salt"]

    found = leaklab.attack("template", attacked, labels=labels, profile=tmp_path / "own.h5")
    assert found.to_json()["order"] == 3 and found.best_guess == "c5"


def test_belief_propagation_joins_three_shares_and_replays(three_shares, tmp_path):
    (tmp_path / "graph.txt").write_text(GRAPH)
    (tmp_path / "values.py").write_text(VALUES)
    options = {"graph": tmp_path / "graph.txt", "labels": f"{tmp_path}/values.py:values"}
    options |= {"model": "value", "noise": 0.1, "profiling": 4000, "traces": 2000, "keys": 3}
    found = leaklab.attack("sasca", three_shares, out=tmp_path / "kept", **options)
    assert found.metrics["key_success"] == 1 and found.metrics["control_key_rank_bits"] > 3
    (tmp_path / "graph.txt").write_text(GRAPH.replace(" ^ c", ""))
    assert leaklab.replay(tmp_path / "kept", trust=True).passed
    assert leaklab.attack("sasca", three_shares, **options).metrics["key_success"] == 0


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (GRAPH + "PUB MULTI other\n", "declares other"),
        (GRAPH.replace("^ salt", "^ pepper"), "not a factor graph"),
        (GRAPH.replace("256", "16"), "from 0 to 15"),
        (GRAPH.replace("SINGLE", "MULTI"), "needs a VAR SINGLE"),
    ],
)
def test_a_wrong_graph_names_its_cause(three_shares, tmp_path, graph, cause):
    (tmp_path / "graph.txt").write_text(graph)
    (tmp_path / "values.py").write_text(VALUES)
    with pytest.raises(leaklab.LeaklabError, match=cause):
        leaklab.attack(
            "sasca",
            three_shares,
            graph=tmp_path / "graph.txt",
            labels=f"{tmp_path}/values.py:values",
        )
