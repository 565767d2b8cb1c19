"""A workflow replaces only what an earlier run made in its folder."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from leaklab._flows.freshness import digest_of
from leaklab._support.files import to_json, write_text
from leaklab.errors import LeaklabError

LOG = Path("logs", "snakemake.log")
SETTINGS = Path("logs", "settings.json")
OUTLINE = Path("logs", "report.json")
#: Where a job leaves its message for `leaklab run`.
FAILURE = Path("logs", "failure.txt")
#: Versions and settings of a finished run.
PROVENANCE = Path("provenance.json")
_RECORD = Path("logs", "made.json")
#: What is written besides the outputs that rules declare.
_ALWAYS = ("report.html", "summary.csv", "tables", "figures", "print", PROVENANCE, LOG, SETTINGS)


def _record(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((folder / _RECORD).read_bytes())
        return {"names": list(record["names"]), "digests": dict(record["digests"])}
    was_run_in = (folder / ".snakemake").is_dir() and any(
        (folder / each).is_file() for each in (SETTINGS, OUTLINE)
    )
    # Without a record, all that an earlier run's folder holds counts as that run's.
    found = [*folder.glob("*"), *folder.glob("logs/*")] if was_run_in else []
    return {"names": [path.relative_to(folder).as_posix() for path in found], "digests": {}}


def _not_ours(path: Path, flag: str) -> LeaklabError:
    return LeaklabError(
        f"{path} is not as a run of leaklab made it, and would be replaced; move it, or "
        f"change {flag}"
    )


def _is_taken(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()


def claim(folder: Path, outputs: Iterable[str] = ()) -> None:
    """Take the files and subfolders that these outputs start with, unless they are the user's."""
    record = _record(folder)
    paths = [Path(str(output)) for output in (*outputs, *_ALWAYS)]
    # The user may keep logs there too.
    names = {"/".join(path.parts[: 2 if path.parts[0] == "logs" else 1]) for path in paths}
    for name in sorted(names - set(record["names"])):
        if _is_taken(folder / name):
            raise _not_ours(folder / name, "--out")
    for name, digest in record["digests"].items():
        if (folder / name).is_file() and digest_of(folder / name) != digest:
            raise _not_ours(folder / name, "--out")
    claimed = {"names": sorted(names | set(record["names"])), "digests": {}}
    if claimed != record or not (folder / _RECORD).exists():
        _write(folder, claimed)


def seal(folder: Path, results: Iterable[str]) -> None:
    """Note what the results hold, so that the next run spares one that the user has edited."""
    _write(folder, _record(folder) | {"digests": {n: digest_of(folder / n) for n in results}})


def _write(folder: Path, record: dict[str, Any]) -> None:
    write_text(folder / _RECORD, to_json(record))


def check_results(folder: Path, names: Iterable[str]) -> None:
    """A folder of published results is leaklab's if its summary is."""
    with suppress(OSError), (folder / "summary.csv").open("rb") as summary:
        if summary.readline(100).startswith(b"target,variant,window,model,metric,value"):
            return
    if taken := next((folder / name for name in names if (folder / name).exists()), None):
        raise _not_ours(taken, "--results")
