"""From a function's type to the `args` and buffers that call it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from leaklab._starter.draft import Invocation
from leaklab._target.signatures import (
    Member,
    Placed,
    Signature,
    Type,
    place_arguments,
    pointer_to,
    result_place,
)

GUESSED_SIZE = 16
_ROLES = {
    "random": re.compile(r"rand|rnd|mask(?!ed)|coin|entropy|^r$", re.IGNORECASE),
    "secret": re.compile(
        r"key|secret|priv|share|passw|scalar|seed|^(sk|dk|rk|k|pin)$", re.IGNORECASE
    ),
}
_OUTPUT = re.compile(r"out|dst|dest|res", re.IGNORECASE)
_LENGTH = re.compile(r"len|size|count|bytes|^n$", re.IGNORECASE)
_LARGEST_BY_VALUE = 512
BYTES = pointer_to(Type("unsigned", 1, 1))
#: For a function that the image does not describe.
UNDESCRIBED = Signature(tuple(Member(f"arg{index}", 0, BYTES) for index in range(4)), Type("void"))


def guess_role(name: str, *, is_written: bool = True) -> str:
    if is_written and _OUTPUT.search(name):
        return "output"
    return next((role for role, pattern in _ROLES.items() if pattern.search(name)), "public")


def invoke(
    entry: str | int, signature: Signature, hard_float: bool, roles: Mapping[str, str] | None = None
) -> Invocation:
    """`roles` are those of a known interface, where `null` stands for no buffer."""
    placed = [part for each in place_arguments(signature, hard_float) for part in _opened(each)]
    names: list[str] = []
    for index, each in enumerate(placed):
        names.append(each.name if each.name and each.name not in names else f"arg{index}")
    placed = [each._replace(name=name) for each, name in zip(placed, names, strict=True)]
    known = roles or _guess_roles(placed)
    made = Invocation({"call": entry})
    banks: dict[bool, dict[int, Any]] = {False: {}, True: {}}
    for each in placed:
        words = _words(each, known, made, placed)
        banks[each.is_float] |= dict(enumerate(words, each.first))
    made.keys["args"] = _listed(banks[False], 0)
    if banks[True]:
        made.keys["floats"] = _listed(banks[True], 0.0)
    where, result = result_place(signature, hard_float), signature.result
    if where == "float" or (where == "core" and result.size > 4):
        made.keys["float_result" if where == "float" else "result"] = "returned"
        made.buffers["returned"] = {"size": result.size, "role": "output"}
    if signature.is_rust:
        made.notes.append("Rust promises no calling convention; these follow what rustc does now.")
    if signature.is_altered:
        made.notes.append("The compiler changed this function's parameters; make it extern.")
    return made


def _opened(placed: Placed) -> list[Placed]:
    """A structure that holds pointers is passed member by member, so that each gets a buffer."""
    members = placed.type.scalars
    if not any(member.type.pointee for member in members):
        return [placed]
    return [
        Placed(f"{placed.name}_{name or offset}", kind, False, placed.first + offset // 4)
        for name, offset, kind in members
        if offset % 4 == 0
    ]


def _guess_roles(placed: list[Placed]) -> dict[str, str]:
    """For the parameters that get a buffer."""
    roles, plain = {}, []
    for name, kind, _, _ in placed:
        role = guess_role(name, is_written=bool(kind.pointee and not kind.pointee.is_const))
        if kind.pointee:
            roles[name] = role
        elif kind.size <= _LARGEST_BY_VALUE and not (kind.is_integer and _LENGTH.search(name)):
            plain.append(name)
            if role != "public" or kind.kind == "aggregate":
                roles[name] = role
    if "secret" not in roles.values():
        inputs = [name for name, role in roles.items() if role == "public"]
        roles |= dict.fromkeys(inputs or (name for name in plain if name not in roles), "secret")
    return roles


def _words(
    each: Placed, roles: Mapping[str, str], made: Invocation, every: list[Placed]
) -> list[Any]:
    name, kind, is_float, _ = each
    if roles.get(name) == "null":
        return [0]
    if pointee := kind.pointee:
        is_whole = pointee.size and (pointee.kind == "aggregate" or _LENGTH.search(name))
        size = pointee.size if is_whole else GUESSED_SIZE * max(pointee.size, 1)
        made.buffers[name] = {"size": size, "role": roles[name]}
        if not is_whole:
            made.unsized[name] = max(pointee.size, 1)
        made.remarks[name] = "the role is a guess" if is_whole else "size and role are guesses"
        return [name]
    if name in roles:
        made.buffers[name] = {"size": kind.size, "role": roles[name]}
        made.remarks[name] = "passed by value; the role is a guess"
        if kind.kind == "signed" and kind.size < 4:
            return [f"signed({name}[0])"]
        return [f"{name}[{index}]" for index in range(-(-kind.size // 4))]
    value: Any = 1.0 if kind.kind == "float" else GUESSED_SIZE if _LENGTH.search(name) else 0
    stem = re.sub(r"_?len(gth)?$", "", name)
    if measured := next((p.type.pointee for p in every if p.name == stem), None):
        made.unsized.pop(stem, None)
        value = f"len({stem})" if measured.size <= 1 else value
    else:
        made.notes.append(
            f"{name} = {value} is a guess. To make it secret, pass a buffer's words: key[0]."
        )
    if kind.size == 8 and kind.is_integer:
        return [{"int64": value}, None]
    if kind.kind == "float" and is_float:
        return [{"double": value}, None] if kind.size == 8 else [value]
    if kind.kind == "float":
        # As bits, since hard float passes one here too once its own registers are full.
        return [0, 0x3FF0_0000] if kind.size == 8 else [0x3F80_0000]
    return [value] if kind.size <= 4 else []


def _listed(words: dict[int, Any], unused: float) -> list[Any]:
    """None stands for the second word of an entry that takes two."""
    every = (words.get(index, unused) for index in range(max(words, default=-1) + 1))
    return [word for word in every if word is not None]
