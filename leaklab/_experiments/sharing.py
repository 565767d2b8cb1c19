"""What makes an experiment safe to hand on: no local paths, and a word on each secret in it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from leaklab._experiments.bundle import is_secret
from leaklab._target.target import Target

#: Begins the note on the secrets in an experiment.
HOLDS = "The experiment holds"


def _short(path: str) -> str:
    """From the working folder if it lies there, and else its bare name."""
    if Path(path).is_relative_to(Path.cwd()) and Path.cwd() != Path.cwd().parent:
        return Path(path).relative_to(Path.cwd()).as_posix()
    return PureWindowsPath(path).name


def without_local_paths(result: Any, inputs: Iterable[Path]) -> Any:
    """A path may be a whole value or, if it is among the `inputs`, stand within a sentence."""
    known = sorted(map(str, inputs), key=len, reverse=True)
    within = re.compile("|".join([*map(re.escape, known), "(?!)"]))

    @functools.cache
    def without_folders(text: str) -> str:
        text = within.sub(lambda found: _short(found[0]), text)
        return _short(text) if re.match(r"/|\\\\|[A-Za-z]:[/\\]", text) else text

    def shortened(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shortened(item) for key, item in value.items()}
        if isinstance(value, list):
            return [shortened(item) for item in value]
        return without_folders(value) if isinstance(value, str) else value

    return shortened(result)


def given_secrets(target: Target, inputs: Mapping[str, object]) -> list[str]:
    """The secrets that the user chose. Those of a bundled manifest are published."""
    found = []
    for name, buffer in target.manifest.buffers.items():
        is_own = is_secret(buffer) and not target.reference.is_bundled
        if is_secret(buffer) and name in inputs:
            found.append(f"the secret {name!r} that --input gave")
        elif is_own and buffer.fixed is not None:
            found.append(f"the `fixed` value of the secret {name!r}")
        if is_own and buffer.file:
            found.append(f"{buffer.file.name}, with values of the secret {name!r}")
    return found


def secrets_note(secrets: list[str]) -> list[str]:
    return [f"{HOLDS} {' and '.join(secrets)}; mind who gets it."] * bool(secrets)
