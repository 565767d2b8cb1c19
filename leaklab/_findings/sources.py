"""From the paths in an ELF's debug data to the project's files."""

from __future__ import annotations

import functools
import importlib.resources
import os
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path

from leaklab._support.files import read_text
from leaklab.errors import LeaklabError

_SUFFIXES = {".c", ".h", ".s", ".sx", ".inc", ".i", ".asm", ".cc", ".cpp", ".cxx", ".hpp", ".hh"}
_SUFFIXES |= {".rs", ".zig"}


def project_root() -> Path:
    """The root of the repository that holds the working folder, or else that folder."""
    here = Path.cwd().resolve()
    return next((each for each in (here, *here.parents) if (each / ".git").exists()), here)


def short_path(file: str) -> str:
    """Relative to the working folder if it lies below it."""
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else file


def _slashed(file: str) -> str:
    return posixpath.normpath(file.replace("\\", "/"))


class Sources:
    """Paths come from the ELF, which is untrusted. So only source files are read, and only below
    the project's root, the manifest's folder, the bundled targets and the folders in `moved`."""

    def __init__(self, manifest: Path, moved: Mapping[str, Path] | None = None) -> None:
        """`moved` gives, for a folder on the machine that built the ELF, where it is here."""
        pairs = ((_slashed(old).rstrip("/"), new.resolve()) for old, new in (moved or {}).items())
        self._moved = sorted(pairs, key=lambda pair: -len(pair[0]))
        self.root = project_root()
        self._bundled = Path(str(importlib.resources.files("leaklab._targets"))).resolve()
        folder = manifest.resolve().parent
        self._homes = list(dict.fromkeys([folder, Path.cwd().resolve(), self.root]))
        self._allowed = [*self._homes, self._bundled, *(new for _, new in self._moved)]
        self._is_bundled = folder.is_relative_to(self._bundled)
        self._remember()

    def _remember(self) -> None:
        self.local = functools.cache(self._local)
        self.lines = functools.cache(self._lines)
        self.shown = functools.cache(self._shown)
        self.is_own = functools.cache(self._is_own)

    def __getstate__(self) -> dict[str, object]:
        """A result may cross to another process, which a cache cannot."""
        return {name: value for name, value in vars(self).items() if not callable(value)}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._remember()

    def _local(self, file: str) -> Path | None:
        """Where the file is on this machine, with links resolved."""
        name = _slashed(file)
        for old, new in self._moved:
            # Windows, whose paths start with a drive, ignores case.
            fold = str.lower if old[1:2] == ":" else str
            if fold(name).startswith(f"{fold(old)}/"):
                return self._first_file([new / name[len(old) + 1 :]])
        # Built elsewhere, it is the project's file that shares the longest ending with it.
        parts = name.strip("/").split("/")
        endings = (home.joinpath(*parts[n:]) for n in range(len(parts)) for home in self._homes)
        return self._first_file([Path(file), *endings])

    @staticmethod
    def _first_file(paths: Sequence[Path]) -> Path | None:
        # Unlike Path.is_file, this takes a name that is too long for no file.
        return next((path.resolve() for path in paths if os.path.isfile(path)), None)  # noqa: PTH113

    def _lines(self, file: str | None) -> Sequence[str]:
        path = self.local(file) if file else None
        if not path or path.suffix.lower() not in _SUFFIXES:
            return []
        if not any(path.is_relative_to(root) for root in self._allowed):
            return []
        try:
            return read_text(path, "source file").replace("\r\n", "\n").split("\n")
        except LeaklabError:
            return []

    def line(self, file: str | None, number: int | None) -> str:
        lines = self.lines(file)
        return lines[number - 1] if number and number <= len(lines) else ""

    def in_project(self, file: str | None) -> str | None:
        """The path from the project's root, if the file is there."""
        path = self.local(file) if file else None
        if path and path.is_relative_to(self.root):
            return path.relative_to(self.root).as_posix()
        return None

    def _shown(self, file: str) -> str:
        if not (path := self.local(file)):
            return _slashed(file)
        if path.is_relative_to(self._bundled) and not path.is_relative_to(self.root):
            return f"leaklab:{path.relative_to(self._bundled).as_posix()}"
        for root in (self.root, self._homes[0]):
            if path.is_relative_to(root):
                return path.relative_to(root).as_posix()
        return str(path)

    def _is_own(self, file: str | None) -> bool:
        """Whether the user wrote it, and not a toolchain or this lab for its runtime."""
        path = self.local(file) if file else None
        if not path or not any(path.is_relative_to(root) for root in self._allowed):
            return False
        if path.is_relative_to(self._bundled):
            return self._is_bundled and not path.is_relative_to(self._bundled / "common/runtime")
        return True
