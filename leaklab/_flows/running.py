"""Running a workflow in Snakemake, and what comes of it."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from leaklab._flows import ownership
from leaklab._flows.ownership import FAILURE, LOG, OUTLINE, PROVENANCE, SETTINGS
from leaklab._flows.publishing import publish
from leaklab._flows.settings import HOME, Settings, read_yaml, resolve
from leaklab._flows.step import GATHERED
from leaklab._models.model import bundled_models
from leaklab._simulation import engines
from leaklab._simulation.setup import Progress, usable_cores
from leaklab._support.arguments import public_verb
from leaklab._support.cache import cache_directory, is_writable
from leaklab._support.files import read_text, to_json, write_text
from leaklab._support.installed import versions_of
from leaklab._target.catalogue import split_file
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
_MAY_NAME_FILES = {"model", "models", "coefficients", "target", "targets", "labels", "network"}
_MAY_NAME_FILES |= {"graph", "load", "baseline"}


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


@public_verb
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
    data: PathLike | None = None,
    download: bool = False,
    fresh: bool = False,
    results: PathLike | None = None,
    progress: Progress | None = None,
) -> Run:
    """Run a workflow into `out`, by default `leaklab-out/WORKFLOW`, reusing what is still valid.

    `workflow` may be a study: a YAML file of settings for `compare`. `config`, a YAML file or a
    mapping, overrides the workflow's settings, and `engine` to `download` override that.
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
        "data": data and os.fspath(data),
        "download": download or None,
    }
    if config is None or isinstance(config, Mapping):
        given = _anchored(config or {}, base := Path.cwd())
    else:
        given = _anchored(read_yaml(Path(config)), base := Path(config).absolute().parent)
    given |= _anchored({k: v for k, v in flags.items() if v not in (None, [])}, Path.cwd())
    given |= {"workflow": workflow, "quick": quick or given.get("quick", False)}
    settings = resolve(given)
    engines.describe(settings.get("engine", "lockstep"))
    folder, chosen = Path(out or Path("leaklab-out", name)), _profile(profile)
    if results:
        ownership.check_results(Path(results, name), ["summary.csv"])
    with _exclusive(folder) as lock:
        # Without its records, Snakemake would take any output that exists for a current one.
        is_fresh = fresh or not (folder / ".snakemake").is_dir()
        ownership.claim(folder)
        write_text(folder / SETTINGS, to_json(given))
        options = [*_resources(cores, chosen), *["--forceall"] * is_fresh]
        _snakemake(folder.absolute(), options, chosen, lock, progress or (lambda done, all: None))
        outline = json.loads((folder / OUTLINE).read_bytes())
        write_text(folder / PROVENANCE, to_json(_provenance(settings)))
        ownership.seal(folder, [*outline["files"], "report.html"])
        if results:
            own = [folder / file for file in (*outline["files"], PROVENANCE)]
            publish(own, Path(results, name), base)
            for inner in () if settings.get("reuse") else settings.get("workflows", ()):
                # Snakemake leaves a hidden file of its own there.
                publish(list((folder / GATHERED / inner).glob("[!.]*")), Path(results, inner), base)
    return Run(workflow, folder / "report.html", folder / "summary.csv", outline["notes"], outline)


def _provenance(settings: Settings) -> dict[str, Any]:
    versions = versions_of("leaklab", "ziglang", "numpy", "scalib", "keras", "unicorn")
    # This file is published. Digests, rather than paths, say what these folders held.
    settings = settings | {k: Path(settings[k]).name for k in ("reuse", "data") if settings.get(k)}
    return {"format_version": 1, "versions": versions, "settings": settings}


def _anchored(settings: Mapping[str, Any], folder: Path) -> Settings:
    """Jobs run in the output folder, so the files that settings name get their full paths."""

    def anchored(value: Any) -> Any:
        if isinstance(value, list):
            return [anchored(item) for item in value]
        if not isinstance(value, str | os.PathLike):
            return value
        text = os.fspath(value)
        is_file = os.path.isfile(folder / split_file(text, folder)[0])  # noqa: PTH113
        return str(folder / text) if is_file and text.lower() not in bundled_models() else text

    def setting(key: str, value: Any) -> Any:
        if key in ("reuse", "data") and isinstance(value, str | os.PathLike):
            return str(folder / value)
        if key == "targets" and isinstance(value, dict):
            return {name: setting("target", build) for name, build in value.items()}
        if key in _MAY_NAME_FILES and not isinstance(value, dict):
            return anchored(value)
        return _anchored(value, folder) if isinstance(value, dict) else value

    return {key: setting(key, value) for key, value in settings.items()}


