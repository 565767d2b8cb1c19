"""The format of `experiment.json`."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from leaklab._support.files import MIB, read_text
from leaklab._support.schema import Section, validate
from leaklab._tracefiles.names import numbered_files
from leaklab.errors import LeaklabError

FORMAT_VERSION = 2
FILE_NAME = "experiment.json"
MANIFEST = "target.toml"
#: What a manifest says of building. An experiment holds the ELF instead, and starts no compiler.
BUILD_KEYS = frozenset({"sources", "includes", "cflags", "extends"})
#: A bare name, so that a file from elsewhere cannot point out of its folder.
Name = Annotated[str, Field(pattern=r"^\w[\w.-]{0,200}$")]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Build(Section):
    name: str
    """A bundled target, or the way to the manifest, for a replay that builds it anew."""
    compiler: str | None
    opt: str | None
    operation: str
    operations: dict[str, dict[str, Any]]
    """Whole manifests, which name the files of the experiment."""


class Experiment(Section):
    format_version: Literal[1, 2]
    verb: Literal["attack", "snr", "tvla"]
    attack: str | None = None
    versions: dict[str, str]
    build: Build | None = None
    """None if the traces came from a file."""
    trace_file: str | None = None
    options: dict[str, Any]
    texts: dict[Name, str] = Field(default_factory=dict)
    """The user's Python and model files."""
    files: dict[Name, Digest] = Field(default_factory=dict)
    """The SHA-256 of each larger file. They lie beside the experiment, unless `elsewhere`."""
    elsewhere: dict[Name, str] = Field(default_factory=dict)
    """The way from the experiment to each trace file, which is too large to copy."""
    result: dict[str, Any]
    result_sha256: str


def digest_of_file(path: Path) -> str:
    try:
        if path.is_dir():
            named = [(each.name, digest_of_file(each)) for each in numbered_files(path)]
            return hashlib.sha256(json.dumps(named).encode()).hexdigest()
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise LeaklabError(f"cannot read {path}: {error.strerror}") from error


def mark_of_text(content: str) -> str:
    """What the name of a stored text starts with, so that an edit shows."""
    return hashlib.sha256(content.encode("utf-8", "backslashreplace")).hexdigest()[:8]


def digest_of_result(result: dict[str, Any]) -> str:
    """Unchanged by a tool that reorders keys, or writes 1.0 as 1."""
    alike = json.loads(json.dumps(result), parse_int=float)
    return hashlib.sha256(json.dumps(alike, sort_keys=True).encode()).hexdigest()


def read_experiment(path: Path) -> Experiment:
    try:
        content = json.loads(read_text(path, "experiment", 256 * MIB))
    except (ValueError, RecursionError) as error:
        raise LeaklabError(f"the experiment {path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise LeaklabError(f"{path} is no experiment; `--out DIR` writes one")
    experiment = validate(Experiment, content, path, newest=FORMAT_VERSION)
    if (experiment.build is None) == (experiment.trace_file is None):
        raise LeaklabError(f"{path} must have either a `build` or a `trace_file`")
    for manifest in experiment.build.operations.values() if experiment.build else ():
        if manifest.keys() & BUILD_KEYS or str(manifest.get("elf")) not in experiment.files:
            raise LeaklabError(f"{path} is damaged: each of its manifests must name a stored ELF")
    return _from_first_version(experiment) if experiment.format_version == 1 else experiment


def _from_first_version(experiment: Experiment) -> Experiment:
    """It had three input classes and then drawn ones, and a chain kept components together."""
    options = dict(experiment.options)
    if experiment.verb == "tvla" and experiment.build:
        names = ["average", "sparse", "dense", *(f"drawn-{n}" for n in range(4, 65))]
        count = options.pop("fixed_values", 3)
        options["classes"] = names[:count] if isinstance(count, int) else count
        if experiment.result.get("alignment") == "time":
            options["separate"] = False
    return experiment.model_copy(update={"options": options, "format_version": FORMAT_VERSION})
