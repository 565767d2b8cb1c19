"""Writes `commands.md` and `functions.md` from the code."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

import leaklab
from leaklab._cli import app

_MADE = "`make manual` writes this page from the code."


def _text(words: str | None) -> str:
    """Safe in a table's cell."""
    return " ".join((words or "").split()).replace("|", r"\|").replace("<", "&lt;")


def _row(parameter: Any) -> str:
    name, value = parameter.opts[0], parameter.metavar or ""
    shown = f"{name} {value}" if name.startswith("-") else value or name.upper()
    default = getattr(parameter.default, "value", parameter.default)
    is_said = isinstance(default, str | int | float) and not isinstance(default, bool)
    is_said &= "Default" not in (parameter.help or "")
    words = _text(parameter.help) + f" Default: {default}." * is_said
    # Within code, only HTML can hold a bar in every kind of Markdown table.
    return f"| <code>{shown.strip().replace('|', '&#124;')}</code> | {words.strip()} |"


def commands() -> Iterator[str]:
    yield f"# Commands\n\n{_MADE} `leaklab COMMAND --help` says the same.\n"
    group: Any = get_command(app)
    for name, command in group.commands.items():
        yield f"## {name}\n\n{inspect.cleandoc(command.help)}\n"
        if rows := [_row(each) for each in command.params if not each.hidden]:
            yield "\n".join(["| Argument | Meaning |", "|---|---|", *rows, ""])


def _signature(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    text = str(inspect.Signature([each for each in bare if each.name != "self"]))
    return name + (text if len(text) < 80 else re.sub(r", ", ",\n    ", f"(\n    {text[1:-1]}\n)"))


def _members(kind: type) -> Iterator[str]:
    if dataclasses.is_dataclass(kind):
        names = (each.name for each in dataclasses.fields(kind) if not each.name.startswith("_"))
        yield f"Fields: {', '.join(f'`{name}`' for name in names)}.\n"
    for name, member in inspect.getmembers(kind):
        is_method = inspect.isfunction(member)
        if not name.startswith("_") and (is_method or isinstance(member, property)):
            yield f"- `{name}{'()' * is_method}` {_text(member.__doc__)}".rstrip()


def functions() -> Iterator[str]:
    yield f"# Functions\n\n{_MADE} [Python](python.md) has examples. `**options` stands for the"
    yield "further flags of the [command](commands.md) of that name, with `_` for `-`.\n"
    for name in sorted(leaklab.__all__, key=lambda name: (name[0].isupper(), name)):
        member = getattr(leaklab, name)
        yield f"## {name}\n"
        if not inspect.isclass(member):
            yield f"```python\n{_signature(f'leaklab.{name}', member)}\n```\n"
        # A dataclass without a description is given its signature as one.
        if (words := inspect.cleandoc(member.__doc__ or "")) and not words.startswith(f"{name}("):
            yield f"{words}\n"
        if inspect.isclass(member):
            yield "\n".join([*_members(member), ""])


def pages() -> dict[str, str]:
    return {
        f"{make.__name__}.md": "\n".join(make()).rstrip() + "\n" for make in (commands, functions)
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parents[1] / name).write_text(text, "utf-8")
