"""The process that one job of a workflow runs: it calls one function of `leaklab._studies`."""

from __future__ import annotations

import importlib
import inspect
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import validate_call

from leaklab._flows import freshness
from leaklab._flows.ownership import FAILURE
from leaklab._support.collecting import collect_seldom
from leaklab._support.endings import crash, leave_cleanly_on_signals
from leaklab._support.files import write_text
from leaklab.errors import LeaklabError

#: Where a workflow that runs others keeps their tables and figures, in a folder for each.
GATHERED = Path("gathered")


@contextmanager
def reporting_failure(job: str = "") -> Iterator[None]:
    try:
        yield
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:  # A Rust panic is no `Exception`.
        is_expected = isinstance(error, LeaklabError | OSError | MemoryError)
        write_text(FAILURE, job + (str(error if is_expected else crash(error)) or "out of memory"))
        raise


def main() -> None:
    leave_cleanly_on_signals()
    collect_seldom()
    job = json.load(sys.stdin)
    call = json.loads(sys.argv[1])
    with reporting_failure(" ".join([call["step"], *call["wildcards"].values()]) + ": "):
        module, _, name = call["step"].partition(":")
        function = getattr(importlib.import_module(f"leaklab._studies.{module}"), name)
        offered = call["wildcards"] | job["files"] | {"threads": job["threads"]}
        taken = offered.keys() & inspect.signature(function).parameters
        with freshness.reading() as files_read:
            validate_call(function)(**{key: offered[key] for key in taken} | call["arguments"])
            read = files_read()
        # Snakemake itself sees to the files and folders that the rule declares.
        declared = [
            Path(file).absolute()
            for given in job["files"].values()
            for file in (given if isinstance(given, list) else [given])
        ]
        read = {
            name: digest
            for name, digest in read.items()
            if not {Path(name), *Path(name).parents}.intersection(declared)
        }
        freshness.note_finished(call["digest"], call["edition"], read)


if __name__ == "__main__":
    main()
