"""Reading what people type, and writing so that a failure leaves nothing behind."""

from __future__ import annotations

import difflib
import errno
import json
import os
import re
import shutil
import stat
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from leaklab._support.ledger import check_output, note_input
from leaklab._support.scratch import scratch_folder
from leaklab.errors import LeaklabError

MIB = 1 << 20


def read_bytes(path: Path, what: str, limit: int) -> bytes:
    """Read a file of at most `limit` bytes; `what` names its kind in a message."""
    note_input(path)
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise LeaklabError(f"cannot read the {what} {path}: {error.strerror}") from error
    if len(content) > limit:
        raise LeaklabError(f"the {what} {path} is larger than the limit of {limit // MIB} MiB")
    return content


def read_text(path: Path, what: str, limit: int = 16 * MIB) -> str:
    try:
        return read_bytes(path, what, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LeaklabError(f"the {what} {path} is not UTF-8 text; save it as UTF-8") from error


def read_toml(path: Path, what: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, what))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise LeaklabError(f"the {what} {path} is not valid TOML: {error}") from error


def parse_hex(text: str) -> bytes:
    """Bytes from hex in either case, with or without `0x`, spaces, commas or colons."""
    groups = [group.removeprefix("0x") for group in re.split(r"[\s,:_]+", text.lower())]
    if stray := re.search("[^0-9a-f]", "".join(groups)):
        raise ValueError(f"{stray.group()!r} is not a hex digit")
    if odd := next((group for group in groups if len(group) % 2), None):
        raise ValueError(f"{odd[:16]!r} has an odd number of hex digits; write two for each byte")
    return bytes.fromhex("".join(groups))


def input_bytes(name: str, value: bytes | str) -> bytes:
    try:
        if isinstance(value, str):
            return parse_hex(value)
        # An array's numbers are the bytes, whatever its type, and a lone number is no length.
        return bytes(value.tolist() if hasattr(value, "tolist") else iter(value))
    except (ValueError, TypeError) as error:
        raise LeaklabError(f"the input {name!r}: {error}") from error


def printable(text: str) -> str:
    """Escape control characters, with which a symbol's name could break out of its line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def suggest(name: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest known name, or nothing."""
    by_lower = {other.lower(): other for other in known}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1)
    return f"; did you mean {by_lower[close[0]]!r}?" if close else ""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path whose content `path` gets if the block succeeds.

    A link is followed, a file keeps its mode, and a pipe or device is written to.
    """
    try:
        check_output(path)
        with (_pouring if _is_stream(path) else _renaming)(path) as scratch:
            yield scratch
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise LeaklabError(f"cannot write {path}: {reason}") from error


def _own_stream(path: Path) -> int | None:
    """Standard output or error, if `path` is that. The shell may have made it a plain file."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _is_stream(path: Path) -> bool:
    return path.exists() and (not (path.is_file() or path.is_dir()) or bool(_own_stream(path)))


@contextmanager
def _pouring(path: Path) -> Iterator[Path]:
    with scratch_folder(Path(tempfile.gettempdir())) as folder:
        yield (scratch := folder / path.name)
        sys.stdout.flush()
        stream = os.fdopen(os.dup(own), "wb") if (own := _own_stream(path)) else path.open("wb")
        with stream, scratch.open("rb") as content:
            shutil.copyfileobj(content, stream)


@contextmanager
def _renaming(path: Path) -> Iterator[Path]:
    real = Path(os.path.realpath(path))
    if real.is_dir():
        raise OSError(errno.EISDIR, "")
    if real.exists() and not os.access(real, os.W_OK):
        raise OSError(errno.EACCES, "")
    with scratch_folder(real.parent) as folder:
        yield (scratch := folder / path.name)
        with suppress(FileNotFoundError):
            status = real.stat()
            with suppress(OSError, AttributeError):  # Only where the system allows it.
                os.chown(scratch, -1, status.st_gid)
                os.chown(scratch, status.st_uid, -1)
            with suppress(PermissionError):
                scratch.chmod(stat.S_IMODE(status.st_mode))
        scratch.replace(real)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        # A name that is not UTF-8 stays readable, as an escape.
        scratch.write_bytes(text.encode("utf-8", "backslashreplace"))


def to_json(content: object) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"
