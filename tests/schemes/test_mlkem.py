"""The ML-KEM firmware, run in the emulator, against published answers and kyber-py."""

from __future__ import annotations

import hashlib
import json
import random
from pathlib import Path
from typing import Any

import pytest
from kyber_py.kyber import Kyber768
from kyber_py.ml_kem import ML_KEM_512, ML_KEM_768, ML_KEM_1024

import leaklab
from leaklab.errors import LeaklabError

ORACLES = {
    "mlkem512": ML_KEM_512,
    "mlkem768": ML_KEM_768,
    "mlkem1024": ML_KEM_1024,
    "kyber768": Kyber768,
}
MANIFESTS = Path(__file__).parents[2] / "targets" / "mlkem"
BUILDS = [
    f"{scheme}/{path.stem}"
    for scheme in ORACLES
    for path in sorted((MANIFESTS / scheme).glob("[!_]*.toml"))
]
DECAPSULATING = [build for build in BUILDS if not build.endswith("masked-2")]
MAIN_BUILDS = ["mlkem768/plain", "mlkem768/shuffled", "mlkem768/masked"]

Case = dict[str, bytes]


def run(target: str, inputs: Case, **options: Any) -> Case:
    result = leaklab.exec(target, inputs=inputs, **options)
    assert result.returned == 0
    return dict(result.buffers)


def acvp_cases(
    shared: Path, file: str, scheme: str, function: str | None, names: str
) -> list[Case]:
    groups = json.loads((shared / "vectors" / f"mlkem-acvp-{file}.json").read_text())["testGroups"]
    return [
        {name: bytes.fromhex((group | test)[name]) for name in names.split()}
        for group in groups
        if group["parameterSet"] == f"ML-KEM-{scheme.removeprefix('mlkem')}"
        and group.get("function") == function
        for test in group["tests"]
    ]


def round3_cases(shared: Path) -> list[Case]:
    tests = json.loads((shared / "vectors" / "kyber768-round3.json").read_text())["tests"]
    names = {"d": "d", "z": "z", "m": "m", "ek": "pk", "dk": "sk", "c": "ct", "k": "ss"}
    names["rejection"] = "ss_if_top_bit_of_last_ct_byte_flipped"
    return [{ours: bytes.fromhex(test[theirs]) for ours, theirs in names.items()} for test in tests]


def known_answers(shared: Path, scheme: str, operation: str) -> list[Case]:
    if scheme == "kyber768":
        cases = round3_cases(shared)
        if operation != "decaps":
            return cases
        return [
            *cases[:2],
            *(c | {"c": flip(c["c"], 8 * len(c["c"]) - 1), "k": c["rejection"]} for c in cases[:2]),
        ]
    if operation == "keygen":
        return acvp_cases(shared, "keyGen", scheme, None, "d z ek dk")
    if operation == "encaps":
        return acvp_cases(shared, "encapDecap", scheme, "encapsulation", "ek m c k")
    return acvp_cases(shared, "encapDecap", scheme, "decapsulation", "dk c k")


def is_rejection(case: Case) -> bool:
    if "rejection" in case:
        return case["k"] == case["rejection"]
    if {"dk", "c"} <= case.keys():
        return case["k"] == hashlib.shake_256(case["dk"][-32:] + case["c"]).digest(32)
    return False


def flip(data: bytes, bit: int) -> bytes:
    return (int.from_bytes(data, "little") ^ 1 << bit).to_bytes(len(data), "little")


def exchange(seed: int) -> Case:
    """Make an ML-KEM-768 key pair and a valid ciphertext with kyber-py."""
    draw = random.Random(seed)
    ek, dk = ML_KEM_768.key_derive(draw.randbytes(64))
    m = draw.randbytes(32)
    k, c = ML_KEM_768._encaps_internal(ek, m)
    return {"ek": ek, "dk": dk, "m": m, "c": c, "k": k}


@pytest.mark.parametrize("build", DECAPSULATING)
def test_known_answers(shared: Path, build: str) -> None:
    scheme, variant = build.split("/")
    operations = [("decaps", "dk c", "k")]
    if not variant.startswith("masked"):
        operations += [("keygen", "d z", "ek dk"), ("encaps", "ek m", "c k")]
    for operation, inputs, outputs in operations:
        cases = known_answers(shared, scheme, operation)
        assert cases
        if build not in MAIN_BUILDS and variant != "plain":
            # Every variant shares the hashing, so one case of each kind is enough.
            cases = list({is_rejection(case): case for case in cases}.values())
        for case in cases:
            buffers = run(f"{build}:{operation}", {name: case[name] for name in inputs.split()})
            assert all(buffers[name] == case[name] for name in outputs.split()), operation


@pytest.mark.parametrize("build", [build for build in BUILDS if build.startswith("mlkem768")])
def test_decryption_of_a_uniform_ciphertext(build: str) -> None:
    dk, c = exchange(1)["dk"], random.Random(2).randbytes(1088)
    expected = ML_KEM_768._k_pke_decrypt(dk[:1152], c)
    assert run(f"{build}:decrypt", {"dk": dk, "c": c})["m"] == expected


@pytest.mark.parametrize("build", [*MAIN_BUILDS, "mlkem768/masked-shuffled"])
def test_one_altered_coefficient_in_any_polynomial_is_rejected(build: str) -> None:
    draw = random.Random(build)
    places = [(0, 10), (draw.randrange(256), 10), (draw.randrange(256), 10), (255, 4)]
    for index, (coefficient, bits) in enumerate(places):
        case = exchange(draw.getrandbits(32))
        c = flip(case["c"], index * 2560 + coefficient * bits)
        k = run(f"{build}:decaps", {"dk": case["dk"], "c": c}, seed=index)["k"]
        assert k == ML_KEM_768.decaps(case["dk"], c) != case["k"]


