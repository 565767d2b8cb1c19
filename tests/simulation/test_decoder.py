"""The decoder, which all engines share, against Capstone: what it refuses, and what it names."""

import os
import random
import re
import subprocess
import sys

import capstone
import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from leaklab import _native

ADDRESS, SP, LR, PC = 0x0800_0000, 13, 14, 15
SAMPLE = int(os.environ.get("LEAKLAB_TEST_ENCODINGS", "40000"))
ALIASES = {"sb": 9, "sl": 10, "fp": 11, "ip": 12, "sp": SP, "lr": LR, "pc": PC}
READER = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)


def wide_encodings(count):
    """Uniform ones, and ones with the runs of zeros and ones that most encodings fix."""
    rng = random.Random(0)
    for _ in range(count):
        word = rng.randrange(0xE800_0000, 1 << 32)
        for place in rng.sample(range(0, 20, 4), rng.choice([0, 0, 1, 2, 2, 3])):
            word = word & ~(15 << place) | rng.choice([0, 15]) << place
        yield word


def disassembled(encoding):
    halves = [encoding >> 16, encoding & 0xFFFF] if encoding > 0xFFFF else [encoding]
    code = b"".join(half.to_bytes(2, "little") for half in halves)
    found = next(READER.disasm_lite(code, ADDRESS, 1), None)
    # Capstone keeps the state of an IT block from one call to the next.
    if encoding >> 8 == 0xBF:
        list(READER.disasm_lite(b"\x00\xbf" * 4, 0))
    return found and found[1] == len(code) and f"{found[2]} {found[3]}".strip()


def registers(text):
    """In the order of the text, and numbered as the decoder does."""
    found = []
    for name in re.findall(r"\b(?:[rsd]\d+|sb|sl|fp|ip|sp|lr|pc)\b", text.partition(" ")[2]):
        number = ALIASES.get(name) or int(name[1:])
        kind = "r" if name in ALIASES else name[0]
        found += {"r": [number], "s": [16 + number], "d": [16 + 2 * number, 17 + 2 * number]}[kind]
    return found


@pytest.fixture(scope="module")
def compared():
    """Encoding, Capstone's text, and the decoder's refusal, reads, writes and number."""
    encodings = [*range(0xE800), *wide_encodings(SAMPLE)]
    ours = _native.decoded("cortex-m4", ADDRESS, encodings)
    return [(code, disassembled(code), *own) for code, own in zip(encodings, ours, strict=True)]


def test_nothing_is_accepted_that_capstone_refuses(compared):
    # The manual has these load halfwords into the PC run as unallocated hints.
    unknown = [row for row in compared if not row[1] and not row[2]]
    assert all(code & 0xFE70_F000 == 0xF830_F000 and not writes for code, *_, writes, _ in unknown)


def test_registers_targets_and_immediates_are_capstones(compared):
    checked = 0
    for code, text, refusal, reads, writes, number in compared:
        if refusal or not text or text.startswith(("pld", "pli")):
            continue
        name, named, where = text.split()[0].removesuffix(".w"), registers(text), f"{code:x} {text}"
        implied = {SP} if name in ("push", "pop", "vpush", "vpop") else set()
        if jumps := re.fullmatch(r"b(l|l?x|..)?|cbn?z|tb[bh]", name) and name[:2] not in (
            "bi",
            "bf",
        ):
            implied = {PC, LR} if name in ("bl", "blx") else {PC}
        if name in ("addw", "subw") and named[1] == PC:
            continue
        if re.match(r"vmov(\.32)? .*\[", text) or (name in ("mrs", "msr") and "sp" in text):
            continue
        assert {r for r in range(48) if (reads | writes) >> r & 1} == {*named, *implied}, where
        is_source = jumps or re.match(r"v?(cmp|cmn|tst|teq|stm|str(?!ex)|push|msr|ldm)", name)
        assert not named or is_source or writes >> named[0] & 1, where
        stated = re.search(r"#(-?\w+)\]?!?$", text)
        is_relative = name == "adr" or (PC in named[1:] and "[" in text)
        if stated and number is not None and not is_relative and "], " not in text:
            assert number == int(stated[1], 0) % (1 << 32), where
            checked += 1
    assert checked > SAMPLE


