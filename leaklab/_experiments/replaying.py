"""Running an experiment again."""

from __future__ import annotations

import functools
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomlkit

from leaklab._experiments import comparing
from leaklab._experiments.experiment_file import (
    FILE_NAME,
    MANIFEST,
    Experiment,
    digest_of_file,
    digest_of_result,
    read_experiment,
)
from leaklab._simulation.setup import Options
from leaklab._support.files import to_json
from leaklab._target.target import TargetLike, build
from leaklab.errors import LeaklabError

Verbs = Mapping[str, Callable[..., Any]]
_MOST_LISTED = 20
#: These should change no result, so a replay with them is still held to the recorded one.
_NEUTRAL = {"engine", "threads", "progress"}


@dataclass(frozen=True)
class ReplayRecord:
    matches: bool
    """Whether it measured what was recorded: exactly, or within tolerance after training."""
    passed: bool
    """As `matches`, except that an override is free to change the result."""
    mismatches: list[str]
    recorded: dict[str, Any] = field(repr=False)
    replayed: dict[str, Any] | None = field(repr=False)
    """None if the experiment's files have changed, so that nothing was run."""
    overrides: list[str]
    exact: bool
    remarks: list[str] = field(default_factory=list)
    """What this version words or judges differently. None of it is a mismatch."""

    def to_json(self) -> dict[str, Any]:
        return {"format_version": 1, **vars(self)}

    def rows(self) -> list[tuple[str, Any, Any]]:
        before, now = map(comparing.outcome, (self.recorded, self.replayed or {}))
        return [(name, before.get(name), now.get(name)) for name in before | now]


def run_again(
    experiment: str | os.PathLike[str], verbs: Verbs, target: TargetLike | None, overrides: Options
) -> ReplayRecord:
    path = Path(experiment, FILE_NAME) if Path(experiment).is_dir() else Path(experiment)
    stored = read_experiment(path)
    given: dict[str, Any] = {name: value for name, value in overrides.items() if value is not None}
    changes = sorted(given.keys() - _NEUTRAL | ({"target"} if target else set()))
    places = {name: _find(name, path.parent, stored) for name in stored.files}
    damage = [
        f"{places[name]} is not the file that was recorded: its SHA-256 differs"
        for name, digest in stored.files.items()
        if digest_of_file(places[name]) != digest
    ]
    if damage:
        return ReplayRecord(False, False, damage, stored.result, None, changes, False)
    if digest_of_result(stored.result) != stored.result_sha256:
        damage.append("the recorded result has been edited: its SHA-256 differs")
    with tempfile.TemporaryDirectory(prefix="leaklab-replay-") as folder:
        result = json.loads(to_json(_run(stored, verbs, Path(folder), places, target, given)))
    found, remarks = (each[:_MOST_LISTED] for each in comparing.compare(stored.result, result))
    exact = not found
    if stored.attack not in (None, "cpa") and not damage:
        found = list(comparing.beyond_training(stored.result, result))
    matches, passed = not (damage or found), not damage and (bool(changes) or not found)
    return ReplayRecord(
        matches, passed, damage + found, stored.result, result, changes, exact, remarks
    )


def _find(name: str, folder: Path, stored: Experiment) -> Path:
    """A trace file may have moved with the experiment, or have stayed where it was."""
    original = Path(stored.elsewhere.get(name, folder / name))
    places = (folder / name, original, folder / original.name)
    if not (found := next((place for place in places if place.is_file()), None)):
        raise LeaklabError(f"the experiment needs {original.name}; put it in {folder}")
    return found.absolute()


def _run(
    stored: Experiment,
    verbs: Verbs,
    folder: Path,
    places: dict[str, Path],
    other: TargetLike | None,
    given: dict[str, Any],
) -> dict[str, Any]:
    for name, text in stored.texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    for name in places.keys() - stored.texts.keys() - {MANIFEST}:
        (folder / name).symlink_to(places[name])

    def located(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: located(item) for key, item in value.items()}
        name = value.partition(":")[0] if isinstance(value, str) else None
        if name in stored.elsewhere:
            return str(places[name])  # Some formats have further files beside them.
        return str(folder / value) if name in stored.texts or name in places else value

    options = located(stored.options)
    if options.keys() & {"out", "save"}:
        raise LeaklabError("an experiment's options may not name a file to write")
    if "model" in given:
        options.pop("coefficients", None)
    options |= given
    verb = verbs[stored.verb]
    if stored.verb == "attack":
        verb = functools.partial(verb, stored.attack or "")
    try:
        target = _target(stored, folder, other, options) if stored.build else other
        return dict(verb(target or located(stored.trace_file), **options).to_json())
    except TypeError as error:
        raise LeaklabError(f"the experiment's options are damaged: {error}") from error


def _target(
    stored: Experiment, folder: Path, other: TargetLike | None, options: dict[str, Any]
) -> TargetLike:
    """The recorded ELF, unless the user asks for another build. Takes those options away."""
    recorded = stored.build
    assert recorded
    asked = {name: options.pop(name) for name in ("compiler", "opt", "core") if name in options}
    if other:
        return build(other, **asked)
    if asked:
        core = recorded.operations.get(recorded.operation, {}).get("core")
        before = {"compiler": recorded.compiler, "opt": recorded.opt, "core": core}
        return build(recorded.name, **before | asked)
    (folder / MANIFEST).write_text(tomlkit.dumps({"operations": recorded.operations}), "utf-8")
    target = build(f"{folder / MANIFEST}:{recorded.operation}")
    return replace(target, name=recorded.name, compiler=recorded.compiler, opt=recorded.opt)
