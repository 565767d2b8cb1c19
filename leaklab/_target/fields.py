"""The kinds of value that a manifest's tables share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from leaklab._support.files import MIB, parse_hex
from leaklab._support.schema import AnyCase, Integer, Section

MOST_RAM = 16 * MIB
MOST_FLASH = 64 * MIB


def _hex(value: object) -> bytes:
    if not isinstance(value, str):
        raise ValueError("write the hex digits in quotes")
    return parse_hex(value)


def shorthand(table: type[Section], expand: Callable[[Any], Any]) -> BeforeValidator:
    return BeforeValidator(expand, json_schema_input_type=table | int | str)


def or_just(table: type[Section], key: str, *kinds: type) -> BeforeValidator:
    """Let a lone value stand for a table with that one key."""
    return shorthand(table, lambda value: {key: value} if isinstance(value, kinds) else value)


Hex = Annotated[
    bytes,
    PlainValidator(_hex),
    PlainSerializer(lambda value: value.hex()),
    WithJsonSchema({"type": "string"}),
]
Address = Annotated[Integer, Field(ge=0, lt=1 << 32)]
Word = Annotated[Integer, Field(ge=-(1 << 31), lt=1 << 32)]
DoubleWord = Annotated[Integer, Field(ge=-(1 << 63), lt=1 << 64)]
Size = Annotated[Integer, Field(gt=0, le=MOST_RAM)]
Role = Annotated[Literal["secret", "public", "random", "output"], AnyCase]
Register = Literal[0, 1, 2, 3]
