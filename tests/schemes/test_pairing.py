"""The pairing firmware against published vectors, mclbn256 and the plain Python model."""

import json
import random

import mclbn256
import numpy as np
import pytest
from conftest import need

import leaklab
from leaklab._inputs.population import FIXED_CLASS
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.oracle import known_answer
from leaklab._simulation.setup import Setup
from leaklab._target.catalogue import find_manifest
from leaklab.schemes._bn import CURVES
from leaklab.schemes.bn_answers import _Call

CURVE = CURVES[254]
REFUSED = 2
NAMES = [each.name for each in leaklab.targets()]
ON_254 = [name for name in NAMES if name.startswith(("bn254", "begkem", "bnmac/"))]


@pytest.fixture
def vectors(shared):
    return json.loads((shared / "vectors" / "bn254.json").read_text())


def packed(*numbers):
    return CURVE.pack(int(number, 16) for number in numbers)


def g2_of(point):
    return packed(*point["x"], *point["y"])


def pair(p, q, variant="plain", **options):
    return leaklab.exec(f"bn254/{variant}:pairing", inputs={"p": p, "q": q}, **options)


def check_against_the_model(name, **options):
    target = leaklab.build(name, **options)
    values = population_of(Setup.of(target, {})).values(np.zeros(1, np.uint32), FIXED_CLASS)
    known = known_answer(target, {name: rows[0].tobytes() for name, rows in values.items()})
    done = leaklab.exec(target)
    assert known and known == {
        key: (done.buffers | {"return": done.returned})[key] for key in known
    }


def test_published_pairings(vectors):
    for case in vectors["pairing"]:
        done = pair(packed(case["P"]["x"], case["P"]["y"]), g2_of(case["Q"]))
        assert (done.returned, done.buffers["gt"]) == (0, packed(*case["e_reduced"]))
        assert done.cycles < 40_000_000


@pytest.mark.parametrize("variant", ["plain", "leaky-blinded"])
def test_published_encodings(vectors, variant):
    target = leaklab.build(f"bn254/{variant}:encode")
    for case in vectors["fouque_tibouchi"]:
        point = leaklab.exec(target, inputs={"t": packed(case["t"])}).buffers["point"]
        assert point == packed(case["x"], case["y"])
    for t in vectors["fouque_tibouchi_rejected_t"]:
        assert leaklab.exec(target, inputs={"t": packed(t)}).returned == REFUSED


def test_random_pairings_agree_with_mcl():
    mclbn256.mclbn256.disable_memoization()
    u, draw = CURVE.u, random.Random(1).randrange
    for a, b in ((draw(CURVE.n), draw(CURVE.n)) for _ in range(2)):
        p, q = CURVE.times(CURVE.g1, a), CURVE.times(CURVE.g2, b)
        ours = CURVE.gt_of(pair(CURVE.g1_bytes(p), CURVE.g2_bytes(q)).buffers["gt"])
        theirs = (mclbn256.G1.base_point() * mclbn256.Fr(a)).pairing(
            mclbn256.G2.base_point() * mclbn256.Fr(b)
        )
        # mcl's final exponentiation gives this power of the reduced pairing.
        power = 2 * u * (6 * u**2 + 3 * u + 1) % CURVE.n
        assert CURVE.gt_bytes(CURVE.gt_power(ours, power)) == bytes(theirs.serialize())


def test_random_encodings_agree_with_mcl():
    library = mclbn256.mclbn256
    for seed in range(6):
        found = leaklab.exec("bn254/plain:encode", seed=seed).buffers
        t, theirs = library.create_string_buffer(32), mclbn256.G1()
        library.lib.mclBnFp_setLittleEndian(t, found["t"], 32)
        library.lib.mclBnFp_mapToG1(theirs.d, t)
        x, y = CURVE.unpack(found["point"])
        assert CURVE.pack([x | y % 2 << 255]) == bytes(theirs.serialize())


@pytest.mark.parametrize("name", ON_254)
def test_every_operation_agrees_with_the_model(name):
    assert find_manifest(name)[1].oracle
    check_against_the_model(name)


