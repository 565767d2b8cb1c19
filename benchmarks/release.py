"""The first release, built from this repository's history, as the peer to beat."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

COMMIT = "ff9288c"
_ROOT = Path(__file__).parent.parent


def built_release() -> Path:
    """A folder for `PYTHONPATH`."""
    folder = _ROOT / "build" / f"release-{COMMIT}"
    if not folder.is_dir():
        with tempfile.TemporaryDirectory() as scratch:
            archive, sources, site = (Path(scratch, name) for name in ("a.tar", "sources", "site"))
            subprocess.run(["git", "-C", _ROOT, "archive", "-o", archive, COMMIT], check=True)
            shutil.unpack_archive(archive, sources)
            install = ["pip", "install", "--python", sys.executable, "--no-deps", "--target"]
            subprocess.run([sys.executable, "-m", "uv", *install, site, sources], check=True)
            shutil.move(site, folder)
    return folder
