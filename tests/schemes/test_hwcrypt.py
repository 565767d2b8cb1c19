"""The accelerator agrees with the firmware, keeps its queue and its time, and leaks."""

import random

import numpy as np
import pytest
from conftest import ROOT

import leaklab
from leaklab.schemes.isap_answers import Isap, keccak

ENGINES = ["lockstep", "unicorn"]
each_engine = pytest.mark.parametrize("engine", ENGINES)
BAD_JOB, BAD_TAG = 8, 16


def job_cycles(done):
    return int.from_bytes(done.buffers["cycles"], "little")


def settings(rekeying=(), rounds=(), rates=()):
    return b"".join(bytes(field).ljust(4, b"\0") for field in (rekeying, rounds, rates))


@each_engine
@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_the_firmware_on_random_inputs(engine, seed):
    draw = random.Random(seed)
    plaintext, ad = draw.randbytes(draw.randrange(70)), draw.randbytes(draw.randrange(40))

    def both(hardware, software, inputs, output):
        ours = leaklab.exec(f"hwcrypt/{hardware}", inputs=inputs, engine=engine, seed=seed)
        shared = {
            n: ours.buffers[n] for n in ("key", "nonce") if "2prg/" not in software or n == "key"
        }
        assert ours.returned == 0
        assert (
            ours.buffers[output] == leaklab.exec(software, inputs=inputs | shared).buffers[output]
        )
        return ours.buffers

    session = both("2prg:derive", "rekey/masked:derive", {}, "session")["session"]
    inputs = {"plaintext": plaintext}
    stream = both("2prg:stream", "2prg/plain:encrypt", inputs | {"key": session}, "ciphertext")
    whole = leaklab.exec("hwcrypt/2prg:encrypt", inputs=inputs, engine=engine, seed=seed)
    assert whole.buffers["ciphertext"] == stream["ciphertext"]
    both("isap:rekey", "isap/k-chip:rekey", {}, "session")
    both("isap:mac", "isap/k-chip:mac", {"ad": ad, "ciphertext": plaintext}, "tag")
    sealed = both("isap:encrypt", "isap/k-chip:encrypt", inputs | {"ad": ad}, "ciphertext")
    inputs = {"ad": ad, "ciphertext": sealed["ciphertext"]}
    assert (
        both("isap:decrypt", "isap/k-chip:decrypt", inputs, "plaintext")["plaintext"] == plaintext
    )


@pytest.mark.parametrize(("order", "shuffle"), [(0, 0), (1, 1), (2, 2), (3, 2)])
def test_masks_cost_cycles_and_shuffles_none(order, shuffle):
    done = leaklab.exec("hwcrypt/2prg:derive", inputs={"settings": settings([order, shuffle, 0])})
    assert done.buffers["session"] == leaklab.exec("rekey/plain:multiply").buffers["product"]
    assert job_cycles(done) == 18 * (order + 1) < done.cycles


def test_the_processor_waits_as_long_as_the_job_takes():
    short, long = (
        leaklab.exec("hwcrypt/2prg:stream", inputs={"plaintext": bytes(size)})
        for size in (16, 1616)
    )
    assert (job_cycles(short), job_cycles(long)) == (6, 606)
    assert long.cycles - short.cycles == pytest.approx(600, abs=12)


def test_other_rounds_and_rates():
    rounds, rates = (3, 6, 9, 18), (2, 16, 8)
    inputs = {"settings": settings([], rounds, [*rates, 128]), "ad": "c0ffee"}
    found = leaklab.exec("hwcrypt/isap:encrypt", inputs=inputs).buffers
    model = Isap(found["key"], found["nonce"][:16], rounds, rates)
    assert found["ciphertext"] == model.encrypt(found["ad"], found["plaintext"])


def test_direct_access():
    found = leaklab.exec("hwcrypt/isap:permute").buffers
    assert found["after"] == keccak(found["state"], 20)
    # FIPS 197, appendix B: rounds 1 and 10.
    first = {"state": "193de3bea0f4e22b9ac68d2ae9f84808", "key": "a0fafe1788542cb123a339392a6c7605"}
    last = {"state": "eb40f21e592e38848ba113e71bc342d2", "key": "d014f9a8c9ee2589e13f0cc8b6630ca6"}
    target = leaklab.build("hwcrypt/2prg:round")
    assert (
        leaklab.exec(target, inputs=first).buffers["after"].hex()
        == "a49c7ff2689f352b6b5bea43026a5049"
    )
    target = target.altered(args=[5, *target.manifest.args[1:]])
    assert (
        leaklab.exec(target, inputs=last).buffers["after"].hex()
        == "3925841d02dc09fbdc118597196a0b32"
    )