@pytest.mark.parametrize(("core", "compiler"), [("m0", "clang"), ("m3", "gcc")])
def test_other_cores_agree_with_the_model(core, compiler):
    compiler == "clang" or need("arm-none-eabi-gcc")
    check_against_the_model("bn254/plain:pairing", core=core, compiler=compiler)


@pytest.mark.parametrize("operation", ["pairing", "fouque-tibouchi"])
def test_the_larger_curve_agrees_with_the_model(operation):
    check_against_the_model(f"bn766/plain:{operation}")


def test_points_outside_the_groups_are_refused(vectors):
    p, q = CURVE.g1_bytes(CURVE.g1), CURVE.g2_bytes(CURVE.g2)
    outside = [g2_of(point) for point in vectors["on_twist_but_not_in_G2"]]
    for wrong in (bytes(128), q[:-1] + b"\1", *outside):
        done = pair(p, wrong)
        assert (done.returned, done.buffers["gt"]) == (REFUSED, bytes(384))
    for wrong in (bytes(64), CURVE.pack([5, 5]), CURVE.pack([2 * CURVE.p - 1, 1])):
        assert pair(wrong, q).returned == REFUSED
    shares = 2 * p
    done = leaklab.exec("begkem/plus:decaps", inputs={"c": outside[0], "shares": shares})
    assert (done.returned, done.buffers["shares"]) == (REFUSED, shares)


def refreshed(name, draw_step, shares, output, **inputs):
    """The distinct outputs and states of a hundred calls, each on the state of the one before.

    The model foretells the states, so the calls run side by side. Each must leave the next's.
    """
    setup, numbers = Setup.of(name, {"inputs": inputs}), np.arange(100, dtype=np.uint32)
    population, states = population_of(setup), [shares]
    values = population.values(numbers, FIXED_CLASS)
    for coins in values["coins"]:
        buffers = {"coins": coins.tobytes(), "shares": states[-1]}
        call = _Call(buffers, setup.target.manifest.defines)
        states.append(call.moved_shares(draw_step(call)))
    values["shares"] = np.array([list(state) for state in states[:-1]], np.uint8)
    with open_bench(setup, outputs=True) as bench:
        found = population.unpack(bench.emulator.execute(population.pack(numbers, values))[0])
    assert [row.tobytes() for row in found["shares"]] == states[1:]
    return {row.tobytes() for row in found[output]}, len(set(states))


def test_the_key_stays_right_after_100_refreshes():
    pair = leaklab.exec("begkem/plus:keygen").buffers
    sent = leaklab.exec("begkem/plus:encaps", inputs={"pk": pair["pk"]}, seed=1).buffers
    found = refreshed("begkem/plus:decaps", _Call.fouque_tibouchi, pair["shares"], "k", c=sent["c"])
    assert found == ({sent["k"]}, 101)


def test_the_tag_stays_right_after_100_refreshes():
    made = leaklab.exec("bnmac/resilient:keygen").buffers
    (tag,), states = refreshed(
        "bnmac/resilient:tag", _Call.random_sampler, made["shares"], "tag", message=b"hello"
    )
    assert states == 101
    for message, returned in ((b"hello", 0), (b"hellp", 1)):
        inputs = {"key": made["key"], "tag": tag, "message": message}
        assert leaklab.exec("bnmac/basic:verify", inputs=inputs).returned == returned


def test_decapsulation_on_m3_is_within_the_papers_cycles():
    assert leaklab.exec("begkem/plus:decaps", core="m3").cycles <= 140_000_000


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("bn254/plain:pairing", set()),
        ("bn254/plain:fouque-tibouchi", set()),
        ("bn254/blinded:random-scalar", set()),
        ("bn254/square-and-multiply:random-scalar", {"branch"}),
        ("bn254/conditional-subtraction:invert", {"branch", "address"}),
        ("bn254/euclid:invert", {"branch"}),
        ("bn254/jacobi:legendre", {"branch"}),
        ("bn254/long-multiply:invert", {"latency"}),
    ],
)
def test_only_the_leaky_forms_have_timing_findings(name, kinds):
    findings = leaklab.check(name, timing_only=True, traces=4).to_json()["findings"]
    assert {each["kind"] for each in findings if not each["declassified"]} == kinds