def assembled(texts, folder, core="cortex-m4"):
    """Each one's encoding by Clang's assembler, or None if that refuses it."""
    source, target = folder / "all.s", "--target=thumb-none-eabi"
    command = [sys.executable, "-m", "ziglang", "clang", target, f"-mcpu={core}", "-c", source]
    command += ["-o", folder / "all.o"]

    def run(refused):
        lines = [f"{'nop' if i in refused else text}; .balign 4, 0" for i, text in enumerate(texts)]
        source.write_text("\n".join([".syntax unified; .thumb", *lines, ""]))
        errors = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        return {int(line) - 2 for line in re.findall(r"all\.s:(\d+):\d+: error", errors)}

    refused = run(())
    assert not run(refused)
    with (folder / "all.o").open("rb") as file:
        halves = np.frombuffer(ELFFile(file).get_section_by_name(".text").data(), "<u2").tolist()
    codes = [
        a << 16 | b if a >= 0xE800 else a for a, b in zip(halves[::2], halves[1::2], strict=True)
    ]
    return [None if index in refused else code for index, code in enumerate(codes)]


def is_unpredictable(text):
    """By the ARMv7-M manual, though Clang assembles it."""
    name, named = text.split()[0], registers(text)
    if name == "stm":
        return named[0] in named[2:]
    if re.match(r"(ld|st)m", name):
        return named[0] == PC or len(named) == 2
    if name.startswith("strex") and named[0] in named[1:]:
        return True
    if name == "ldrd":
        return named[2] == PC and not text.endswith("]")
    is_load = name in ("ldr", "ldr.w", "vldr")
    is_odd = re.match(r"cpsi. (none|a)|f(ld|st)m|vmov (\w+), \3, ", text)
    return is_odd or (
        PC in named and not is_load and not re.match(r"ldr(?!ex).* \w+, \[pc, #.*\]$", text)
    )


def test_whatever_is_refused_is_no_instruction_of_the_core_or_has_its_own_reason(
    compared, tmp_path
):
    """Capstone also reads other cores' instructions, and ignores bits that must be 0 or 1. Those do
    not come back from the assembler as they were."""
    doubtful = [
        (code, text)
        for code, text, refusal, *_ in compared
        if text
        and refusal
        and not re.match(r"(ldc|stc|mcr|mrc|mrrc|cdp|it|svc|udf|trap|bkpt|wf[ie])", text)
    ]
    again = assembled([text for _, text in doubtful], tmp_path)
    valid = [text for (code, text), same in zip(doubtful, again, strict=True) if code == same]
    assert len(doubtful) > 2 * len(valid) > 0
    assert not [text for text in valid if not is_unpredictable(text)]


@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m3", "cortex-m23", "cortex-m33"])
def test_each_core_has_the_instructions_that_the_assembler_gives_it(compared, tmp_path, core):
    """One of each form that a Cortex-M4 runs and that assembles to itself.

    Left out are branches, which name addresses, and FAULTMASK, which Clang allows on every core.
    """
    forms = {
        (
            re.sub(r"-?\b(0x\w+|\d+)\b|\b(r\d+|s\d+|d\d+|sb|sl|fp|ip|lr)\b|\{.*", "", text),
            code >> 22,
        ): (code, text)
        for code, text, refusal, *_ in compared
        if text and not refusal and not re.match(r"(b(l|..)?(\.w)? #|cbn?z|it|cps.* i?f)", text)
    }
    codes, texts = zip(*forms.values(), strict=True)
    on_m4, on_core = assembled(texts, tmp_path), assembled(texts, tmp_path, core)
    rows = zip(codes, texts, on_m4, on_core, _native.decoded(core, ADDRESS, codes), strict=True)
    canonical = [
        (text, code == again, not own[0]) for code, text, m4, again, own in rows if m4 == code
    ]
    assert len(canonical) > 300
    assert not [
        (text, accepted) for text, assembles, accepted in canonical if assembles != accepted
    ]
