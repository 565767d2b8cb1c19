"""What a trace file's name says: `FILE`, or `FILE:DETAIL` where the file cannot tell by itself."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

#: By ending: the module and function that read it.
READERS = {
    **dict.fromkeys([".h5", ".hdf5", ".ets"], "hdf5:read"),
    ".trs": "trs:read",
    ".npy": "arrays:read_npy",
    ".npz": "arrays:read_npz",
    ".mat": "matlab:read",
    **dict.fromkeys([".csv", ".tsv"], "delimited:read"),
    **dict.fromkeys([".bin", ".raw", ".dat"], "raw:read"),
    ".cwp": "chipwhisperer:read_project",
    ".cfg": "chipwhisperer:read_segment",
    ".zip": "chipwhisperer:read_export",
    ".trc": "waveforms:read_lecroy",
    ".wfm": "waveforms:read_tektronix",
    ".isf": "waveforms:read_isf",
}
#: Their detail is the name of the samples, or for bare numbers their layout.
WITH_DETAIL = (".h5", ".hdf5", ".ets", ".npz", ".mat", ".bin", ".raw", ".dat")
#: An oscilloscope saves a folder of these, one for each trigger.
_NUMBERED = re.compile(r"(?i).*\d.*\.(trc|wfm|isf|csv)")
_MANIFEST_KEY = re.compile(rb"(?m)^\W*(call|extends|sources|elf|format_version)\W*=")


def split_source(source: str | os.PathLike[str]) -> tuple[Path, str]:
    """A file's own name may hold a colon."""
    text = os.fspath(source)
    name, colon, detail = text.rpartition(":")
    is_split = colon and name and not os.path.exists(text) and "/" not in detail  # noqa: PTH110
    return (Path(name), detail) if is_split else (Path(text), "")


def numbered_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _NUMBERED.fullmatch(path.name))


def is_trace_file(target: object) -> bool:
    """Whether it is meant as one, of a known kind or not, and so is no manifest or bundled name."""
    if not isinstance(target, str | os.PathLike):
        return False
    path = split_source(target)[0]
    with suppress(OSError, ValueError):
        if path.is_dir():
            return bool(numbered_files(path))
        if path.suffix.lower() not in (*READERS, ".toml") and path.is_file():
            with path.open("rb") as file:
                return not _MANIFEST_KEY.search(file.read(1 << 20))
    return path.suffix.lower() in READERS
