"""Rewriting a file that other runs may be rewriting too."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from leaklab._support.ledger import allow_update
from leaklab.errors import LeaklabError

_PATIENCE_SECONDS = 300


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Let this run alone rewrite `path`, although it is an input. It MUST be read again inside."""
    # This kind of lock works on network drives, leaves no file, and ends with a dead holder.
    from filelock import SoftFileLock, Timeout

    allow_update(path)
    real = Path(os.path.realpath(path))
    lock = real.with_name(f".{real.name}.lock")
    with ExitStack() as stack:
        try:
            stack.enter_context(SoftFileLock(lock, timeout=_PATIENCE_SECONDS))
        except Timeout as error:
            raise LeaklabError(f"another run is updating {path}; if not, delete {lock}") from error
        except OSError as error:
            raise LeaklabError(f"cannot write {path}: {error.strerror}") from error
        yield
