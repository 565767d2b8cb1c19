"""Running an experiment again."""

from __future__ import annotations

import functools
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomlkit

from leaklab._experiments import comparing
from leaklab._experiments.experiment_file import (
    FILE_NAME,
    MANIFEST,
    Build,
    Experiment,
    digest_of_file,
    digest_of_result,
    mark_of_text,
    read_experiment,
)
from leaklab._experiments.trust import distrusting, refusal
from leaklab._support.files import to_json
from leaklab._support.ledger import OUTPUT_FLAGS
from leaklab._target.catalogue import find_manifest, split_file
from leaklab._target.target import Target, TargetLike, build
from leaklab._tracefiles.names import is_trace_file
from leaklab.errors import LeaklabError

Verbs = Mapping[str, Callable[..., Any]]
_MOST_LISTED = 20
_BUILD_OPTIONS = ("compiler", "opt", "core")
#: These should change no result, so a replay with them is still held to the recorded one.
_NEUTRAL = {"engine", "threads", "progress", "out"}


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
    experiment: str | os.PathLike[str],
    verbs: Verbs,
    target: TargetLike | None,
    overrides: Mapping[str, Any],
    trust: bool,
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
    edited = [name for name, text in stored.texts.items() if name[:8] != mark_of_text(text)]
    if not trust and (code := [name for name in edited if name.endswith(".py")]):
        raise refusal(f"{', '.join(code)} under `texts`, edited since it was recorded")
    damage += [f"{name} under `texts` has been edited: its SHA-256 differs" for name in edited]
    if damage:
        return ReplayRecord(False, False, damage, stored.result, None, changes, False)
    if digest_of_result(stored.result) != stored.result_sha256:
        damage.append("the recorded result has been edited: its SHA-256 differs")
    guard = nullcontext() if trust else distrusting(stored, target, given.get("model"))
    with guard, tempfile.TemporaryDirectory(prefix="leaklab-replay-") as folder:
        if stored.build and not target and given.keys() & set(_BUILD_OPTIONS):
            target = _rebuilt(stored.build, path.parent, given, trust)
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
    original = folder / stored.elsewhere.get(name, name)
    places = (folder / name, original, folder / original.name)
    if not (found := next((place for place in places if place.is_file() or place.is_dir()), None)):
        raise LeaklabError(f"the experiment needs {original.name}; put it in {folder}")
    return found.absolute()


def _rebuilt(recorded: Build, folder: Path, given: dict[str, Any], trust: bool) -> Target:
    """From the sources, with the build's options that are `given`. Takes those away."""
    is_file = (folder / split_file(recorded.name, folder)[0]).is_file()
    name = str(folder / recorded.name) if is_file else recorded.name
    reference, manifest = find_manifest(name)
    if not trust and not reference.is_bundled and dict(manifest).get("cflags"):
        raise refusal(f"the compiler, with the `cflags` of {reference.path}")
    core = recorded.operations.get(recorded.operation, {}).get("core")
    before = {"compiler": recorded.compiler, "opt": recorded.opt, "core": core}
    return build(name, **{key: given.pop(key, value) for key, value in before.items()})


def _run(
    stored: Experiment,
    verbs: Verbs,
    folder: Path,
    places: dict[str, Path],
    other: TargetLike | None,
    given: dict[str, Any],
) -> dict[str, Any]:
    for name, text in stored.texts.items():
        (folder / name).write_bytes(text.encode("utf-8", "backslashreplace"))
    for name in places.keys() - stored.texts.keys() - {MANIFEST}:
        (folder / name).symlink_to(places[name])

    def located(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: located(item) for key, item in value.items()}
        name = value.partition(":")[0] if isinstance(value, str) else None
        if name in stored.elsewhere:
            # Some formats have further files beside them.
            return f"{places[name]}{value.removeprefix(name)}"
        return str(folder / value) if name in stored.texts or name in places else value

    options = located(stored.options)
    if options.keys() & OUTPUT_FLAGS:
        raise LeaklabError("an experiment's options may not name a file to write")
    if "model" in given:
        options.pop("coefficients", None)
    options |= given
    verb = verbs[stored.verb]
    if stored.verb == "attack":
        verb = functools.partial(verb, stored.attack or "")
        # The default order follows the sharing, by a rule that a release may extend.
        takes_order = "best_guess" in stored.result and "graph" not in options
        if takes_order and not other and "masks" not in given:
            options.setdefault("order", stored.result.get("order"))
    try:
        target = _target(stored, folder, other, options) if stored.build else other
        if not target and not is_trace_file(target := located(stored.trace_file)):
            raise LeaklabError("the experiment is damaged: its `trace_file` is no trace file")
        return dict(verb(target, **options).to_json())
    except TypeError as error:
        raise LeaklabError(f"the experiment's options are damaged: {error}") from error


def _target(
    stored: Experiment, folder: Path, other: TargetLike | None, options: dict[str, Any]
) -> TargetLike:
    """The recorded ELF, unless the user gives another target. Takes the build's options away."""
    recorded = stored.build
    assert recorded
    asked = {name: options.pop(name) for name in _BUILD_OPTIONS if name in options}
    if other:
        return build(other, **asked)
    (folder / MANIFEST).write_text(tomlkit.dumps({"operations": recorded.operations}), "utf-8")
    target = build(f"{folder / MANIFEST}:{recorded.operation}")
    return replace(target, name=recorded.name, compiler=recorded.compiler, opt=recorded.opt)
