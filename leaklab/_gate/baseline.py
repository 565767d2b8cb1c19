"""What a baseline holds: findings that someone has reviewed, and how far the review went."""

from __future__ import annotations

import posixpath
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from leaklab._findings.finding import Kind
from leaklab._support.schema import AnyCase, Integer, Section

VERSION = 2
#: For each component of a path. Code that leaks at more instructions than this is not masked.
MOST_GAPS = 4


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


Sizes = Annotated[list[FiniteFloat], Field(min_length=1), BeforeValidator(_listed)]


class Route(Section):
    """One call path on which an entry was reviewed, and how much leaked there."""

    callers: list[str] | Annotated[Literal["any"], AnyCase] = []
    """Innermost first, each as `function: the text of its call`."""
    depth: int = 0
    """How many of the calls were not inlined."""
    instructions: int = 1
    visits: int = 0
    order: int = 1
    gaps: dict[str, Sizes] = {}
    """By component, those of the few strongest instructions, largest first. Each is the largest
    over the section's classes."""
    secrets: list[str] = []
    forced: bool = False


class Entry(Section):
    """A statement, described without addresses or line numbers so that it survives other changes.

    Where there is no source it is one instruction instead.
    """

    kind: Annotated[Kind, AnyCase]
    function: str
    inlined_in: list[str] = []
    """Narrows a route whose callers are `any`."""
    file: str = ""
    source: str = ""
    code: str = ""
    """A digest of the instructions that leak, by which a reworded line is recognised."""
    instruction: str = ""
    after: str = ""
    """The instruction before it, which with `offset` tells look-alikes apart."""
    offset: Integer = 0
    reason: str = ""
    paths: list[Route] = []


class Key(NamedTuple):
    """What was checked."""

    name: str
    build: str
    test: str

    def normal(self) -> Key:
        """The same however it was typed. Only a file's name keeps its case."""
        parts = (" ".join(part.lower().split()) for part in self.test.split(","))
        return Key(
            posixpath.normpath(self.name.strip().replace("\\", "/")),
            " ".join(self.build.lower().split()),
            ", ".join(filter(None, parts)),
        )

    def __str__(self) -> str:
        return f"{self.name} ({self.build}; {self.test})"


class Covered(Section):
    """The code that handled the secret."""

    instructions: int = 0
    functions: list[str] = []


class Reviewed(Section):
    name: str
    build: str
    test: str
    call: str = ""
    instructions: FiniteFloat = 0
    cycles: FiniteFloat = 0
    order: int = 1
    """The highest that was tested."""
    classes: list[str] = []
    """The input classes in which the gaps were measured."""
    only_tests: list[str] = []
    """If the review saw less than `check` now tests: what it saw, such as `moment 1`."""
    covered: Covered = Covered()
    findings: Annotated[list[Entry], Field(alias="finding")] = []

    @model_validator(mode="after")
    def _entries_have_paths(self) -> Self:
        for entry in (entry for entry in self.findings if not entry.paths):
            raise ValueError(
                f"the finding in {entry.function} has no `paths`, so it excuses nothing"
            )
        return self

    @property
    def key(self) -> Key:
        return Key(self.name, self.build, self.test)


class Baseline(Section):
    format_version: Literal[2]
    targets: Annotated[list[Reviewed], Field(alias="target")] = []
