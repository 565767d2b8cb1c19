"""The manifest's schema. The docstrings of its fields become the published JSON schema."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WithJsonSchema,
    model_validator,
)

from leaklab._support.files import MIB
from leaklab._support.schema import AnyCase, Integer, Section
from leaklab._target.cores import CORES, DEFAULT_CORE, find_core
from leaklab._target.excusing import Declassifications, RandomSource, listed
from leaklab._target.fields import (
    MOST_RAM,
    Address,
    DoubleWord,
    Hex,
    Register,
    Role,
    Size,
    Word,
    or_just,
    shorthand,
)
from leaklab._target.sections import Call, Calls, Port, Rotation, Serial, Struct
from leaklab.errors import LeaklabError


def _core(name: str) -> str:
    try:
        return find_core(name).name
    except LeaklabError as error:
        raise ValueError(str(error)) from None


def _stub(value: Any) -> Any:
    if isinstance(value, str):
        return {"action": value}
    return {"returns": value} if isinstance(value, int) else value


Core = Annotated[str, AfterValidator(_core), WithJsonSchema({"type": "string", "enum": [*CORES]})]


class ByteRange(Section):
    start: Annotated[Integer, Field(ge=0)]
    size: Size
    role: Role
    masking: bool = True
    """For `random`: whether `--masks off` zeroes it."""


class Buffer(Section):
    size: Annotated[Integer, Field(ge=0, le=MOST_RAM)]
    """Bytes of one share."""
    max_size: Size | None = None
    """Lets `--input` give it any length up to this."""
    grows_with: str | None = None
    """A buffer with a `max_size`. This one's length changes by as much as that one's."""
    role: Role
    fixed: Hex | None = None
    """The value in the fixed class, or in every trace if it is public."""
    constant: bool = False
    """Keeps a public `fixed` value also where other inputs are random, as settings need."""
    shares: Annotated[int, Field(ge=1, le=32)] = 1
    """Fresh shares, one after another: XOR, or additive with `modulus`."""
    interleave: Size | None = None
    """The shares take turns in memory, so many bytes at a time."""
    rotate: Annotated[Rotation, or_just(Rotation, "bits", int)] | None = None
    modulus: Annotated[Integer, Field(ge=2, le=1 << 32)] | None = None
    """Makes it an array of little-endian numbers below this."""
    width: Literal[1, 2, 4] | None = None
    """Bytes per number; by default the fewest that hold one."""
    symbol: Address | str | None = None
    """A global, or an address, to use instead of a place that the lab picks."""
    ranges: list[ByteRange] = []
    """Parts that have another role."""
    masking: bool = True
    """For `random`: whether `--masks off` zeroes it. False for shuffling and blinding."""
    public: bool = False
    """For an `output`: it is published, so a power leak of its final value alone is excused."""
    carried: bool = False
    """Within a `chain`, each call gets what the one before left here."""
    file: Path | None = None
    """Values to use instead of uniform ones: a line of hex each, or a `.npy` of bytes."""

    @property
    def element_width(self) -> int:
        fewest = next(width for width in (1, 2, 4) if (self.modulus or 2) <= 1 << 8 * width)
        return self.width or fewest

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        roles = {self.role, *(part.role for part in self.ranges)}
        if not self.size and not (self.max_size or self.grows_with):
            raise ValueError("`size` must be greater than 0")
        if (self.max_size or self.grows_with) and (self.ranges or self.file or self.modulus):
            raise ValueError("a buffer of variable length takes no `ranges`, `file` or `modulus`")
        if self.max_size and (self.grows_with or self.size > self.max_size):
            raise ValueError("`max_size` must be at least `size`, and cannot go with `grows_with`")
        if self.fixed is not None and len(self.fixed) != self.size:
            raise ValueError(f"`fixed` has {len(self.fixed)} bytes, but `size` is {self.size}")
        if self.fixed is not None and not roles & {"secret", "public"}:
            raise ValueError(f"a buffer whose role is {self.role!r} cannot be `fixed`")
        if self.public and (roles != {"output"} or self.shares > 1):
            raise ValueError("`public` is for an output without shares; inputs have a `role`")
        if self.constant and (self.fixed is None or roles != {"public"}):
            raise ValueError("a `constant` buffer must be public and `fixed`")
        if self.modulus and self.modulus > 1 << 8 * self.element_width:
            raise ValueError(f"`modulus` does not fit in `width` = {self.width}")
        if self.size % self.element_width:
            raise ValueError(f"`size` is not a whole number of {self.element_width}-byte elements")
        if (self.interleave or self.rotate) and self.shares == 1:
            raise ValueError("`interleave` and `rotate` need `shares`")
        if self.rotate and (self.modulus or self.ranges or self.size % self.rotate.width):
            raise ValueError("`rotate` needs whole words of XOR shares, and no `ranges`")
        end = 0
        for part in sorted(self.ranges, key=lambda part: part.start):
            if part.start < end or part.start + part.size > self.size:
                raise ValueError(f"the range at {part.start} overlaps another or the buffer's end")
            if part.start % self.element_width or part.size % self.element_width:
                raise ValueError(f"the range at {part.start} splits an element")
            end = part.start + part.size
        return self


class Extent(Section):
    start: Address
    size: Annotated[Integer, Field(gt=0)]

    @model_validator(mode="after")
    def _whole_words(self) -> Self:
        if self.start % 4 or self.size % 4 or self.start + self.size > 1 << 32:
            raise ValueError("`start` and `size` must be multiples of 4, and end within 4 GiB")
        return self


class Region(Extent):
    writable: bool = True


class Peripheral(Extent):
    reads: Address = 0
    """What every register in it reads as. Writes are ignored."""


class Rng(RandomSource):
    start: Annotated[Address, Field(multiple_of=4, lt=(1 << 32) - 12)]
    masking: bool = True


class Accelerator(Section):
    model: Annotated[Literal["hwcrypt"], AnyCase]
    start: Annotated[Address, Field(multiple_of=0x100, lt=(1 << 32) - 0x100)]
    masking: bool = False
    """Whether the firmware has it use masks, which `--masks off` then zeroes."""


class Memory(Section):
    flash: Extent = Field(default_factory=lambda: Extent(start=0x0800_0000, size=MIB))
    ram: Extent = Field(default_factory=lambda: Extent(start=0x2000_0000, size=128 * 1024))
    """Holds the lab's buffers and the stack, besides the ELF's own data."""
    flash_cache: bool = True
    """False if the chip caches no data from flash, so that a secret address there costs no time."""
    regions: list[Region] = []
    """Further memory, such as CCM."""
    peripherals: list[Peripheral] = []
    accelerators: Annotated[list[Accelerator], Field(max_length=4)] = []
    """Modelled peripherals, which take time and leak."""
    rng: Annotated[Rng, or_just(Rng, "start", int, str)] | None = None
    """Where an STM32 random number generator is, fed from the seed."""


class Stub(RandomSource):
    action: Annotated[Literal["return", "randombytes", "random_word"], AnyCase] = "return"
    returns: DoubleWord | None = None
    pointer: Register | None = None
    """For `randombytes`: the register with the address. By default its type tells, or else r0."""
    length: Register | None = None
    """Likewise the one with the count of bytes, or else r1."""
    masking: bool = True


class KnownAnswer(Section):
    inputs: dict[str, Hex]
    """By buffer. Others take their fixed value."""
    outputs: Annotated[dict[str, Hex], Field(min_length=1)]
    """What these buffers must hold afterwards."""


class Manifest(Call):
    """One operation of one firmware image."""

    format_version: Literal[1] = 1
    description: str = ""
    elf: Path | None = None
    """An ELF, an object file, an archive, an Intel HEX file or a raw binary."""
    base: Address | None = None
    """Where a raw binary is loaded."""
    sources: list[Path] = []
    """C, C++ and assembly files to compile, and objects and archives to link, instead of `elf`."""
    includes: list[Path] = []
    defines: dict[str, int | str] = {}
    cflags: list[str] = []
    """Further flags for the compiler, which runs in the manifest's folder."""
    core: Core = DEFAULT_CORE
    startup: bool = True
    """Whether the lab runs constructors and the linker's data tables, and refuses unfilled RAM."""
    boot: Address | str | None = None
    """Runs from reset to here, once and unobserved. Without `call`, each trace goes on from it."""
    stop: Address | str | None = None
    """A call ends when it comes here."""
    then: Calls = []
    """Calls that follow `call`, and are observed with it."""
    setup: Calls = []
    """Functions that run before `call`, unobserved."""
    window: str | None = None
    """A function or `start..end`; `#n` after either picks the n-th passage."""
    order: Annotated[int, Field(ge=1, le=3)] | None = None
    """The order that the gate tests, for code that splits a whole secret into shares itself."""
    leave_out: list[str] = []
    """Functions or ranges that give no samples, with all that they call."""
    declassify: dict[str, Declassifications] = {}
    """By function, `file:line` or `start..end`."""
    returns: Annotated[
        list[Word], BeforeValidator(listed, json_schema_input_type=Word | list[Word])
    ] = []
    """What the call must return, or a list of such values. `check` enforces it."""
    known_answer: KnownAnswer | None = None
    """A test vector that `check` runs."""
    max_instructions: Annotated[Integer, Field(gt=0, le=1 << 40)] = 20_000_000
    chain: Annotated[int, Field(ge=1, le=128)] = 1
    """How many calls in a row hand on the `carried` buffers, before a fresh start."""
    generator: str | None = None
    """`file.py:function` or `module:function`, which makes inputs from a `leaklab.Draw`."""
    oracle: str | None = None
    """Likewise a function from the buffers and `defines` to the right outputs, for `check` too."""
    scheme: str | None = None
    """Whose attacks apply. By default the buffers' names and sizes tell."""
    buffers: dict[str, Buffer] = {}
    structs: dict[str, Struct] = {}
    """Buffers that lie together in memory."""
    serial: Serial | None = None
    memory: Memory = Field(default_factory=Memory)
    stubs: dict[str, Annotated[Stub, shorthand(Stub, _stub)]] = {}

    @property
    def ports(self) -> dict[str, Port]:
        ends = {"receive": self.serial.receive, "send": self.serial.send} if self.serial else {}
        return {key: port for key, port in ends.items() if port}

    @property
    def sizes(self) -> dict[str, int]:
        return {name: buffer.size for name, buffer in self.buffers.items()}

    @model_validator(mode="before")
    @classmethod
    def _going_on_from_boot(cls, table: Any) -> Any:
        return {"call": table["boot"], **table} if "boot" in table else table

    @property
    def reasons(self) -> dict[str, str]:
        return {name: "; ".join(e.reason for e in each) for name, each in self.declassify.items()}

    def may_return(self, word: int) -> bool:
        return not self.returns or any((word - value) % (1 << 32) == 0 for value in self.returns)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.elf is None) == (not self.sources):
            raise ValueError("give either `elf` or `sources`")
        carried = [buffer for buffer in self.buffers.values() if buffer.carried]
        if bool(carried) != (self.chain > 1):
            raise ValueError("`carried` buffers and a `chain` of at least 2 need each other")
        for name, buffer in self.buffers.items():
            leader = self.buffers.get(buffer.grows_with or "")
            if buffer.grows_with and not (leader and leader.max_size):
                raise ValueError(f"`grows_with` of {name!r} must name a buffer with a `max_size`")
        return self
