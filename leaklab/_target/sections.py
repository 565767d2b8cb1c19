"""The manifest's tables for calls, the serial line and structures."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from leaklab._support.schema import Integer, Section
from leaklab._target.fields import Address, DoubleWord, Register, Size, Word, or_just


def _only_floats(value: object) -> object:
    if not isinstance(value, float):
        raise ValueError("expected a number of 32 bits, a name or a table")
    return value


class Int64(Section):
    int64: DoubleWord | str
    """A number, or `len(NAME)`. It takes two words, from an even one."""


class Double(Section):
    double: float
    """It takes two words, from an even one."""


class Call(Section):
    call: Address | str
    args: Annotated[
        list[Word | str | Annotated[float, BeforeValidator(_only_floats)] | Int64 | Double],
        Field(max_length=256),
    ] = Field(default=[])
    """r0 to r3, then the stack."""
    floats: Annotated[list[float | str | Double], Field(max_length=16)] = Field(default=[])
    """s0 to s15, for firmware built with hard float."""
    result: str | None = None
    """A buffer that takes what it returns in r0 and the registers after."""
    float_result: str | None = None
    """Likewise from s0."""


Calls = list[Annotated[Call, or_just(Call, "call", int, str)]]


class Port(Section):
    at: Address | str
    """A function, or the address of a UART's data register."""
    pointer: Register | None = None
    """For a function that moves several bytes: the register that holds their address."""
    length: Register | None = None
    """And the one that holds their number. By default its type tells both."""
    returns: Word = 0


class Serial(Section):
    receive: Annotated[Port, or_just(Port, "at", int, str)]
    input: Annotated[str, Field(min_length=1)]
    """What the firmware receives. `{NAME}` is a buffer's bytes, and `{NAME:hex}` its digits."""
    send: Annotated[Port, or_just(Port, "at", int, str)] | None = None
    output: str = ""
    """What it must send, in the same form. The buffers that it names are filled."""


class Struct(Section):
    fields: Annotated[list[Size | str], Field(min_length=1)]
    """Buffers, one directly after another. A number stands for so many bytes of padding."""
    count: Annotated[Integer, Field(ge=1)] = 1
    """Makes it an array, whose every element holds its part of each buffer."""
    symbol: Address | str | None = None
    """A global, or an address, to use instead of a place that the lab picks."""


class Rotation(Section):
    bits: Annotated[int, Field(gt=-64, lt=64)]
    """Share n is stored rotated left by n times as many bits."""
    width: Literal[1, 2, 4, 8] = 4
    """Bytes of each little-endian word that is rotated."""
