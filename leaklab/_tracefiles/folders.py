"""A folder of numbered waveforms, as an oscilloscope saves one for each trigger."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable
from pathlib import Path

from leaklab._tracefiles.names import numbered_files
from leaklab._tracefiles.tracefile import TraceFile, concatenated
from leaklab.errors import LeaklabError


def _parts(path: Path) -> list[str]:
    """Words at the even places, and numbers at the odd ones."""
    return re.split(r"([0-9]+)", path.name)


def _in_order(folder: Path, paths: list[Path]) -> list[Path]:
    """Files of two channels, or of two captures, are not one set."""
    parts = list(map(_parts, paths))
    channels = {tuple(re.findall(r"(?i)(?<![a-z])ch?[1-8](?![0-9])", path.name)) for path in paths}
    if len({tuple(each[::2]) for each in parts}) > 1 or len(channels) > 1:
        raise LeaklabError(
            f"{folder} holds several sets, such as {paths[0].name} and {paths[-1].name}; choose "
            f"one by a pattern, as in '{folder}:{paths[0].name[:2]}*'"
        )
    return sorted(paths, key=lambda path: list(map(int, _parts(path)[1::2])))


def read_folder(folder: Path, pattern: str, read: Callable[[Path], TraceFile]) -> TraceFile:
    paths = [path for path in numbered_files(folder) if fnmatch.fnmatch(path.name, pattern or "*")]
    if not paths:
        raise LeaklabError(f"{folder} holds no numbered waveform that is named like {pattern!r}")
    paths = _in_order(folder, paths)
    pieces = list(map(read, paths))
    for path, piece in zip(paths, pieces, strict=True):
        if piece.samples.width != pieces[0].samples.width:
            raise LeaklabError(
                f"{path} has {piece.samples.width:,} samples a trace, and {paths[0].name} has "
                f"{pieces[0].samples.width:,}"
            )
    whole = concatenated(folder, pieces[0].format, pieces)
    whole.notes.append(f"The traces are those of {paths[0].name} to {paths[-1].name}, in order.")
    numbers = [list(map(int, _parts(path)[1::2])) for path in paths]
    for path, before, own in zip(paths[1:], numbers, numbers[1:], strict=False):
        steps = [now - then for then, now in zip(before, own, strict=True) if now != then]
        if len(steps) == 1 and steps[0] > 1:
            whole.notes.append(f"Warning: the numbering has a gap before {path.name}.")
            break
    return whole