@each_engine
def test_refusals_write_nothing(engine):
    stream = leaklab.build("hwcrypt/2prg:stream")
    too_long = stream.altered(args=[*stream.manifest.args[:8], 16385, 0, 0])
    for target, inputs, output, flag in [
        ("hwcrypt/2prg:derive", {"key": "5a" * 16}, "session", BAD_JOB),
        ("hwcrypt/2prg:derive", {"settings": settings([4])}, "session", BAD_JOB),
        ("hwcrypt/isap:rekey", {"settings": settings([], [4] * 4, [128] * 4)}, "session", BAD_JOB),
        (too_long, {}, "ciphertext", BAD_JOB),
        ("hwcrypt/isap:decrypt", {}, "plaintext", BAD_TAG),
    ]:
        done = leaklab.exec(target, inputs=inputs, engine=engine)
        assert done.returned == flag and not any(done.buffers[output])


@pytest.fixture
def driver(tmp_path):
    def build(body):
        (tmp_path / "f.c").write_text(
            '#include "hwcrypt.h"\nuint32_t f(uint32_t *key, uint8_t *out, uint8_t *in) {\n'
            f"hwcrypt_set_key(key, 1); {body} }}"
        )
        folder = ROOT / "targets"
        sources = [
            "f.c",
            f"{folder}/hwcrypt/src/hwcrypt.c",
            f"{folder}/common/masking/scrub_thumb.S",
        ]
        (tmp_path / "f.toml").write_text(
            f"sources = {sources}\nincludes = ['{folder}/common', '{folder}/hwcrypt/src']\n"
            "call = 'f'\nargs = ['key', 'out', 'in']\n"
            "memory.accelerators = [{ model = 'hwcrypt', start = 0x40080000 }]\n[buffers]\n"
            "key = { size = 16, role = 'secret' }\nin = { size = 1024, role = 'public' }\n"
            "out = { size = 6144, role = 'output' }"
        )
        return tmp_path / "f.toml"

    return build


@each_engine
def test_five_jobs_queue_and_a_sixth_is_refused(driver, engine):
    target = driver(
        "uint32_t refused = 0; for (int i = 0; i < 6; i++)"
        "  refused |= !!hwcrypt_submit(HWCRYPT_2PRG, out + 1024 * i, in, 1024) << i;"
        "volatile uint32_t *registers = (uint32_t *)0x40080000, pending = registers[1];"
        "hwcrypt_wait(); return refused | pending << 8 | registers[3] << 16;"
    )
    done = leaklab.exec(target, engine=engine)
    assert done.returned == 1 << 5 | 5 << 8 | 5 << 16
    inputs = {"key": done.buffers["key"], "plaintext": done.buffers["in"]}
    one = leaklab.exec("2prg/plain:encrypt", inputs=inputs).buffers["ciphertext"]
    assert done.buffers["out"] == 5 * one + bytes(1024)


def test_a_branch_on_its_output_is_found_and_a_stray_address_is_a_fault(driver):
    body = "hwcrypt_submit(HWCRYPT_2PRG, {}, in, 16); hwcrypt_wait(); if (out[0]) hwcrypt_wait(); return 0;"
    assert leaklab.check(driver(body.format("out")), timing_only=True).verdict == "leak"
    with pytest.raises(leaklab.LeaklabError, match="0x60000000"):
        leaklab.exec(driver(body.format("(uint8_t *)0x60000000")))


def test_the_samples_hold_the_toggling_of_the_sponge(tmp_path):
    (model := tmp_path / "register.toml").write_text("[weights]\nregister = 1")

    def without_it(events):
        return events.per_step(
            events.writes, np.bitwise_count(events.writes.old ^ events.writes.new)
        )

    with_three, processor = (
        leaklab.trace(
            "hwcrypt/isap:permute", traces=3, model=each, inputs={"settings": settings([], [3])}
        )
        for each in (model, without_it)
    )
    before, after = with_three.inputs["state"], with_three.outputs["after"]
    toggles = np.bitwise_count(before).sum(axis=1) + np.bitwise_count(before ^ after).sum(axis=1)
    assert (with_three.samples - processor.samples).sum(axis=1).tolist() == toggles.tolist()


@pytest.mark.parametrize("target", ["hwcrypt/2prg:encrypt", "hwcrypt/isap:encrypt"])
def test_both_engines_give_the_same_samples(target):
    fast, reference = (leaklab.trace(target, traces=9, engine=e) for e in ENGINES)
    assert np.array_equal(fast.samples, reference.samples)


def test_the_masked_unit_is_clean_and_the_plain_one_leaks_in_its_own_registers():
    def assess(order, **options):
        inputs = {"settings": settings([order, 0, 0])}
        return leaklab.tvla("hwcrypt/2prg:derive", inputs=inputs, separate=True, **options)

    masked, plain = assess(1), assess(0, controls=False)
    assert masked.verdict == "clean" and masked.controls["masks_off"] == "leak"
    assert plain.leaks and all(
        "accelerator" in each.remedy for each in plain.findings if each.transitions
    )
    assert assess(0, model="rainbow-memory-weight", controls=False).verdict == "inconclusive"


def test_other_engines_say_that_they_lack_it():
    with pytest.raises(leaklab.LeaklabError, match="lockstep and unicorn"):
        leaklab.exec("hwcrypt/2prg:derive", engine="qemu")
