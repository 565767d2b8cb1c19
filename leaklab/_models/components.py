"""What findings say of each component. The rules that count its bits are in `leakage_models`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from leaklab import _native

COMPONENTS = tuple(_native.components())
#: What a fit in time chooses from: all but those that are sums of others, or Rainbow's.
IN_CAPTURES = tuple(
    name for name in COMPONENTS if name not in ("result", "register_weight", "data", "data_weight")
)
#: Those whose earlier value is what its instruction computed, loaded or stored.
AFTER_A_RESULT = frozenset(
    {"register", "memory", "bus", "data", "alu", "stored", "loaded", "read_bus"}
)
ACCELERATOR = "the accelerator's state registers"
LPC1313, SAM4S = "LPC1313", "SAM4S"
_KEEP_MASKED = "Keep this value masked, and check that the compiler has not joined the shares."
_ORDINALS = ("first", "second", "third")


@dataclass(frozen=True)
class Description:
    remedy: str = _KEEP_MASKED
    place: Callable[[int], str] | None = None
    """Names the register, cell or latch in which two values meet. None if it counts one value."""
    shown_on: tuple[str, ...] = ()
    """The chips on whose public measurements `leaklab run silicon` finds this effect."""
    part_of: str | None = None
    """A component that counts these same values among others."""


def _register(number: int) -> str:
    plain = f"r{number}" if number < 16 else f"s{number - 16}"
    return {13: "sp", 14: "lr", _native.ACCELERATOR: ACCELERATOR}.get(number, plain)


def _operand_latch(latch: int) -> str:
    return f"the {_ORDINALS[latch]} operand latch"


DESCRIPTIONS = {
    "result": Description(shown_on=(SAM4S,)),
    "register": Description(
        "Clear the register, or load a fresh random word into it, between the two values.",
        _register,
        (LPC1313,),
    ),
    "memory": Description(
        "Overwrite the cell with a fresh random word first, or store to another cell.",
        lambda address: f"the cell at {address:#010x}",
    ),
    "bus": Description(
        "Load or store an unrelated word between the two, and keep shares in separate words.",
        lambda _: "the data bus",
        (LPC1313, SAM4S),
    ),
    "operand": Description(
        "Run an instruction on unrelated operands between the two, or swap the operands.",
        _operand_latch,
        (LPC1313, SAM4S),
    ),
    "address": Description(
        "Access an unrelated address between the two, or mask the index.",
        lambda _: "the address bus",
    ),
    "register_weight": Description(),
    "data": Description(
        "Load or store an unrelated value between the two.", lambda _: "the data bus"
    ),
    "data_weight": Description(),
    "address_weight": Description("Mask the index, or read the whole table.", shown_on=(SAM4S,)),
    "alu": Description(
        "Compute an unrelated result between the two, or reorder them. A comparison will do.",
        lambda _: "the ALU's output",
        (LPC1313,),
    ),
    "stored": Description(
        "Store an unrelated word between the two stores. A load between them does not help.",
        lambda _: "the write buffer",
        (LPC1313,),
    ),
    "loaded": Description(
        "Load an unrelated word between the two loads. A store between them does not help.",
        lambda _: "the read buffer",
        (SAM4S,),
    ),
    "held_operand": Description(
        "Run an instruction on two unrelated registers between the two, or swap the operands. "
        "An immediate does not clear the latch.",
        _operand_latch,
        (LPC1313,),
    ),
    "port": Description(
        "Run an instruction on unrelated registers between the two. A 16-bit instruction also "
        "reads its destination, and still sees the value from before the last result.",
        lambda port: f"the {_ORDINALS[port]} read port of the register file",
        (LPC1313,),
    ),
    "byte_pairs": Description(
        "Give each byte of the word a mask of its own, and keep shares in separate words.",
        shown_on=(LPC1313,),
    ),
    "bit_pairs": Description(
        "Give each bit of the word a mask of its own, and keep shares in separate words."
    ),
    "computed_weight": Description(shown_on=(SAM4S,), part_of="result"),
    "stored_weight": Description(shown_on=(SAM4S,), part_of="result"),
    "loaded_weight": Description(shown_on=(SAM4S,), part_of="result"),
    "read_bus": Description(
        "Load an unrelated word between the two loads, and keep shares in separate words.",
        lambda _: "the read bus",
    ),
    # The terms of ELMO, which can be told apart in a finding but not weighed.
    "elmo_value": Description(),
    "elmo_operand": Description(
        "Run an instruction that ELMO profiles on unrelated operands between the two. To ELMO a "
        "load's or move's first operand is the register that it overwrites, and a store's is the "
        "word that it overwrites.",
        lambda latch: f"ELMO's {_ORDINALS[latch]} operand",
    ),
    "elmo_bus": Description(
        "Put a load between two loads, and a store between two stores, of an unrelated word.",
        lambda bus: f"ELMO's {'write' if bus else 'read'} bus",
    ),
}


def remedy_for(components: Iterable[str], transitions: Iterable[str]) -> str:
    """What mends a first-order leak. `transitions` are those components that have a partner."""
    known = [DESCRIPTIONS[name] for name in components if name in DESCRIPTIONS]
    alone = [description.remedy for description in known if not description.place]
    met = set(transitions)
    # A value that leaks alone also leaks against whatever came before it.
    if _KEEP_MASKED in alone or not (alone or met):
        return _KEEP_MASKED
    if "held_operand" in met:
        met.discard("operand")
    return " ".join([*(each.remedy for name, each in DESCRIPTIONS.items() if name in met), *alone])


def shown_on(components: Iterable[str]) -> tuple[str, ...]:
    """The measured chips that showed the effect of any of these components."""
    known = (DESCRIPTIONS[name] for name in components if name in DESCRIPTIONS)
    return tuple(sorted({chip for description in known for chip in description.shown_on}))
