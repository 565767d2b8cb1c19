"""The rule's side of a step: its arguments as JSON, with a digest of what decides its result."""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from leaklab._flows.step import CASES, reporting_failure
from leaklab._models.model import load_model
from leaklab._support.files import read_toml, to_json, write_text
from leaklab._target.target import build

_STUDIES = Path(__file__).parent.parent / "_studies"


def step(name: str, /, **arguments: Any) -> dict[str, Callable[..., str]]:
    """The `params` of a rule that calls `module:function` of `leaklab._studies`.

    An argument may be a function of the wildcards, or text that names some in braces.
    """

    def call(wildcards: Any) -> str:
        named = dict(wildcards.items())
        values = {
            key: value(wildcards) if callable(value) else _filled(value, named)
            for key, value in arguments.items()
        }
        with reporting_failure():
            digest = _digest(*_dependencies(name, values))
        return json.dumps({"step": name, "wildcards": named, "arguments": values, "digest": digest})

    # Snakemake reruns a job when `call` changes, and ignores what derives from files or threads.
    def files(wildcards: Any, input: Any, output: Any, threads: int) -> str:
        return json.dumps({"files": dict([*input.items(), *output.items()]), "threads": threads})

    def python(wildcards: Any, threads: int) -> str:
        return sys.executable

    return {"call": call, "files": files, "python": python}


def remembered(name: str, function: Callable[..., Any], /, **arguments: Any) -> Any:
    """For a step that does many cases in one process: call `function` unless an earlier run did.

    `name` is the step's, and the arguments and the result are JSON values.
    """
    path = CASES / f"{_digest(json.dumps(arguments), *_dependencies(name, arguments))}.json"
    if not path.is_file():
        write_text(path, to_json({"format_version": 1, "result": function(**arguments)}))
    return json.loads(path.read_text())["result"]


def _filled(value: Any, wildcards: dict[str, str]) -> Any:
    if not isinstance(value, str):
        return value
    return re.sub(r"\{(\w+)\}", lambda found: wildcards.get(found[1], found[0]), value)


def _dependencies(name: str, values: dict[str, Any]) -> Iterator[str | bytes]:
    yield importlib.metadata.version("leaklab")
    yield _STUDIES.joinpath(*name.partition(":")[0].split(".")).with_suffix(".py").read_bytes()
    targets = values.get("targets") or [values.get("target")]
    for target in filter(None, targets.values() if isinstance(targets, dict) else targets):
        own = target if isinstance(target, dict) else values | {"target": target}
        yield _firmware(*map(own.get, ("target", "compiler", "opt", "core")))
    yield _contents(values.get("labels"))
    if values.get("model"):
        yield _model(values["model"], values.get("coefficients"))


@functools.cache
def _firmware(target: str, compiler: str | None, opt: str | None, core: str | None) -> str:
    """Contents decide, never times. The build is cached, so the step will find it done."""
    built = build(target, compiler=compiler, opt=opt, core=core)
    manifest = built.manifest
    named = [manifest.generator, *(buffer.file for buffer in manifest.buffers.values())]
    return _digest(built.firmware.digest, repr(manifest), *map(_contents, named))


@functools.cache
def _model(model: str, coefficients: str | None) -> str:
    loaded = load_model(model, None, coefficients)
    is_file = loaded.function and ".py:" not in model
    python = Path(model).parent / read_toml(Path(model), "model file")["python"] if is_file else ""
    described = repr((loaded.weights, loaded.elmo, loaded.noise, loaded.chain))
    return _digest(described, _contents(model), _contents(python))


def _contents(reference: object) -> bytes:
    """Of the file in `FILE` or `FILE.py:NAME`; nothing for any other reference."""
    path = Path(re.sub(r"(?<=\.py):\w+$", "", str(reference or "")))
    return hashlib.sha256(path.read_bytes()).digest() if path.is_file() else b""


def _digest(*parts: str | bytes) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
