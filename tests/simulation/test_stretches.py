"""The lockstep engine's fast path against its general one, which runs a step at a time."""

import json
import math
import os
import random

import numpy as np
import pytest
from test_instructions import (
    BUFFERS,
    FAMILIES,
    HARNESS,
    MEMORY,
    NOP,
    SLOT_HALFWORDS,
    draw_encoding,
    draw_states,
    mnemonics,
    pointers_for,
)

import leaklab
from leaklab import _native
from leaklab._inputs.population import FRESH, Population
from leaklab._models.components import COMPONENTS

PROGRAMS = int(os.environ.get("LEAKLAB_TEST_CASES", "150")) // 7


def model(channels, noise=0):
    return _native.Model(json.dumps({"source": {"components": channels}, "noise": noise}))


SEPARATE = model([{name: 1} for name in COMPONENTS])
TOGETHER = model([dict.fromkeys(COMPONENTS, 1)])
WEIGHED = model([{name: 0.3 * (index % 4 - 1.5) for index, name in enumerate(COMPONENTS)}], 0.5)


@pytest.fixture(autouse=True)
def _restore_vector_path():
    before = _native.vector_path()
    yield
    _native.choose_vector_path(before)


def emulators(target, window=None):
    """The fast one, and its reference."""
    spec = json.dumps(target.layout.spec(seed=3, masks=True, window=window, outputs=True))
    images = [bytes(region.image) for region in target.layout.regions]
    kinds = (json.dumps({"name": "lockstep", "stepwise": each}) for each in (False, True))
    return [_native.Emulator(spec, images, kind, 1) for kind in kinds]


def sums(emulator, batch, of, order):
    table = _native.Table(of, order, 2, 1 << 30)
    emulator.accumulate((batch[0][:9], batch[1][:9]), of, table, 1)
    return table, emulator.accumulate(batch, of, table, 0)


def figures(table, channels, order):
    shape = (len(table.addresses()), channels)
    spread, t = np.zeros((2, *shape)), np.zeros((order, *shape[::-1]))
    table.spread(0, spread)
    table.test((0, 1), t, evidence := t.astype(np.float32))
    return spread, t, evidence