@pytest.mark.parametrize("build", ["mlkem768/masked", "mlkem768/masked-shuffled"])
def test_masked_builds_are_right_without_masks(build: str) -> None:
    case = exchange(3)
    assert run(f"{build}:decaps", {"dk": case["dk"], "c": case["c"]}, masks=False)["k"] == case["k"]


@pytest.mark.parametrize("build", ["mlkem768/shuffled-ntt-fine", "mlkem768/masked"])
@pytest.mark.parametrize(("core", "opt"), [("cortex-m0", "Os"), ("cortex-m3", "O2")])
def test_other_cores(build: str, core: str, opt: str) -> None:
    case = exchange(4)
    buffers = run(f"{build}:decaps", {"dk": case["dk"], "c": case["c"]}, core=core, opt=opt)
    assert buffers["k"] == case["k"]


@pytest.mark.parametrize("build", MAIN_BUILDS)
def test_a_dk_with_the_wrong_hash_is_refused(build: str) -> None:
    case = exchange(5)
    for byte in (1152, 2367):  # The first of ek and the last of H(ek).
        inputs = {"dk": flip(case["dk"], 8 * byte), "c": case["c"]}
        result = leaklab.exec(f"{build}:decaps", inputs=inputs)
        assert result.returned == 1
        assert result.buffers["k"] == bytes(32)


@pytest.mark.parametrize("position", [0, 767])
@pytest.mark.parametrize(("coefficient", "status"), [(3328, 0), (3329, 1), (4095, 1)])
def test_ek_must_be_reduced(position: int, coefficient: int, status: int) -> None:
    ek = (coefficient << 12 * position).to_bytes(1184, "little")
    assert leaklab.exec("mlkem768/plain:encaps", inputs={"ek": ek}).returned == status


@pytest.mark.parametrize(
    ("variant", "randomness"), [("shuffled", '"order", 64'), ("masked", '"masks", 64, 0, 0')]
)
def test_running_out_of_randomness_traps(tmp_path: Path, variant: str, randomness: str) -> None:
    manifest = tmp_path / "short.toml"
    manifest.write_text(
        f"extends = '{MANIFESTS / 'mlkem768' / variant}.toml'\n"
        f'operations.decrypt.args = ["m", "dk", "c", {randomness}]\n'
    )
    with pytest.raises(LeaklabError, match=r"shuffle_uniform|share_secret_vector|random_take"):
        leaklab.exec(f"{manifest}:decrypt")


@pytest.mark.parametrize("build", MAIN_BUILDS)
def test_instruction_count_depends_on_neither_secret_nor_verdict(build: str) -> None:
    case, other = exchange(6), exchange(7)
    other_secret = other["dk"][:1152] + case["dk"][1152:]
    counts = {
        leaklab.exec(f"{build}:decaps", inputs={"dk": dk, "c": c}, seed=seed).instructions
        for seed, (dk, c) in enumerate(
            [(case["dk"], case["c"]), (case["dk"], other["c"]), (other_secret, case["c"])]
        )
    }
    assert len(counts) == 1


@pytest.mark.parametrize("inputs", ["", "-whole-key", "-nearly-valid", "-message"])
@pytest.mark.parametrize("build", ["mlkem768/masked", "kyber768/shuffled"])
def test_every_input_class_runs(build: str, inputs: str) -> None:
    buffers = run(f"{build}:decaps{inputs}", {})
    assert buffers["k"] == ORACLES[build.split("/")[0]].decaps(buffers["dk"], buffers["c"])


@pytest.mark.parametrize("inputs", ["", "-whole-key", "-nearly-valid", "-message"])
def test_every_input_class_can_be_assessed(inputs: str) -> None:
    target = f"mlkem512/plain:decaps{inputs}"
    found = leaklab.tvla(target, window="poly_tomsg", traces=256, fixed_values=1, threads=1)
    assert found.leaks
    assert {finding.kind for finding in found.findings} == {"power"}


@pytest.mark.parametrize(("variant", "order"), [("masked", 1), ("masked-2", 2)])
def test_the_gate_takes_its_order_from_the_manifest(variant: str, order: int) -> None:
    options = {"window": "words_copy#1", "model": "value", "traces": 512, "fixed_values": 1}
    (found,) = leaklab.check(f"mlkem768/{variant}:decrypt", threads=1, **options).assessments
    assert found.order == order and not found.findings


def test_three_shares_are_clean_at_second_order_and_two_are_not() -> None:
    options = {"model": "value", "traces": 1024, "classes": ["zeros"], "threads": 1}
    # A ciphertext that varies links every sample to most others.
    both = options | {"classes": ["zeros", "fresh-public"]}
    (three,) = leaklab.check("mlkem768/masked-2:decrypt-shares", **both).assessments
    assert (three.order, three.verdict) == (2, "clean")
    window = "numbers_add#1"
    two = leaklab.check("mlkem-gadgets/masked:decode", order=2, window=window, **options)
    assert {finding.test for finding in two.assessments[0].findings} == {"tuple"}


def test_cycles_stay_within_their_budgets() -> None:
    plain, shuffled, masked = (leaklab.exec(f"{build}:decaps").cycles for build in MAIN_BUILDS)
    assert plain <= 1_400_000
    assert shuffled <= 1.15 * plain
    assert masked <= 5 * plain


@pytest.mark.parametrize("build", [each for each in DECAPSULATING if each.startswith("mlkem768")])
def test_no_secret_reaches_a_branch_or_a_division(build: str) -> None:
    gate = leaklab.check(f"{build}:decaps", timing_only=True, traces=4, fixed_values=1, threads=1)
    assert gate.verdict == "clean"
