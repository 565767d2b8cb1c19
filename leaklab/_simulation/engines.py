"""Finds each engine's program, and describes it to the native code."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

import platformdirs

from leaklab import _native
from leaklab._support.cache import cache_directory
from leaklab._support.installed import how_to_add
from leaklab.errors import LeaklabError

ENGINES = ("lockstep", "unicorn", "renode", "qemu")
_PROGRAMS = {"renode": ("Renode", "renode"), "qemu": ("QEMU", "qemu-system-arm")}
#: Where `make engines` puts programs in a checkout, and where a user of a package may.
_PREFIXES = (Path(__file__).parents[2] / ".engines", platformdirs.user_data_path("leaklab"))
_PATIENCE = 30.0


def remedy(engine: str) -> str:
    """How to get an engine, from an installed package too."""
    if engine == "renode":
        prefix = shlex.quote(str(_PREFIXES[-1] / engine))
        return (
            f"run `micromamba create -p {prefix} --override-channels -c conda-forge "
            "renode-cli=1.16`, or name its program in LEAKLAB_RENODE"
        )
    if engine == "qemu":
        return "install qemu-system-arm, as by `apt-get install qemu-system-arm`"
    return how_to_add(engine) or "unset LEAKLAB_VECTORS, or reinstall leaklab"


def describe(engine: str) -> dict[str, Any]:
    """What `Kind` in the bindings reads. Raises if the engine cannot be used here."""
    if engine == "lockstep":
        _choose_vector_path()
        return {"name": engine}
    if engine == "unicorn":
        return {"name": engine, "library": str(locate(engine))}
    if engine == "renode":
        return {"name": engine, "program": _program(engine), "cache": str(_renode_cache())}
    if engine == "qemu":
        major, minor, *_ = map(int, version(engine).split("."))
        return {"name": engine, "program": _program(engine), "version": [major, minor]}
    raise LeaklabError(f"unknown engine {engine!r}; choose from {', '.join(ENGINES)}")


def is_installed(engine: str) -> bool:
    """Whether the engine's files are here. Starts nothing."""
    try:
        return engine == "lockstep" or (engine in ENGINES and bool(locate(engine)))
    except LeaklabError:
        return False


def locate(engine: str) -> Path:
    """Unicorn's library, or the program of Renode or QEMU."""
    if engine == "unicorn":
        return _unicorn_library()
    (title, program), variable = _PROGRAMS[engine], f"LEAKLAB_{engine.upper()}"
    places = [program, *(str(prefix / engine / "bin" / program) for prefix in _PREFIXES)]
    if named := os.environ.get(variable):
        if not (found := shutil.which(named)):
            raise LeaklabError(f"{variable} is {named!r}, which is not a program")
    elif not (found := next(filter(None, map(shutil.which, places)), None)):
        raise LeaklabError(f"{title} is missing; {remedy(engine)}")
    return Path(found).absolute()


def version(engine: str) -> str:
    """What Renode or QEMU says that its version is."""
    program, title = _program(engine), _PROGRAMS[engine][0]
    try:
        said = subprocess.run(
            [program["path"], "--version"],
            env={**os.environ, **program["environment"]},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=program["patience"],
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LeaklabError(f"cannot start {title}: {error}") from None
    if not (found := re.search(rf"{title}\D*(\d{{1,4}}\.\d{{1,4}}(\.\d+)?)", said.stdout)):
        words = (said.stderr or said.stdout).strip()[-400:] or "nothing"
        raise LeaklabError(f"{program['path']} is not a working {title}; it said: {words}")
    return found[1]


def _program(engine: str) -> dict[str, Any]:
    path = locate(engine)
    environment = {}
    if engine == "renode":
        # .NET would otherwise listen on a socket for debuggers.
        environment["DOTNET_EnableDiagnostics"] = "0"
        # Profiling its own code costs .NET more than it gains here.
        environment["DOTNET_TieredPGO"] = "0"
        prefix = path.resolve().parent.parent
        if (prefix / "lib" / "dotnet").is_dir():
            # conda-forge's launcher works only in an activated environment.
            environment["CONDA_PREFIX"] = str(prefix)
            environment["DOTNET_ROOT"] = str(prefix / "lib" / "dotnet")
    return {"path": str(path), "environment": environment, "patience": _patience()}


def _patience() -> float:
    text = os.environ.get("LEAKLAB_ENGINE_TIMEOUT") or str(_PATIENCE)
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", text) or not float(text):
        raise LeaklabError(f"LEAKLAB_ENGINE_TIMEOUT must be a number of seconds, not {text!r}")
    return float(text)


def _renode_cache() -> Path:
    """What one installation of Renode has compiled may not suit another."""
    path = locate("renode").resolve()
    installation = os.fsencode(f"{path} {path.stat().st_mtime_ns}")
    return cache_directory("renode") / hashlib.sha256(installation).hexdigest()[:16]


def _choose_vector_path() -> None:
    paths = _native.vector_paths()
    if not _native.choose_vector_path(wanted := os.environ.get("LEAKLAB_VECTORS") or paths[-1]):
        raise LeaklabError(f"LEAKLAB_VECTORS is {wanted!r}; this processor has {', '.join(paths)}")


def _unicorn_library() -> Path:
    package = importlib.util.find_spec("unicorn")
    folder = Path(package.origin).parent / "lib" if package and package.origin else None
    for name in ("libunicorn.so.2", "libunicorn.2.dylib", "unicorn.dll"):
        if folder and (folder / name).is_file():
            return folder / name
    raise LeaklabError(f"Unicorn is missing; {remedy('unicorn')}")
