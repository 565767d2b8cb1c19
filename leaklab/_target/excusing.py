"""The manifest's tables on secrecy: of what is drawn at random, and of what is excused."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from leaklab._support.schema import AnyCase, Integer, Section

Argument = Literal[0, 1, 2, 3]
Kind = Annotated[Literal["power", "branch", "latency", "address"], AnyCase]


class RandomSource(Section):
    role: Annotated[Literal["secret", "random", "public"], AnyCase] = "secret"
    """Whether the timing check follows what it gives: `secret` for nonces and keys, else masks."""
    buffer: str | None = None
    """Hands out this buffer's bytes in order, which then have that buffer's role."""

    @model_validator(mode="after")
    def _one_role(self) -> Self:
        if self.buffer and self.role != "secret":
            raise ValueError("with `buffer`, give the `role` to that buffer")
        return self


class PublicValue(Section):
    """Give one of `result`, `argument`, `pointer`, `buffer` and `symbol`."""

    result: Literal[1, 2] | None = None
    """So many words of the return value."""
    argument: Argument | None = None
    """Which argument is itself public, on entry."""
    pointer: Argument | None = None
    """Which argument is the address of the public bytes."""
    buffer: str | None = None
    symbol: str | None = None
    offset: Annotated[Integer, Field(ge=0, lt=1 << 32)] = 0
    size: Annotated[Integer, Field(gt=0, lt=1 << 32)] | None = None
    """In bytes; by default the rest of the buffer or symbol."""
    length: Argument | None = None
    """Which argument is the count of bytes, in place of `size`."""
    at: Annotated[Literal["entry", "return"], AnyCase] = "return"
    """From when the bytes are public."""

    @model_validator(mode="after")
    def _one_value(self) -> Self:
        places = (self.pointer, self.buffer, self.symbol)
        if sum(each is not None for each in (self.result, self.argument, *places)) != 1:
            raise ValueError("give one of `result`, `argument`, `pointer`, `buffer` and `symbol`")
        if places == (None,) * 3 and self.model_fields_set & {"offset", "size", "length", "at"}:
            raise ValueError("`result` and `argument` take no `offset`, `size`, `length` or `at`")
        if self.size and self.length is not None:
            raise ValueError("give `size` or `length`, not both")
        if self.pointer is not None and not self.size and self.length is None:
            raise ValueError("a `pointer` needs a `size`, or the argument that is its `length`")
        return self


def _result(value: Any) -> Any:
    return {"result": 1} if isinstance(value, str) and value.lower() == "result" else value


def listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class Declassified(Section):
    reason: Annotated[str, Field(pattern=r"\S")]
    callees: bool = False
    """Also excuse what this code calls, inlined or not, on those calls alone."""
    kind: Annotated[
        list[Kind], BeforeValidator(listed, json_schema_input_type=Kind | list[Kind])
    ] = []
    """Only findings of these kinds; by default all."""
    called_from: str | None = None
    """Only on calls that came through this function, `file:line` or `start..end`."""
    public: (
        Annotated[
            PublicValue,
            BeforeValidator(_result, json_schema_input_type=PublicValue | Literal["result"]),
        ]
        | None
    ) = None
    """Excuses no code. It makes a value of this function public to the timing check."""

    @model_validator(mode="after")
    def _code_or_value(self) -> Self:
        if self.public and (self.callees or self.kind):
            raise ValueError("`public` excuses a value, so it takes no `callees` or `kind`")
        return self


def _entries(value: Any) -> Any:
    return [{"reason": each} if isinstance(each, str) else each for each in listed(value)]


#: One excuse or several, each a table or just its reason.
Declassifications = Annotated[
    list[Declassified],
    BeforeValidator(_entries, json_schema_input_type=str | Declassified | list[str | Declassified]),
]
