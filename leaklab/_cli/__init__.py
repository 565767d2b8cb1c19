"""The command line. Commands import the library when they run, so that help comes at once."""

from __future__ import annotations

import functools
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer

from leaklab._cli import assessing, attacking, durations, files, flows, gating, hardening, running
from leaklab._cli.options import command
from leaklab._cli.terminal import emit, show
from leaklab._support.collecting import collect_seldom
from leaklab._support.endings import crash, leave_cleanly_on_signals
from leaklab._support.files import printable
from leaklab._support.installed import naming_what_is_missing
from leaklab._support.ledger import one_run, reserve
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
    "harden": hardening.harden,
    "init": gating.init,
    "schema": gating.schema,
    "include": gating.include,
    "doctor": running.doctor,
}
#: Their `--out` is a manifest or a model, which they may replace.
_WRITING_TOML = ("init", "fit")


def _guarded(name: str, function: Callable[..., None]) -> Callable[..., None]:
    """Python and Typer would exit with 1, which means that the gate failed."""

    @functools.wraps(function)
    def run(**given: Any) -> None:
        try:
            with naming_what_is_missing(), one_run():
                reserve(given, may_be_handwritten=["out"] * (name in _WRITING_TOML))
                function(**given)
        except (LeaklabError, typer.Exit, typer.BadParameter, SystemExit, KeyboardInterrupt):
            raise
        except (OSError, MemoryError) as error:
            raise LeaklabError(str(error) or "out of memory") from error
        except BaseException as error:  # A Rust panic is no `Exception`.
            raise crash(error) from error

    return run


for name, function in _COMMANDS.items():
    app.command(name)(_guarded(name, command(function)))


def _show_version(is_asked: bool) -> None:
    if is_asked:
        import importlib.metadata

        show(f"leaklab {importlib.metadata.version('leaklab')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


def main() -> None:
    leave_cleanly_on_signals()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A terminal may lack a character of a symbol or a path.
            stream.reconfigure(errors="backslashreplace")
    # The engines use the cores, and idle BLAS threads would spin beside them.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    collect_seldom()
    try:
        app(prog_name="leaklab")
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit):
            # Typer exits with 1 when its help meets a closed pipe.
            if not isinstance(error.__context__, BrokenPipeError):
                raise
            error = LeaklabError("cannot write to standard output: Broken pipe")
        lines = str(error if isinstance(error, LeaklabError) else crash(error)).split("\n")
        with suppress(OSError):
            emit("error: " + "\n  ".join(map(printable, lines)) + "\n", sys.stderr)
        sys.exit(2)
