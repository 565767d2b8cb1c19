"""The command line. Commands import the library when they run, so that help comes at once."""

from __future__ import annotations

import functools
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any

import typer

from leaklab._cli import assessing, attacking, durations, files, flows, gating, running
from leaklab._cli.options import command
from leaklab._support.files import printable
from leaklab.errors import LeaklabError

app = typer.Typer(
    help="Simulated side-channel leakage of Cortex-M firmware. No oscilloscope needed.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_COMMANDS: dict[str, Callable[..., None]] = {
    "run": flows.run,
    "targets": running.targets,
    "build": running.build,
    "exec": running.execute,
    "trace": running.trace,
    "tvla": assessing.tvla,
    "snr": assessing.snr,
    "timing": durations.timing,
    "bucketing": durations.bucketing,
    "attack": attacking.attack,
    "replay": attacking.replay,
    "convert": files.convert,
    "fit": files.fit,
    "check": gating.check,
    "init": gating.init,
    "schema": gating.schema,
    "doctor": running.doctor,
}


def _crash(error: BaseException) -> LeaklabError:
    if os.environ.get("LEAKLAB_TRACEBACK"):
        traceback.print_exception(error)
    said = " ".join(str(error).split())[:300]
    return LeaklabError(
        f"leaklab crashed ({type(error).__name__}: {said}), so there is no verdict; set "
        "LEAKLAB_TRACEBACK=1 to see where"
    )


def _guarded(function: Callable[..., None]) -> Callable[..., None]:
    """Python and Typer would exit with 1, which means that the gate failed."""

    @functools.wraps(function)
    def run(**given: Any) -> None:
        try:
            function(**given)
        except (LeaklabError, typer.Exit, typer.BadParameter, SystemExit, KeyboardInterrupt):
            raise
        except (OSError, MemoryError) as error:
            raise LeaklabError(str(error) or "out of memory") from error
        except BaseException as error:  # A Rust panic is no `Exception`.
            raise _crash(error) from error

    return run


for name, function in _COMMANDS.items():
    app.command(name)(_guarded(command(function)))


def main() -> None:
    # Leaving by an exception removes partial files and ends emulators.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # The engines use the cores, and idle BLAS threads would spin beside them.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Findings are many small objects without cycles, which the collector would keep visiting.
    gc.set_threshold(100_000)
    try:
        app(prog_name="leaklab")
    except Exception as error:
        lines = str(error if isinstance(error, LeaklabError) else _crash(error)).split("\n")
        print("error:", "\n  ".join(map(printable, lines)), file=sys.stderr)
        sys.exit(2)
