"""Running a workflow in Snakemake, and what comes of it."""

from __future__ import annotations

import fcntl
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leaklab._flows.settings import HOME, Settings, read_yaml, resolve
from leaklab._flows.step import CASES, FAILURE, GATHERED, PROVENANCE
from leaklab._models.model import bundled_models
from leaklab._simulation import engines
from leaklab._simulation.setup import Progress, usable_cores
from leaklab._support.arguments import takes_numpy
from leaklab._support.files import read_text, replacing, to_json, write_text
from leaklab._target.catalogue import split_file
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
_LOG = Path("logs", "snakemake.log")
_GIVEN = Path("logs", "settings.json")
_OUTLINE = Path("logs", "report.json")


@dataclass(frozen=True)
class Run:
    """A finished workflow."""

    workflow: str
    report: Path
    summary: Path
    notes: list[str]
    """What was left out or scaled down, and other limits of the results."""
    outline: dict[str, Any] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        paths = {"report": str(self.report), "summary": str(self.summary)}
        return {"format_version": 1, "workflow": self.workflow, **paths, "notes": self.notes}

    def to_frame(self) -> pd.DataFrame:
        """`summary.csv`: one row for each measured figure."""
        import pandas as pd

        return pd.read_csv(self.summary)


@takes_numpy
def run(
    workflow: PathLike = "compare",
    *,
    quick: bool = False,
    out: PathLike | None = None,
    cores: int | None = None,
    profile: PathLike | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
    engine: str | None = None,
    models: Sequence[PathLike] | None = None,
    coefficients: PathLike | None = None,
    noises: Sequence[float] | None = None,
    seed: int | None = None,
    fresh: bool = False,
    results: PathLike | None = None,
    progress: Progress | None = None,
) -> Run:
    """Run a workflow into `out`, by default `leaklab-out/WORKFLOW`, reusing what is still valid.

    `workflow` may be a study: a YAML file of settings for `compare`. `config`, a YAML file or a
    mapping, overrides the workflow's settings, and `engine` to `seed` override that.
    `fresh` reuses nothing. The tables and figures are copied to `results/WORKFLOW`
    if `results` is given. `profile` is a Snakemake profile's folder.
    """
    name = workflow = os.fspath(workflow)
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        if config is not None:
            raise LeaklabError("a study is a file of settings already, so leave out --config")
        name, workflow, config = Path(name).stem, "compare", workflow
    else:
        name = workflow = workflow.lower()
    if cores is not None and cores < 1:
        raise LeaklabError(f"--cores must be at least 1, not {cores}")
    flags = {
        "engine": engine and engine.lower(),
        "models": models and [os.fspath(model) for model in models],
        "coefficients": coefficients and os.fspath(coefficients),
        "noises": noises and list(noises),
        "seed": seed,
    }
    if config is None or isinstance(config, Mapping):
        given = _anchored(config or {}, Path.cwd())
    else:
        given = _anchored(read_yaml(Path(config)), Path(config).absolute().parent)
    given |= _anchored({k: v for k, v in flags.items() if v not in (None, [])}, Path.cwd())
    given |= {"workflow": workflow, "quick": quick or given.get("quick", False)}
    settings = resolve(given)
    engines.describe(settings.get("engine", "lockstep"))
    options = ["--cores", str(cores or usable_cores()), *["--forceall"] * fresh, *_profile(profile)]
    folder = Path(out or Path("leaklab-out", name))
    with _exclusive(folder) as lock:
        if fresh and (folder / CASES).is_dir():
            shutil.rmtree(folder / CASES)
        write_text(folder / _GIVEN, to_json(given))
        _snakemake(folder.absolute(), options, lock, progress or (lambda done, planned: None))
        outline = json.loads(read_text(folder / _OUTLINE, "report's outline"))
        write_text(folder / PROVENANCE, to_json(_provenance(settings)))
        if results:
            own = [folder / file for file in (*outline["files"], PROVENANCE)]
            _copy(own, Path(results, name))
            for inner in (folder / GATHERED).glob("*") if not settings.get("reuse") else ():
                _copy(inner.iterdir(), Path(results, inner.name))
    return Run(workflow, folder / "report.html", folder / "summary.csv", outline["notes"], outline)


def _provenance(settings: Settings) -> dict[str, Any]:
    packages = ("leaklab", "ziglang", "numpy", "scalib", "keras", "unicorn")
    versions = {package: importlib.metadata.version(package) for package in packages}
    if reuse := settings.get("reuse"):
        # This file is published, and each reused table's digest stands beside the table.
        settings = settings | {"reuse": Path(reuse).name}
    return {"format_version": 1, "versions": versions, "settings": settings}


