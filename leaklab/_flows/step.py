"""The process that one job of a workflow runs: it calls one function of `leaklab._studies`."""

from __future__ import annotations

import importlib
import inspect
import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import validate_call

from leaklab._support.files import write_text
from leaklab.errors import LeaklabError

#: Where a job leaves its message for `leaklab run`, relative to the run's folder.
FAILURE = Path("logs", "failure.txt")
#: Versions and settings of a finished run.
PROVENANCE = Path("provenance.json")
#: Where a workflow that runs others keeps their tables and figures, in a folder for each.
GATHERED = Path("gathered")
#: Where steps keep the results of single cases.
CASES = Path(".snakemake", "leaklab-cases")


@contextmanager
def reporting_failure(job: str = "") -> Iterator[None]:
    try:
        yield
    except (LeaklabError, OSError, MemoryError) as error:
        write_text(FAILURE, job + (str(error) or "out of memory"))
        raise


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    job = json.load(sys.stdin)
    call = json.loads(sys.argv[1])
    module, _, name = call["step"].partition(":")
    function = getattr(importlib.import_module(f"leaklab._studies.{module}"), name)
    offered = call["wildcards"] | job["files"] | {"threads": job["threads"]}
    wanted = {key: offered[key] for key in offered.keys() & inspect.signature(function).parameters}
    with reporting_failure(" ".join([call["step"], *call["wildcards"].values()]) + ": "):
        validate_call(function)(**wanted | call["arguments"])


if __name__ == "__main__":
    main()