def _profile(profile: PathLike | None) -> Path | None:
    if profile is None:
        return None
    folder = next((f for f in (Path(profile), HOME / "profiles" / profile) if f.is_dir()), None)
    if folder is None or not any(folder.glob("*.yaml")):
        raise LeaklabError(f"--profile takes a folder with a config.yaml, and {profile} is none")
    return folder.absolute()


def _resources(cores: int | None, profile: Path | None) -> list[str]:
    """This machine's cores say nothing of a cluster's, so a profile's own count comes first."""
    text = (
        "\n".join(read_text(path, "profile") for path in profile.glob("*.yaml")) if profile else ""
    )
    if not cores and not re.search("^cores *:", text, re.MULTILINE):
        cores = usable_cores()
    options = ["--cores", str(cores)] * bool(cores) + ["--profile", str(profile)] * bool(profile)
    if profile and re.search(r"^cluster-generic-status-cmd: status\.sh$", text, re.MULTILINE):
        # Snakemake would hand a shell the script's path without quotes.
        options += ["--cluster-generic-status-cmd", shlex.join(["sh", str(profile / "status.sh")])]
    return options


@contextmanager
def _exclusive(folder: Path) -> Iterator[int]:
    """Unlike Snakemake's own lock, this one ends with its processes, however they end."""
    import fcntl

    try:
        (folder / LOG).parent.mkdir(parents=True, exist_ok=True)
        lock = (folder / LOG).with_name("lock").open("a")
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


def _snakemake(
    folder: Path, options: list[str], profile: Path | None, lock: int, progress: Progress
) -> None:
    command = [sys.executable, "-P", "-m", "leaklab._flows.tethered"]
    command += ["--snakefile", str(HOME / "Snakefile")]
    command += ["--directory", str(folder), "--configfile", str(folder / SETTINGS), *options]
    command += ["--nolock", "--rerun-incomplete", "--scheduler", "greedy", "--nocolor"]
    (folder / FAILURE).unlink(missing_ok=True)
    with (
        (folder / LOG).open("w", buffering=1, encoding="utf-8") as log,
        subprocess.Popen(
            command,
            env=_environment(folder, profile),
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


def _environment(folder: Path, profile: Path | None) -> dict[str, str]:
    """Jobs run in another folder, where a relative path would name something else."""
    programs = (name for name in ("LEAKLAB_QEMU", "LEAKLAB_RENODE") if "/" in os.getenv(name, ""))
    named = filter(os.getenv, ("LEAKLAB_ELMO_DIR", *programs))
    own = {name: str(Path(os.environ[name]).absolute()) for name in named}
    own |= {"LEAKLAB_CACHE_DIR": str(cache_directory("")), "LEAKLAB_PROFILE": str(profile or "")}
    if search := os.getenv("PYTHONPATH"):
        own["PYTHONPATH"] = os.pathsep.join(
            str(Path(p).absolute()) for p in search.split(os.pathsep)
        )
    if not is_writable(platformdirs.user_cache_path("snakemake")):
        own["XDG_CACHE_HOME"] = str(folder / ".snakemake" / "cache")
    return os.environ | own


def _failure(folder: Path) -> str:
    if (folder / FAILURE).is_file():
        return (folder / FAILURE).read_text("utf-8", "replace")
    log = (folder / LOG).read_text("utf-8", "replace")
    job = re.search(r"Error in rule (\w+):.*?log: (\S+)", log, re.DOTALL)
    of_slurm = re.search(
        r"^(slurm: job .*|sbatch: error: Batch.*|.*sbatch: .*not found)$", log, re.M
    )
    if job:
        reason = f" ({of_slurm[0]})" if of_slurm else ""
        return (
            f"the rule {job[1]} failed{reason}; see {folder / job[2]}. A new run resumes from here"
        )
    error = re.search(r"^\w*(?:Error|Exception)\b.*(?:(?<=:)\n.*)?", log, re.MULTILINE)
    reason = f" ({' '.join(error[0].split())[:300]})" if error else ""
    return f"Snakemake failed{reason}; see {folder / LOG}"
