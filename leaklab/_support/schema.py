"""What the manifest, model and baseline formats have in common."""

from __future__ import annotations

import re
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from leaklab._support.files import suggest
from leaklab.errors import LeaklabError


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    is_hex = isinstance(value, str) and re.fullmatch(r"\s*0[xX][0-9a-fA-F_]+\s*", value)
    return int(str(value), 16) if is_hex else value


#: Marks a choice among words, whose case does not matter.
AnyCase = BeforeValidator(_lower)
Integer = Annotated[int, BeforeValidator(_number)]


class Section(BaseModel):
    """A table in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


S = TypeVar("S", bound=Section)


def validate(schema: type[S], content: Mapping[str, Any], path: Path, newest: int = 1) -> S:
    """Check `content`, or raise one message that names the key at fault."""
    version = content.get("format_version", 1)
    if isinstance(version, int) and version > newest:
        raise LeaklabError(f"{path} has format version {version}; upgrade leaklab to read it")
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        key = ".".join(_path_in(content, problem["loc"], problem["type"] == "missing"))
        if problem["type"] == "extra_forbidden":
            message = f"unknown key {key!r}" + suggest(str(problem["loc"][-1]), _keys(schema))
        elif problem["type"] == "missing":
            message = f"the key {key!r} is missing"
        else:
            reason = problem["msg"].removeprefix("Value error, ")
            message = f"{key}: {reason}" if key else reason
        raise LeaklabError(f"{path}: {message}") from error


def _path_in(content: Any, location: tuple[int | str, ...], missing: bool) -> list[str]:
    """The parts of `location` that the user wrote, without the names of union members."""
    parts = []
    for part in location:
        try:
            content = content[part]
        except (LookupError, TypeError):
            continue
        parts.append(str(part))
    return [*parts, str(location[-1])] if missing else parts


def _keys(kind: Any) -> list[str]:
    if isinstance(kind, type) and issubclass(kind, Section):
        fields = kind.model_fields
        names = [field.alias or name for name, field in fields.items()]
        return [*names, *(key for field in fields.values() for key in _keys(field.annotation))]
    return [key for argument in typing.get_args(kind) for key in _keys(argument)]
