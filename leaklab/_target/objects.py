"""Compiles one source file, unless the cache has an object from the very same text."""

from __future__ import annotations

import functools
import importlib.resources
import json
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from leaklab._support import ledger
from leaklab._support.cache import cached, digest
from leaklab.errors import LeaklabError

_LINE_MARKER = re.compile(rb'^# \d+ "((?:[^"\\]|\\.)+)"', re.MULTILINE)
#: The name is empty where a macro or joined strings hide it.
_ASSEMBLER_INCLUDE = re.compile(
    rb'\.(?:include|incbin)\b(?:\s*\\?"([^"\\\n]+)\\?")?', re.IGNORECASE
)
_GIVEN_MACROS = re.compile(rb'^# \d+ "<command.line>".*\n(?:#define .*\n)*', re.MULTILINE)
_SEARCH_VARIABLES = ("CPATH", "C_INCLUDE_PATH")


@dataclass(frozen=True)
class Unit:
    """One source file and how to compile it."""

    source: Path
    command: Sequence[str]
    identity: str
    """Of the installed compiler."""
    folder: Path | None = None
    """Where the compiler runs, and so what relative flags mean. By default, beside the source."""
    bundle: str | None = None
    """`bundle_digest()`, if the unit reads no file of the user's. A hit then starts no program."""
    _run_ledger: ledger.Ledger = field(init=False, default_factory=ledger.current, compare=False)
    """Units are built on other threads."""

    def build(self) -> tuple[Path, list[Path]]:
        """The object file, and every file that goes into it."""
        key, files = self._remembered_survey(self.bundle) if self.bundle else self._survey()
        with ledger.one_run(self._run_ledger):
            ledger.note_input(*files)
        built = cached("firmware", key, ".o", lambda path: self.run("-c", "-o", str(path)))
        return built, [Path(name) for name in files]

    def as_llvm(self) -> str:
        """For Clang alone."""
        return self.run("-S", "-emit-llvm", "-g0", "-o", "-").decode(errors="replace")

    def _survey(self) -> tuple[str | None, list[str]]:
        """A key for all that the compiler would read, if that can be told, and the files."""
        own = self.source.read_bytes()
        # -dD keeps the predefined macros, which tell compilers behind one wrapper apart.
        text = own if self.source.suffix == ".s" else self.run("-E", "-dD")
        names = (name.decode("unicode_escape") for name in set(_LINE_MARKER.findall(text)))
        marked = (self._folder / os.fsdecode(name.encode("latin-1")) for name in names)
        included, is_whole = self._assembler_includes(text)
        files = {self.source, *included, *(path for path in marked if path.is_file())}
        recipe = self._recipe
        if self.bundle:
            # Variants then share the objects in which their macros make no difference.
            recipe = [word for word in recipe if not word.startswith("-D")]
            text = _GIVEN_MACROS.sub(b"", text)
        key = digest(*recipe, own, text, *included.values())
        return key if is_whole else None, sorted(map(str, files))

    def _remembered_survey(self, bundle: str) -> tuple[str | None, list[str]]:
        key = digest(bundle, *self._recipe, *(os.getenv(name, "") for name in _SEARCH_VARIABLES))
        kept = cached(
            "firmware", key, ".json", lambda to: to.write_text(json.dumps(self._survey()))
        )
        object_key, files = json.loads(kept.read_text())
        return object_key, files

    def _assembler_includes(self, text: bytes) -> tuple[dict[Path, bytes], bool]:
        """What `.include` and `.incbin` read behind the preprocessor, and whether that is all."""
        words = self._arguments
        joined = [f"-I{after}" if word == "-I" else word for word, after in pairwise([*words, ""])]
        search = [self._folder, *(self._folder / w[2:] for w in joined if w.startswith("-I"))]
        found: dict[Path, bytes] = {}
        texts, is_whole = [text], True
        for each in texts:  # Grows while it is walked, so nested includes are found.
            for name in _ASSEMBLER_INCLUDE.findall(each):
                places = [(folder / os.fsdecode(name)).resolve() for folder in search]
                if not (path := next(filter(Path.is_file, places), None)):
                    is_whole = False
                elif path not in found:
                    found[path] = path.read_bytes()
                    texts.append(found[path])
        return found, is_whole

    @property
    def _folder(self) -> Path:
        return self.folder or self.source.parent

    @property
    def _arguments(self) -> list[str]:
        # The assembler does not look for `.include` files beside the source.
        return [*self.command, f"-I{self.source.parent}", str(self.source)]

    @property
    def _recipe(self) -> list[str]:
        return [self.identity, str(self._folder), *self._arguments]

    def run(self, *action: str) -> bytes:
        """What the compiler prints, when given these further flags."""
        return run_tool([*self._arguments, *action], f"cannot compile {self.source}", self._folder)


@functools.cache
def bundle_folder() -> Path:
    return Path(str(importlib.resources.files("leaklab._targets"))).resolve()


def marks_folder() -> Path:
    """Of the header with which firmware marks memory as public or secret."""
    return bundle_folder() / "common" / "marks"


def bundle_digest() -> str:
    """Changes with any of the firmware sources that come with the package."""
    found = (Path(folder, name) for folder, _, names in os.walk(bundle_folder()) for name in names)
    paths = sorted((path for path in found if path.suffix != ".pyc"), key=str)
    return digest(*(part for p in paths if p.is_file() for part in (str(p), p.read_bytes())))


def run_tool(command: Sequence[str], failure: str, folder: Path | None = None) -> bytes:
    result = subprocess.run(command, capture_output=True, cwd=folder, check=False)
    if result.returncode != 0:
        said = (result.stderr or result.stdout).decode(errors="replace").strip()
        raise LeaklabError(f"{failure}:\n{said}")
    return result.stdout
