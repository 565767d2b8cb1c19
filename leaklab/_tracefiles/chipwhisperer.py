"""ChipWhisperer projects: a `.cwp` names segments, and each segment's `.cfg` names its arrays."""

from __future__ import annotations

import re
import shutil
import tempfile
import zipfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from leaklab._support.files import MIB, read_bytes
from leaklab._support.scratch import scratch_folder
from leaklab._tracefiles.arrays import PickledError, as_samples, open_array
from leaklab._tracefiles.rows import Rows, as_bytes
from leaklab._tracefiles.tracefile import TraceFile, concatenated
from leaklab.errors import LeaklabError

_FIELDS = {"textin": "plaintext", "textout": "ciphertext", "keylist": "key"}
#: macOS adds a hidden twin of each file to an archive.
_EXPORTED = r"(^|/)[^./][^/]*\.(cwp|cfg|npy)$"


def _settings(path: Path) -> dict[str, str]:
    """The keys of every section. They nest, which `configparser` cannot read."""
    text = read_bytes(path, "ChipWhisperer file", 4 * MIB).decode("utf-8-sig", "replace")
    pairs = (line.partition("=") for line in text.splitlines())
    return {key.strip().lower(): value.strip().strip("\"'") for key, _, value in pairs}


def read_project(path: Path, stack: ExitStack) -> TraceFile:
    settings, segments, disabled = _settings(path), [], []
    for key, value in settings.items():
        listed = re.fullmatch(r"tracefile(\d+)", key)
        if listed and settings.get(f"enabled{listed[1]}", "true").lower() == "false":
            disabled.append(PureWindowsPath(value).name)
        elif listed:
            named = PureWindowsPath(value)
            # A project that was moved may still name its segments by their old, full paths.
            moved = path.with_name(f"{path.stem}_data") / "traces" / named.name
            own = path.parent / named.as_posix()
            segments.append(
                read_segment(moved if moved.is_file() and not own.is_file() else own, stack)
            )
    if not (segments := [segment for segment in segments if segment.traces]):
        raise LeaklabError(f"{path} is no ChipWhisperer project with traces in an enabled segment")
    whole = concatenated(path, "ChipWhisperer", segments)
    whole.notes += [
        f"The segment {name} is left out: the project disables it." for name in disabled
    ]
    return whole


def read_export(path: Path, stack: ExitStack) -> TraceFile:
    """What `project.export` writes: a `.zip` of the project and its folder."""
    folder = stack.enter_context(scratch_folder(Path(tempfile.gettempdir())))
    with zipfile.ZipFile(path) as archive:
        members = [each for each in archive.infolist() if re.search(_EXPORTED, each.filename)]
        if sum(member.filename.endswith(".cwp") for member in members) != 1:
            raise LeaklabError(f"{path} is no exported ChipWhisperer project, which holds one .cwp")
        if (needed := sum(each.file_size for each in members)) > shutil.disk_usage(folder).free:
            raise LeaklabError(f"too little disk to unpack {path}: it takes {needed // MIB:,} MiB")
        archive.extractall(folder, members)
    try:
        return replace(read_project(next(folder.rglob("*.cwp")), stack), path=path)
    except LeaklabError as error:
        raise LeaklabError(str(error).replace(str(folder), str(path))) from error


def read_segment(path: Path, stack: ExitStack) -> TraceFile:
    settings = _settings(path)
    if "prefix" not in settings or not settings.get("numtraces", "").isdecimal():
        raise LeaklabError(f"{path} is no ChipWhisperer segment: it lacks `prefix` or `numTraces`")
    count = int(settings["numtraces"])

    def beside(name: str) -> Path:
        return path.parent / f"{settings['prefix']}{name}.npy"

    samples = as_samples(*open_array(beside("traces"), stack), beside("traces"))
    if samples.count < count:
        raise LeaklabError(f"{beside('traces')} has {samples.count:,} of its {count:,} traces")
    # The arrays grow in steps, so they may end in rows that were never filled.
    found = TraceFile(path, "ChipWhisperer", replace(samples, count=count), {})
    for own, name in {**_FIELDS, "knownkey": "key"}.items():
        if name in found.fields or not beside(own).is_file():
            continue
        try:
            rows, _ = open_array(beside(own), stack)
        except PickledError:
            found.notes.append(f"The project's {own} is left out, as it is pickled.")
            continue
        if rows.dtype.kind == "S":  # Segments are joined as numbers.
            rows = as_bytes(rows) or rows
        if own == "knownkey" and rows.count:
            found.fields[name] = Rows.repeating(rows.read(slice(0, rows.count)), count)
        elif rows.count:
            found.fields[name] = replace(rows, count=min(rows.count, count))
    return found