def _copy(files: Iterable[Path], folder: Path) -> None:
    for file in files:
        with replacing(folder / file.name) as scratch:
            scratch.write_bytes(file.read_bytes())


def _anchored(settings: Mapping[str, Any], folder: Path) -> Settings:
    """Jobs run in the output folder, so the files that settings name get their full paths."""

    def anchored(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: anchored(item) for key, item in value.items()}
        if isinstance(value, list):
            return [anchored(item) for item in value]
        if not isinstance(value, str | os.PathLike):
            return value
        text = os.fspath(value)
        is_file = os.path.isfile(folder / split_file(text, folder)[0])  # noqa: PTH113
        return str(folder / text) if is_file and text.lower() not in bundled_models() else text

    def setting(key: str, value: Any) -> Any:
        if key == "reuse" and isinstance(value, str | os.PathLike):
            return str(folder / value)
        if key in ("models", "coefficients", "target", "targets", "labels"):
            return anchored(value)
        return _anchored(value, folder) if isinstance(value, dict) else value

    return {key: setting(key, value) for key, value in settings.items()}


def _profile(profile: PathLike | None) -> list[str]:
    if profile is None:
        return []
    folder = next((f for f in (Path(profile), HOME / "profiles" / profile) if f.is_dir()), None)
    if folder is None or not any(folder.glob("*.yaml")):
        raise LeaklabError(f"--profile takes a folder with a config.yaml, and {profile} is none")
    return ["--profile", str(folder.absolute())]


@contextmanager
def _exclusive(folder: Path) -> Iterator[int]:
    """Unlike Snakemake's own lock, this one ends with its processes, however they end."""
    try:
        (folder / _LOG).parent.mkdir(parents=True, exist_ok=True)
        lock = (folder / _LOG).with_name("lock").open("w")
    except OSError as error:
        raise LeaklabError(f"cannot write to {folder}: {error.strerror}") from error
    with lock:
        # The jobs of a run that was just stopped take a moment to end.
        for _ in range(50):
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.1)
        else:
            raise LeaklabError(f"another run is using {folder}; wait, or change --out")
        yield lock.fileno()


def _snakemake(folder: Path, options: list[str], lock: int, progress: Progress) -> None:
    command = [sys.executable, "-P", "-m", "leaklab._flows.tethered"]
    command += ["--snakefile", str(HOME / "Snakefile")]
    command += ["--directory", str(folder), "--configfile", str(folder / _GIVEN), *options]
    command += ["--nolock", "--rerun-incomplete", "--scheduler", "greedy", "--nocolor"]
    (folder / FAILURE).unlink(missing_ok=True)
    with (
        (folder / _LOG).open("w", buffering=1) as log,
        subprocess.Popen(
            command,
            env=_environment(),
            stdin=subprocess.PIPE,
            pass_fds=[lock],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            process_group=0,
        ) as process,
    ):
        for line in process.stdout or ():
            log.write(line)
            if steps := re.match(r"(\d+) of (\d+) steps", line):
                progress(int(steps[1]), int(steps[2]))
            elif total := re.fullmatch(r"total +(\d+)\s*", line):
                progress(0, int(total[1]))
        # Leaving this block closes its input, and so would stop it.
        process.wait()
    if process.returncode:
        raise LeaklabError(_failure(folder))


def _environment() -> dict[str, str]:
    """Jobs run in another folder, where a relative path would name something else."""
    folders = ("LEAKLAB_CACHE_DIR", "LEAKLAB_ELMO_DIR")
    programs = (name for name in ("LEAKLAB_QEMU", "LEAKLAB_RENODE") if "/" in os.getenv(name, ""))
    named = filter(os.getenv, (*folders, *programs))
    return os.environ | {name: str(Path(os.environ[name]).absolute()) for name in named}


def _failure(folder: Path) -> str:
    if (folder / FAILURE).is_file():
        return read_text(folder / FAILURE, "failure's message")
    log = (folder / _LOG).read_text(errors="replace")
    job = re.search(r"Error in rule (\w+):.*?log: (\S+)", log, re.DOTALL)
    if job:
        return f"the rule {job[1]} failed; see {folder / job[2]}. A new run resumes from here"
    return f"Snakemake failed; see {folder / _LOG}"
