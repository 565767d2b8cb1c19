"""Results go to standard output and progress to standard error, always as plain text."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from leaklab._support.files import printable, to_json
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    from leaklab._simulation.setup import Progress


def emit(text: str, stream: TextIO) -> None:
    """A closed pipe or a full disk shows here, and not once more as Python exits."""
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def _show_text(text: str) -> None:
    try:
        emit(text, sys.stdout)
    except OSError as error:
        raise LeaklabError(f"cannot write to standard output: {error.strerror}") from error


def show(*lines: str) -> None:
    _show_text("\n".join(map(printable, lines)) + "\n")


def show_json(content: object) -> None:
    _show_text(to_json(content))


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


@contextmanager
def progress_bar(what: str) -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), transient=True) as bars:
        task = bars.add_task(escape(printable(what)), total=None)
        yield lambda done, planned: bars.update(task, completed=done, total=planned)
