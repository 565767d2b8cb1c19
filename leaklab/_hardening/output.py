"""The folder that `harden` writes: an assembly file for each source, and a manifest for them."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit

from leaklab._hardening.assembly.writing import MARK, Text
from leaklab._hardening.record import Change
from leaklab._support.files import printable, write_text
from leaklab._support.ledger import check_output
from leaklab._target.catalogue import merged_table
from leaklab._target.compiler import machine_flags
from leaklab._target.target import Target
from leaklab.errors import LeaklabError

_HEADER = "Written by `leaklab harden`, which will overwrite it."


class Output:
    def __init__(self, folder: Path, sources: Sequence[Path]) -> None:
        """Refuses at once a folder in which a file of the user's would be lost."""
        self.folder, self.manifest, self._sources = folder, folder / "hardened.toml", sources
        self.files: list[Path] = []
        for source in sources:
            stems = itertools.chain(
                (source.stem, f"{source.parent.name}-{source.stem}"),
                (f"{source.stem}-{number}" for number in itertools.count(2)),
            )
            taken = {path.stem.lower() for path in self.files}
            self.files.append(folder / f"{next(s for s in stems if s.lower() not in taken)}.s")
        if folder.exists() and not folder.is_dir():
            raise LeaklabError(f"--out must be a folder, but {folder} is a file")
        for path in (self.manifest, *self.files):
            check_output(path)
            if path.exists() and not (path.is_file() and _is_ours(path)):
                raise LeaklabError(f"{path} was not written by harden; name another folder")

    def write_assembly(self, texts: Sequence[Text]) -> list[Change]:
        # Until the new manifest is there, none may vouch for these files.
        self.manifest.unlink(missing_ok=True)
        changes = []
        for source, path, text in zip(self._sources, self.files, texts, strict=True):
            write_text(path, f"@ {_HEADER} From {printable(source.name)}.\n{text.plain()}")
            for number, (line, owner) in enumerate(zip(text.lines, text.owners, strict=True), 2):
                code, mark, note = line.partition(MARK)
                if mark and owner is not None:
                    action, _, reason = note.strip().partition(": ")
                    changes.append(
                        Change(str(path), number, " ".join(code.split()), action, reason)
                    )
        return changes

    def write_manifest(self, target: Target, binaries: Sequence[Path]) -> None:
        table = merged_table(target.reference)
        for key in ("includes", "cflags"):
            table.pop(key, None)
        table |= {"core": target.core, "sources": list(map(str, (*binaries, *self.files)))}
        if flags := machine_flags(target.manifest.cflags):
            table["cflags"] = flags
        write_text(self.manifest, f"# {_HEADER}\n{tomlkit.dumps(self._moved(table))}")

    def _moved(self, table: dict[str, Any]) -> dict[str, Any]:
        """With each path relative to the new folder."""

        def relative(path: str) -> str:
            return Path(os.path.relpath(Path(path).resolve(), self.folder.resolve())).as_posix()

        table["sources"] = list(map(relative, table["sources"]))
        for key in ("generator", "oracle"):
            if ".py:" in table.get(key, ""):
                file, _, function = table[key].rpartition(":")
                table[key] = f"{relative(file)}:{function}"
        for buffer in table.get("buffers", {}).values():
            if "file" in buffer:
                buffer["file"] = relative(buffer["file"])
        return table


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return _HEADER.encode() in file.readline(200)
