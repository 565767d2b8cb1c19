"""Running a verb, and writing down all that a replay of it needs."""

from __future__ import annotations

import json
import os
import platform
import re
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from leaklab._experiments.bundle import Bundle
from leaklab._experiments.experiment_file import (
    FILE_NAME,
    FORMAT_VERSION,
    digest_of_file,
    digest_of_result,
    read_experiment,
)
from leaklab._experiments.sharing import given_secrets, secrets_note, without_local_paths
from leaklab._support import ledger
from leaklab._support.files import replacing, to_json, write_text
from leaklab._support.installed import versions_of
from leaklab._support.scratch import scratch_folder
from leaklab._target.target import Target, TargetLike, build
from leaklab._tracefiles.names import is_trace_file
from leaklab._tracefiles.reader import Stored, is_in_memory, is_stored, open_traces
from leaklab._tracefiles.writer import write_traces
from leaklab.errors import LeaklabError

_PACKAGES = ("leaklab", "numpy", "scipy", "scalib", "keras", "jax", "unicorn", "ziglang")
_BUILD_OPTIONS = ("compiler", "opt", "core")
#: These change no result.
_UNRECORDED = ("threads", "progress", "save")
_OWN_OPERATION = "recorded"


class Result(Protocol):
    @property
    def origin(self) -> dict[str, Any]: ...

    def to_json(self) -> dict[str, Any]: ...


R = TypeVar("R", bound=Result)


def record(
    out: str | os.PathLike[str],
    heading: Mapping[str, str],
    run: Callable[..., R],
    target: TargetLike | Stored,
    options: Mapping[str, Any],
) -> R:
    """`heading` names the verb, which `run` runs on a target and its options."""
    options = {name: value for name, value in options.items() if value is not None}
    if function := next(
        (n for n, v in options.items() if callable(v) and n not in _UNRECORDED), None
    ):
        raise LeaklabError(
            f"an experiment cannot hold a function; give `{function}` as FILE.py:NAME"
        )
    folder, bundle, source = Path(out), Bundle(Path(out)), dict[str, Any]()
    has_key = _has_key_in_memory(target, options)
    target = _saved(target, options, folder)
    kept = {name: value for name, value in options.items() if name not in _UNRECORDED}
    if is_trace_file(target):
        result = run(target, **options)
        source["trace_file"] = bundle.traces(str(target))
        secrets = ["the field 'key' of your arrays"] * has_key
        secrets += ["the key that the attack found"] * bool(result.to_json().get("key"))
    else:
        built = build(
            cast(TargetLike, target), **{name: options.pop(name, None) for name in _BUILD_OPTIONS}
        )
        result = run(built := replace(built, consulted={}), **options)
        source["build"] = _describe(built, bundle, set(options.get("inputs", ())))
        secrets = given_secrets(built, options.get("inputs", {}))
        kept = {"engine": "lockstep", "model": "transition", **kept}
    kept = {name: value for name, value in kept.items() if name not in _BUILD_OPTIONS}
    stored = {name: bundle.option(name, value) for name, value in {"seed": 0, **kept}.items()}
    result.origin["notes"] = [*result.origin["notes"], *secrets_note(secrets)]
    printed = without_local_paths(json.loads(json.dumps(result.to_json())), ledger.current().inputs)
    if printed.get("classes"):  # A later release may have other standard ones.
        stored.pop("fixed_values", None)
        stored["classes"] = printed["classes"]
    content = {
        "format_version": FORMAT_VERSION,
        **heading,
        "versions": versions_of(*_PACKAGES) | {"python": platform.python_version()},
        **source,
        "options": stored,
        "texts": bundle.texts,
        "files": bundle.digests,
        "elsewhere": bundle.elsewhere,
        "result": printed,
        "result_sha256": digest_of_result(printed),
    }
    earlier = _copies_in(folder)
    for name, path in bundle.copied.items():
        if not (folder / name).is_file() or digest_of_file(folder / name) != bundle.digests[name]:
            with replacing(folder / name) as scratch:
                shutil.copyfile(path, scratch)
    write_text(folder / FILE_NAME, to_json(content))
    for name in earlier - {*bundle.digests, *bundle.elsewhere.values()}:
        (folder / name).unlink()
    return result


def _copies_in(folder: Path) -> set[str]:
    """What an earlier experiment copied here. It may be a secret, which this one does not use."""
    with ledger.one_run(ledger.Ledger()), suppress(LeaklabError):
        earlier = read_experiment(folder / FILE_NAME)
        names = {earlier.elsewhere.get(name, name): sha for name, sha in earlier.files.items()}
        # Saved arrays are named by their content too, and a user's own trace file is not.
        copies = {n: sha for n, sha in names.items() if re.fullmatch(rf"{sha[:8]}-[\w.-]+", n)}
        return {
            name
            for name, sha in copies.items()
            if (folder / name).is_file() and digest_of_file(folder / name) == sha
        }
    return set()


def _needs_saving(target: object, options: Mapping[str, Any]) -> bool:
    has_arrays = any(not isinstance(each, str) for each in options.get("fields", {}).values())
    in_memory = has_arrays or is_in_memory(target) or is_in_memory(options.get("profile"))
    return in_memory and is_stored(target)


def _has_key_in_memory(target: TargetLike | Stored, options: Mapping[str, Any]) -> bool:
    if not _needs_saving(target, options):
        return False
    with open_traces(cast(Stored, target), fields=options.get("fields")) as file:
        return "key" in file.fields


def _saved(target: TargetLike | Stored, options: dict[str, Any], out: Path) -> TargetLike | Stored:
    """Arrays become files in the experiment's folder, and the options name those instead."""

    def saved(arrays: Stored, name: str) -> Path:
        with open_traces(arrays, fields=options.get("fields")) as file, scratch_folder(out) as work:
            write_traces(work / name, file)
            # Named by its content, it replaces nothing of the user's.
            return (work / name).replace(out / f"{digest_of_file(work / name)[:8]}-{name}")

    if not _needs_saving(target, options):
        return target
    if "profile" in options:
        options["profile"] = saved(options["profile"], "profile.h5")
    target = saved(cast(Stored, target), "traces.h5")
    options.pop("fields", None)
    return target


def _describe(target: Target, bundle: Bundle, overridden: set[str]) -> dict[str, Any]:
    others = {name: bundle.other_operation(each) for name, each in target.consulted.items()}
    return {
        "name": target.reference.spelled(bundle.folder),
        "compiler": target.compiler,
        "opt": target.opt,
        "operation": _OWN_OPERATION,
        "operations": others | {_OWN_OPERATION: bundle.manifest(target, overridden)},
    }
