"""Every component again, one instruction at a time, from its description and Capstone's text.

It covers the 16-bit instructions, for which every rule has a published source.
"""

import re
from collections import defaultdict

import capstone

READER = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
NAMES = {"sb": 9, "sl": 10, "fp": 11, "ip": 12, "sp": 13, "lr": 14, "pc": 15}
SP, PC, WORD = 13, 15, 0xFFFF_FFFF
UNARY = ["mov", "movs", "mvns", "sxtb", "sxth", "uxtb", "uxth", "rev", "rev16", "revsh"]
COMPARISONS = {"cmp": int.__sub__, "cmn": int.__add__, "tst": int.__and__}


def parsed(encoding):
    _, _, name, text = next(READER.disasm_lite(encoding.to_bytes(2, "little"), 0))
    names = re.findall(r"\b(?:r\d+|sb|sl|fp|ip|sp|lr|pc)\b", text)
    number = re.search(r"#(\w+)", text)
    return name, [NAMES.get(n) or int(n[1:]) for n in names], number and int(number[1], 0)


def operands(name, named, number):
    """For the two latches in turn: (latch, register, or None for the immediate)."""
    if name in ("push", "pop"):
        return [(0, SP), *((1, r) for r in named if name == "push")]
    if name in ("ldm", "stm"):
        return [(0, named[0]), *((1, r) for r in named[1:] if name == "stm")]
    if name[:3] in ("ldr", "str"):
        return [*enumerate(named[1:]), *[(1, named[0])] * (name[0] == "s")]
    if name == "muls":
        return [(0, named[0]), (1, named[1])]
    if name == "bx" or (name in ("lsls", "lsrs", "asrs") and number is not None):
        return [(1, named[-1])]
    if name in UNARY:
        return [(1, named[1] if number is None else None)]
    if not named:
        return []
    return [(0, named[-1]), (1, None)] if number is not None else [*enumerate(named[-2:])]


def held(name, named, number):
    if name in ("push", "pop"):
        return []
    is_shift = name in ("lsls", "lsrs", "asrs") and number is not None
    if is_shift or (name == "movs" and number is None):
        return [(0, named[-1])]
    return [(latch, r) for latch, r in operands(name, named, number) if r is not None]


def ports(name, named):
    if name in ("ldm", "stm") or (name == "str" and named[1] == SP):
        return [(2, named[0])]
    if name in ("push", "pop"):
        return []
    if name in ("adds", "subs") and len(named) == 3:
        return zip((0, 2, 1), named, strict=True)
    is_from_stack = name in ("ldr", "add") and named[1:] in ([SP], [PC])
    return enumerate(named[: 1 if is_from_stack else 2 if name == "muls" else 3])


def counts(steps, writes, accesses, registers):
    """For each step of one trace, every component's count. `registers` are those on entry."""
    latches, stale, rows = defaultdict(int), {}, []
    for index, step in steps:
        row = defaultdict(int)
        name, named, number = parsed(int(step.encoding))
        registers[PC] = int(step.address) + 4

        def latch(component, word, which=0, row=row):
            row[component] += (latches[component, which] ^ word).bit_count()
            latches[component, which] = word

        def weigh(word, *components, row=row):
            for component in components:
                row[component] += word.bit_count()

        def value(word, row=row):
            weigh(word, "result")
            row["byte_pairs"] += sum(((word >> i ^ word >> i + 8) & 1) for i in range(24))
            row["bit_pairs"] += sum(((word >> i ^ word >> i + 1) & 1) for i in range(31))

        for port, read in ports(name, named):
            if read != PC:
                latch("port", stale.get(read, registers[read]), port)
        for which, read in operands(name, named, number):
            latch("operand", number if read is None else registers[read], which)
        for which, read in held(name, named, number):
            latch("held_operand", registers[read], which)
        moves = accesses[accesses.step == index].tolist()
        sources = iter(named[name == "stm" :])
        for _, is_store, address, width, moved, before, after in moves:
            latch("bus", after), latch("address", address), latch("data", moved)
            weigh(address, "address_weight"), weigh(moved, "data_weight")
            is_single = name[:3] in ("ldr", "str")
            if is_single and (not is_store or len(named) == 3):
                latch("alu", address)
            if is_store:
                whole = registers[next(sources)]
                value(moved), weigh(before ^ after, "memory"), latch("stored", whole)
                row["stored_weight"] += moved.bit_count() * 4 // width
                if is_single:
                    latch("alu", whole)
            else:
                weigh(moved, "loaded_weight"), latch("loaded", moved), latch("read_bus", after)
        if name in COMPARISONS:
            second = registers[named[1]] if number is None else number
            latch("alu", COMPARISONS[name](registers[named[0]], second) & WORD)
        stale = {}
        for _, register, old, new in writes[writes.step == index].tolist():
            value(new), weigh(new, "register_weight"), weigh(old ^ new, "register")
            if not moves:
                weigh(new, "computed_weight"), latch("alu", new)
                stale[register] = old
            registers[register] = new
        rows.append(row)
    return rows
