"""Copies a run's tables and figures to where they are published, without local paths."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from leaklab._flows.ownership import check_results
from leaklab._support.files import replacing
from leaklab._target.objects import bundle_folder

_TEXT = (".csv", ".json", ".svg", ".tex")


def _with_relative_paths(content: bytes, base: Path) -> bytes:
    """A path is told from `base`, and one of a bundled source from `targets`."""
    ways = {
        f"{folder}/": "../" * steps for steps, folder in enumerate([base, *base.parents][:-1])
    } | {f"{bundle_folder()}/": "targets/"}
    # JSON spells other alphabets its own way.
    spelled = {
        spelling: way.encode()
        for prefix, way in ways.items()
        for spelling in (os.fsencode(prefix), json.dumps(prefix)[1:-1].encode())
    }
    longest_first = b"|".join(map(re.escape, sorted(spelled, key=len, reverse=True)))
    return re.sub(rb"(?<![\w./<-])(?:%s)" % longest_first, lambda at: spelled[at[0]], content)


def publish(files: Sequence[Path], folder: Path, base: Path) -> None:
    check_results(folder, [file.name for file in files])
    for file in files:
        content = file.read_bytes()
        with replacing(folder / file.name) as scratch:
            is_text = file.suffix in _TEXT
            scratch.write_bytes(_with_relative_paths(content, base) if is_text else content)
