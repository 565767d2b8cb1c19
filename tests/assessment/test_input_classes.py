"""No verdict may rest on one lucky value of the secret or of the public inputs."""

import numpy as np
import pytest
from conftest import KEY

import leaklab
from leaklab._inputs.classes import STANDARD
from leaklab._simulation.bench import population_of
from leaklab._simulation.setup import Setup

SHARED = """
key = { size = 4, role = "secret", shares = 2 }
msg = { size = 4, role = "public" }
coins = { size = 8, role = "random" }
out = { size = 8, role = "output" }
"""
ARGS = '["key", "msg", "coins", "out"]'
QUICK = {"model": "value", "traces": 2000, "threads": 1}


def classes_that_leak(result):
    return {gap.inputs for f in result.findings for path in f.paths for gap in path.gaps}


def test_a_copied_key_leaks_on_every_seed(firmware):
    built = leaklab.build(firmware("ldr r2, [r0]; str r2, [r1]; bx lr"))
    for seed in range(12):
        result = leaklab.tvla(built, seed=seed, **QUICK | {"traces": 200})
        assert classes_that_leak(result) >= {"zeros", "ones"}


def test_a_mask_that_a_public_bit_switches_off_is_found_on_every_seed(firmware):
    code = """
        ldrb r1, [r1]; and r1, #1; rsb r1, #0; ldr r2, [r2]; and r2, r1
        ldr r1, [r0]; eor r1, r2; ldr r2, [r0, #4]; eor r1, r2; bx lr
    """
    built = leaklab.build(firmware(code, SHARED, ARGS))
    for seed in range(6):
        leaking = classes_that_leak(leaklab.tvla(built, seed=seed, controls=False, **QUICK))
        assert leaking >= {"zero-public", "fresh-public"} and "ones-public" not in leaking


def test_a_multiplicative_mask_fails_where_the_secret_equals_the_message(firmware):
    # (key ^ msg) * odd, as the sum of each share's product, where key - msg stands for the XOR.
    code = """
        push {r4, lr}; ldr r4, [r2]; orr r4, #1; ldr r1, [r1]; ldr r2, [r0]; sub r2, r1; mul r2, r4
        ldr r1, [r0, #4]; mul r1, r4; add r2, r1; bic r2, #0xFF; pop {r4, pc}
    """
    buffers = SHARED.replace("shares = 2", "shares = 2, modulus = 0x100000000")
    built = leaklab.build(firmware(code, buffers, ARGS))
    assert "equal" in classes_that_leak(leaklab.tvla(built, **QUICK))
    assert leaklab.tvla(built, classes=["average", "zeros", "ones"], **QUICK).classes == (
        "average",
        "zeros",
        "ones",
    )


def test_the_classes_have_the_values_that_they_name(firmware):
    buffers = 'key = { size = 8, role = "secret", modulus = 3329 }\nnonce = { size = 4, role = "public" }\n'
    buffers += 'pin = { size = 6, role = "secret" }\nmsg = { size = 6, role = "public" }'
    population = population_of(Setup.of(firmware("bx lr", buffers, "[]"), {}), assessing=True)
    values = {
        name: population.values(np.arange(2, dtype=np.uint32), mode)
        for name, mode in STANDARD.items()
    }
    assert not values["zeros"]["key"].any() and (values["ones"]["pin"] == 255).all()
    assert (values["ones"]["key"].view("<u2") == 3328).all()
    assert (values["equal"]["pin"] == values["equal"]["msg"]).all()
    assert (values["equal-2"]["pin"][:, :4] == values["equal-2"]["nonce"]).all()
    assert not values["zero-public"]["msg"].any() and (values["ones-public"]["msg"] == 255).all()
    fresh = values["fresh-public"]
    assert (fresh["msg"][0] != fresh["msg"][1]).any() and (fresh["pin"][0] == fresh["pin"][1]).all()


@pytest.mark.parametrize(
    ("buffers", "options", "classes"),
    [
        (KEY, {}, "average sparse dense zeros ones"),
        (KEY, {"fixed_values": 3}, "average sparse dense"),
        (KEY, {"fixed_values": 6}, "average sparse dense zeros ones drawn-4"),
        (KEY, {"inputs": {"key": bytes(16)}}, "average"),
        (KEY.replace('"output"', '"public"'), {"inputs": {"key": bytes(16)}}, "average zero-public ones-public fresh-public"),
        (KEY.replace('"output"', '"public"'), {"inputs": {"out": bytes(range(16))}}, "average sparse dense zeros ones equal"),
    ],
)  # fmt: skip
def test_only_the_classes_that_apply_are_run(firmware, buffers, options, classes):
    result = leaklab.tvla(
        firmware("ldr r2, [r0]; bx lr", buffers), **QUICK | options | {"traces": 200}
    )
    assert result.classes == tuple(classes.split()) and result.fixed_values == len(result.classes)


def test_a_special_value_that_the_firmware_refuses_is_named_and_left_out(firmware):
    result = leaklab.tvla(firmware("ldr r2, [r0]; cbnz r2, 1f; udf #0; 1: bx lr"), **QUICK)
    assert "zeros" not in result.classes and "ones" in result.classes
    assert any("zeros was left out" in note for note in result.notes)


def test_a_generator_that_rejects_zeros_still_ends(firmware, tmp_path):
    (tmp_path / "g.py").write_text(
        "import itertools\n"
        "def make(draw):\n"
        "    rows = (draw.secret(f'try {n}', 16) for n in itertools.count())\n"
        "    return {'key': next(each for each in rows if each.any())}\n"
    )
    result = leaklab.tvla(firmware("ldr r2, [r0]; bx lr", extra='generator = "g.py:make"'), **QUICK)
    assert "zeros" in result.classes and result.leaks


def test_rounds_give_the_result_of_one_campaign(firmware):
    built = leaklab.build(
        firmware(
            "ldr r2, [r0]; .rept 300; nop; .endr; mov r3, #10; 1: ror r2, #1; .rept 300; nop; .endr; subs r3, #1; bne 1b; bx lr"
        )
    )
    whole, split = (leaklab.tvla(built, traces=200, separate=True, memory=m) for m in (4096, 2))
    assert split.emulated_traces > whole.emulated_traces
    np.testing.assert_array_equal(split.t, whole.t)
    assert split.findings == whole.findings and split.threshold == pytest.approx(whole.threshold)


def test_an_unknown_class_is_refused(firmware):
    with pytest.raises(leaklab.LeaklabError, match="did you mean 'zeros'"):
        leaklab.tvla(firmware("bx lr"), classes=["zero"])
