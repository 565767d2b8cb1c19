"""The rule's side of a step: its arguments as JSON, with a digest of what decides its result."""

from __future__ import annotations

import functools
import hashlib
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from leaklab._flows import freshness
from leaklab._flows.ownership import claim
from leaklab._flows.step import reporting_failure
from leaklab._models.model import load_model
from leaklab._target.target import build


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
            job = {"step": name, "wildcards": named, "arguments": values}
            digest = _digest(json.dumps(job), *_dependencies(values))
        return json.dumps(job | {"digest": digest, "edition": freshness.edition(digest)})

    # Snakemake reruns a job when `call` changes, and ignores what derives from files or threads.
    def files(wildcards: Any, input: Any, output: Any, threads: int) -> str:
        return json.dumps({"files": dict([*input.items(), *output.items()]), "threads": threads})

    def python(wildcards: Any, threads: int) -> str:
        return sys.executable

    return {"call": call, "files": files, "python": python}


def claim_outputs(rules: Iterable[Any]) -> None:
    """Refuse a folder in which Snakemake would replace a file of the user's."""
    with reporting_failure():
        claim(Path(), [str(file) for rule in rules for file in (*rule.output, *rule.log)])


def _filled(value: Any, wildcards: dict[str, str]) -> Any:
    if not isinstance(value, str):
        return value
    return re.sub(r"\{(\w+)\}", lambda found: wildcards.get(found[1], found[0]), value)


def _dependencies(values: dict[str, Any]) -> Iterator[str | bytes]:
    """What can be told before the job runs. `freshness` sees to the files that it then reads."""
    yield freshness.package_digest()
    targets = values.get("targets") or [values.get("target") or values.get("options")]
    for target in filter(None, targets.values() if isinstance(targets, dict) else targets):
        own = target if isinstance(target, dict) else values | {"target": target}
        if own.get("target"):
            yield _firmware(*map(own.get, ("target", "compiler", "opt", "core")))
    if values.get("model"):
        yield _model(values["model"], values.get("coefficients"))


@functools.cache
def _firmware(target: str, compiler: str | None, opt: str | None, core: str | None) -> str:
    """Contents decide, never times. The build is cached, so the step will find it done."""
    built = build(target, compiler=compiler, opt=opt, core=core)
    return _digest(built.firmware.digest, repr(built.manifest))


@functools.cache
def _model(model: str, coefficients: str | None) -> str:
    loaded = load_model(model, None, coefficients)
    return _digest(repr((loaded.weights, loaded.elmo, loaded.noise, loaded.chain, loaded.time)))


def _digest(*parts: str | bytes) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
