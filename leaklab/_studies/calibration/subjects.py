"""Makes the source of a mutant: a small part of the bundled firmware, with one fault planted."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from leaklab._support.files import read_text, read_toml, write_text
from leaklab._target.objects import bundle_folder
from leaklab.errors import LeaklabError

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
#: The bundled sources put the braces of a function, and no others, on lines of their own.
_FUNCTION = re.compile(r"^\w[^;{}#]*?\b(\w+)\([^;{}]*\)\n\{\n.*?^\}\n", re.MULTILINE | re.DOTALL)
_ENTRY, _COMMAND = "subject", 0x5A17C3E9

_MANIFEST = """\
format_version = 1
core = "{core}"
sources = {sources}
call = "subject"
args = ["key", "message", "coins", "out"]
{window}
[buffers]
key = {{ size = {key_bytes}, role = "secret", shares = {shares} }}
message = {{ size = 16, role = "public" }}
coins = {{ size = 32, role = "random" }}
out = {{ size = 64, role = "output" }}
command = {{ size = 4, role = "public", symbol = "command" }}
dice = {{ size = 4, role = "random", masking = false, symbol = "dice" }}
"""


class Guard(NamedTuple):
    """When a fault takes effect."""

    condition: str
    opening: tuple[int, int]
    """Values of `command`, and of the low byte of `dice`, that make it true."""


#: `SHUT` makes each false, but the first.
GUARDS = {
    "always": Guard("1", (0, 1)),
    "public bit": Guard("(command & 1)", (1, 1)),
    "public word": Guard(f"(command == {_COMMAND:#x})", (_COMMAND, 1)),
    "one call in 256": Guard("((dice & 255) == 0)", (0, 0)),
}
SHUT = (0, 1)


class Fault(BaseModel):
    """`insert` takes the place of `replace`, or comes `after` that text. It may name `GUARD`."""

    model_config = ConfigDict(extra="forbid")

    kind: str
    insert: str
    after: str = ""
    replace: str = ""

    def planted_in(self, text: str) -> str:
        if (count := text.count(site := self.after or self.replace)) != 1:
            raise LeaklabError(f"a fault's place must occur once, but {site!r} does {count} times")
        return text.replace(site, f"{self.after}\n{self.insert}")


class Subject(BaseModel):
    """One that has shares is tested for power, and any other for timing."""

    model_config = ConfigDict(extra="forbid")

    driver: Path
    shares: int = 1
    key_bytes: int = 16
    window: str | None = None
    defines: dict[str, int] = {}
    """Smaller sizes, in place of the values that the sources give these macros."""
    faults: dict[str, Fault]

    @staticmethod
    def read(path: Path) -> Subject:
        return Subject(driver=path.with_suffix(".c"), **read_toml(path, "subject"))

    def source(self, fault: str | None = None, guard: str = "always") -> str:
        """One file, which holds all that the driver includes and calls."""
        text = _called_only(_flattened(self.driver.with_name("subject.h"), self.driver))
        for name, value in self.defines.items():
            text, count = re.subn(rf"(?m)^#define {name} .*", f"#define {name} {value}", text)
            if not count:
                raise LeaklabError(f"{self.driver} includes nothing that defines {name}")
        if fault:
            text = self.faults[fault].planted_in(text)
        return f"#define GUARD {GUARDS[guard].condition}\n{text}"

    def write(self, manifest: Path, source: str, core: str) -> None:
        assembly = (bundle_folder() / "common" / "masking").glob("*.S") if self.shares > 1 else ()
        write_text(manifest.with_suffix(".c"), source)
        sources = json.dumps(
            [f"{manifest.stem}.c", *sorted(map(str, assembly))], ensure_ascii=False
        )
        window = f'window = "{self.window}"\n' if self.window else ""
        fields = dict(self) | {"core": core, "sources": sources, "window": window}
        write_text(manifest, _MANIFEST.format_map(fields))


def _flattened(*files: Path) -> str:
    seen: set[Path] = set()

    def included(name: str, by: Path) -> str:
        folders = by.parent, bundle_folder() / "common", bundle_folder()
        found = next((folder / name for folder in folders if (folder / name).is_file()), None)
        if not found:
            raise LeaklabError(f"{by} includes {name}, which is not in the bundled sources")
        return whole(found.resolve())

    def whole(path: Path) -> str:
        if path in seen:
            return ""
        seen.add(path)
        return _INCLUDE.sub(lambda line: included(line[1], path), read_text(path, "source"))

    return "".join(whole(path.resolve()) for path in files)


def _called_only(text: str) -> str:
    """Without the functions that nothing needs, which would take time to compile and not link."""
    functions = list(_FUNCTION.finditer(text))
    rest = re.sub(r"/\*.*?\*/", "", _FUNCTION.sub("", text), flags=re.DOTALL)
    macros = "\n".join(re.findall(r"^#define (?:.*\\\n)*.*", rest, re.MULTILINE))
    needed: set[str] = set()
    more = {_ENTRY, *re.findall(r"\w+", macros)}
    while more := more - needed:
        needed |= more
        # A fault may call any of the small functions, so what they call is needed too.
        kept = (each[0] for each in functions if each[1] in more or _is_small(each[0]))
        more = set(re.findall(r"\w+", "".join(kept)))
    return _FUNCTION.sub(lambda each: each[0] * (each[1] in needed or _is_small(each[0])), text)


def _is_small(function: str) -> bool:
    return function.count("\n") <= 4
