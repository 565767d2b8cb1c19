"""Hidden working folders that do not outlast the next run, however their own run ends."""

from __future__ import annotations

import platform
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = ".leaklab-"
#: Locks need not reach across a cluster, so only this host's tell that a run has ended.
_LOCK = f"in-use-on-{platform.node()}"
_ABANDONED_AFTER_SECONDS = 7 * 24 * 3600


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty folder inside `parent`, from which renaming into `parent` is atomic."""
    from filelock import FileLock

    parent.mkdir(parents=True, exist_ok=True)
    sweep(parent)
    folder = Path(tempfile.mkdtemp(dir=parent, prefix=PREFIX))
    try:
        with FileLock(folder / _LOCK):
            (folder / "work").mkdir()
            yield folder / "work"
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def sweep(parent: Path) -> None:
    """Remove the scratch folders of dead runs, whose locks the system has released."""
    from filelock import FileLock

    for folder in parent.glob(f"{PREFIX}????????"):
        with suppress(OSError):  # Which a lock that is still held raises too.
            was_locked = (folder / "work").exists() and (folder / _LOCK).exists()
            if was_locked or time.time() - folder.lstat().st_mtime > _ABANDONED_AFTER_SECONDS:
                with FileLock(folder / _LOCK, blocking=False):
                    shutil.rmtree(folder)
