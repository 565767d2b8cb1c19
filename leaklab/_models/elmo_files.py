"""Finds, fetches and reads ELMO's coefficient files, which are not ours to ship."""

from __future__ import annotations

import hashlib
import math
import os
import sys
from pathlib import Path

from leaklab._support.cache import cache_directory
from leaklab._support.files import MIB, read_bytes, read_text
from leaklab.errors import LeaklabError

ORIGIN = (
    "https://raw.githubusercontent.com/sca-research/ELMO/7c4e2930714a498d08a1b4469acc262f58952fb8/"
)
PUBLISHED = {
    "m0": ("coeffs.txt", "eb9f7e7a93bc5f1ade232e139a627f7444c0e0fffe30e6caeae337b83523b749"),
    "lpc": ("coeffs_LPC.txt", "0527b7126869e2b0c64ca7a2ea3b748ee5d8a5af20a2d4c0bc14b27edde9697d"),
    "m3": ("coeffs_M3.txt", "b044175a281c9324ed330d9df7a74530893241e06a9945d4ee6422646da9e6ed"),
}
_LICENCE = ("LICENSE.txt", "2b6f9db3362cfe50f861b8f345ed1a7376bf699d251e99944208d7cf1fc3411a")
_ROWS, _COLUMNS = 2153, 5


def on_disk(name: str) -> Path | None:
    """A published file that is already here, checked against its digest."""
    file, digest = PUBLISHED[name]
    folders = [
        Path(folder)
        for folder in (os.environ.get("LEAKLAB_ELMO_DIR"), cache_directory("elmo"))
        if folder
    ]
    path = next((folder / file for folder in folders if (folder / file).is_file()), None)
    if path is not None:
        # A checkout on Windows may have changed the line ends.
        content = read_bytes(path, "coefficient file", 4 * MIB).replace(b"\r\n", b"\n")
        if hashlib.sha256(content).hexdigest() != digest:
            raise LeaklabError(
                f"{path} is damaged: it is not ELMO's published {file}. Delete it, or pass it "
                "as --coefficients to use it as it is"
            )
    return path


def locate(coefficients: str | os.PathLike[str]) -> Path:
    """The file for `m0`, `lpc` or `m3`, downloaded if need be; anything else is a path."""
    name = os.fspath(coefficients).lower()
    if name not in PUBLISHED:
        return Path(coefficients)
    return on_disk(name) or _download(*PUBLISHED[name])


def _download(file: str, digest: str) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    origin = os.environ.get("LEAKLAB_ELMO_URL", ORIGIN)

    def fetch(name: str, known: str) -> Path:
        url = f"{origin.rstrip('/')}/{name}"
        downloader = pooch.HTTPDownloader(timeout=20)
        return Path(
            pooch.retrieve(
                url, known, fname=name, path=cache_directory("elmo"), downloader=downloader
            )
        )

    try:
        licence, path = fetch(*_LICENCE), fetch(file, digest)
    except (OSError, ValueError) as error:
        reason = "its digest is wrong" if "hash" in str(error) else type(error).__name__
        raise LeaklabError(
            f"cannot download ELMO's {file} from {origin} ({reason}); put it in a folder named by "
            "LEAKLAB_ELMO_DIR, or pass it as --coefficients"
        ) from error
    print(f"Downloaded ELMO's {file}, under this licence:\n", file=sys.stderr)
    print(licence.read_text("utf-8", "replace"), file=sys.stderr)
    return path


def read_rows(path: Path) -> list[list[float]]:
    lines = enumerate(read_text(path, "coefficient file", 4 * MIB).splitlines(), 1)
    filled = [(number, line.split()) for number, line in lines if line.strip()]
    # Two of the published files end in a lone effect size, which is no coefficient.
    if len(filled) == _ROWS + 1 and len(filled[-1][1]) == 1:
        filled.pop()
    rows = []
    for number, fields in filled:
        try:
            rows.append([float(field) for field in fields])
        except ValueError:
            rows.append([])
        if len(rows[-1]) != _COLUMNS or not all(map(math.isfinite, rows[-1])):
            raise LeaklabError(
                f"the coefficient file {path} is damaged: line {number} must hold five numbers"
            )
    if len(rows) != _ROWS:
        raise LeaklabError(
            f"the coefficient file {path} is damaged: it has {len(rows)} rows, not {_ROWS}"
        )
    return rows