def everything(emulator, batch):
    found = {"outcomes": emulator.execute(batch)}
    for name, of, order in [
        ("together", TOGETHER, 1),
        ("third", TOGETHER, 3),
        ("weighed", WEIGHED, 1),
        ("separate", SEPARATE, 1),
    ]:
        table, found[f"{name} outcomes"] = sums(emulator, batch, of, order)
        found[name] = table.addresses(), *figures(table, len(COMPONENTS), order)
    histograms = _native.Histograms(np.full(len(table.addresses()), 2**32 - 1, np.uint32))
    histograms.add(emulator, batch, SEPARATE, table, 0)
    found["histograms"] = keys, _, _ = histograms.exceeding(-math.inf)
    found["words"] = [
        _native.bit_rows(emulator, batch, SEPARATE, table, keys[:: len(keys) // 300 + 1].copy())
    ]
    return found


def assert_equal(ours, theirs, where):
    for name in theirs:
        for own, other in zip(ours[name], theirs[name], strict=True):
            assert np.array_equal(own, other, equal_nan=True), f"{name}: {where}"


def fault_of(emulator, batch):
    try:
        emulator.execute(batch)
    except _native.Fault as fault:
        return str(fault), fault.address
    return None


def spread_over_lanes(rng, batch):
    """More lanes, in which some registers and words are equal."""
    draws = np.random.default_rng(rng.getrandbits(32))
    words = batch[1].view("<u4")[
        draws.integers(len(batch[0]), size=rng.choice([128, 128, 37, 150]))
    ]
    equal = draws.random(words.shape[1]) < rng.choice([0, 0.5, 0.5, 0.9, 1])
    words[:, equal] = words[0, equal]
    return np.arange(len(words), dtype=np.uint32), words.view(np.uint8)


def draw_piece(rng, families, bases):
    """One instruction, or two under a condition, or a branch around one."""
    family = rng.choice(families)
    body = draw_encoding(rng, family)
    while not (pointers_for(family, body) or bases) <= bases:
        body = draw_encoding(rng, family)
    condition = rng.randrange(14)
    return rng.choice([
        body,
        body,
        body,
        [0xBF08 | condition << 4, *body],
        [0xBF04 | rng.getrandbits(1) << 3 | condition << 4, *body, *draw_encoding(rng, "narrow")],
        [0xD000 | condition << 8 | len(body) - 1, *body],
        [0xB100 | rng.getrandbits(1) << 11 | len(body) - 1 << 3 | rng.randrange(8), *body],
    ])  # fmt: skip


@pytest.mark.parametrize(
    ("core", "families"),
    [
        ("cortex-m4", list(FAMILIES)),
        ("cortex-m4", [name for name in FAMILIES if "memory" in name] + ["narrow"]),
        ("cortex-m4", ["multiply", "long multiply", "register", "immediate", "shifted register"]),
        ("cortex-m0", ["narrow", "narrow memory"]),
    ],
)
def test_random_programs_give_the_same_on_both_paths(firmware, core, families):
    target = leaklab.build(firmware(HARNESS, BUFFERS, '["state"]', MEMORY, core))
    slot, rng = target.firmware.code_address("slot", "slot"), random.Random(core + families[0])

    def loaded(halfwords):
        code = halfwords + [NOP] * (SLOT_HALFWORDS - len(halfwords))
        target.layout.write(slot, np.array(code, "<u2").tobytes())
        return emulators(target)

    halfwords_run = faults = 0
    for _ in range(PROGRAMS):
        _native.choose_vector_path(rng.choice(_native.vector_paths()))
        bases = {*rng.sample(range(8), 3), 8, 13, 15}
        batch = spread_over_lanes(rng, draw_states(rng, rng.choice([bases, bases, None])))
        program = []
        for piece in (draw_piece(rng, families, bases) for _ in range(16)):
            if len(longer := program + piece) <= SLOT_HALFWORDS:
                ours, theirs = (fault_of(emulator, batch) for emulator in loaded(longer))
                assert ours == theirs, mnemonics(longer)
                program, faults = program if theirs else longer, faults + bool(theirs)
        assert_equal(*(everything(each, batch) for each in loaded(program)), mnemonics(program))
        halfwords_run += len(program)
    assert faults and halfwords_run > 8 * PROGRAMS


LONG_LISTS = """
    vldm r0, {s0-s31}
    vpush {s0-s31}
    push {r4-r11}
    ldm r0, {r2-r12}
    cmp r2, r3
    it hi
    stmhi r1, {r2-r12}
    pop {r4-r11}
    vpop {s0-s31}
    bx lr
"""
#: The first load is aligned in some batches, and the second only in the first turns.
SOMETIMES_UNALIGNED = """
    ldrb r2, [r0]
    lsrs r2, #7
    movs r3, #0
1:  str r3, [r1]
    ldr r12, [r0, r2]
    str r12, [r1, #4]
    lsr r12, r3, #2
    ldr r12, [r0, r12]
    strb r12, [r1, r3]
    adds r3, #1
    cmp r3, #12
    bne 1b
    bx lr
"""


@pytest.mark.parametrize("code", [LONG_LISTS, SOMETIMES_UNALIGNED], ids=["lists", "unaligned"])
def test_an_instruction_can_leave_its_stretch(firmware, code):
    buffers = 'key = { size = 128, role = "secret" }\nout = { size = 128, role = "output" }'
    target = leaklab.build(firmware(code, buffers))
    numbers, rows = Population(target.manifest, seed=0, masks=True).batch(
        np.arange(256, dtype=np.uint32), FRESH
    )
    rows[:128, 0] = 0
    assert_equal(*(everything(each, (numbers, rows)) for each in emulators(target)), code)


@pytest.mark.parametrize(
    "name", ["aes128/masked:encrypt", "aes128/shuffled:encrypt", "mlkem-gadgets/masked:decode"]
)
def test_bundled_firmware_gives_the_same_on_both_paths(name):
    target = leaklab.build(name)
    batch = Population(target.manifest, seed=0, masks=True).batch(
        np.arange(140, dtype=np.uint32), FRESH
    )
    ours, theirs = (sums(each, batch, SEPARATE, 1) for each in emulators(target))
    ours, theirs = (
        (figures(table, len(COMPONENTS), 1)[0], *rest) for table, rest in (ours, theirs)
    )
    assert all(map(np.array_equal, ours, theirs))
