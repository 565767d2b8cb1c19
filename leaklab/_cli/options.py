"""The flags that several commands share.

A command takes a group of them as one parameter, annotated `BuildFlags`, `RunFlags` or
`ModelFlags`, and `command` spreads that into the signature that Typer reads.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    from leaklab._simulation.setup import Options, Progress, RunOptions

TargetName = Annotated[
    str, Argument(metavar="TARGET", help="A manifest's path, or scheme/variant:operation.")
]
TargetOrFile = Annotated[
    str, Argument(metavar="TARGET|FILE", help="A manifest, scheme/variant:operation or trace file.")
]
ExperimentFolder = Annotated[
    Path | None, Option(metavar="DIR", help="Write experiment.json here, for `replay`.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
TraceCount = Annotated[int, Option(metavar="N", help="How many traces, all classes together.")]
Memory = Annotated[int, Option(metavar="MIB", help="The most memory that the sums may take.")]
SamplesPerCycle = Annotated[
    float | None, Option(metavar="N", help="The scope's sample rate over the chip's clock.")
]
Firmware = Annotated[
    str | None,
    Option("--firmware", "--target", metavar="TARGET", help="Name the code under a file's peaks."),
]
Order = Annotated[int, Option(metavar="K", help="Test every order up to this one, at most 3.")]
Bivariate = Annotated[
    bool,
    Option("--bivariate", help="Also test products of two samples. tvla needs --order 2 with it."),
]
Distance = Annotated[int | None, Option(metavar="N", help="Multiply no samples further apart.")]
Vary = Annotated[
    str | None, Option(metavar="NAME", help="The buffer that differs between the classes.")
]
FixedValues = Annotated[int | None, Option(metavar="N", help="Test the first N input classes.")]
Classes = Annotated[str | None, Option(metavar="NAME,...", help="Test these input classes.")]
Budget = Annotated[float, Option(metavar="X", help="Scale the work on tuples and on rare code.")]
Addresses = Annotated[
    bool, Option("--addresses", help="Also report memory accesses at secret addresses.")
]
Shift = Annotated[
    int | None, Option(metavar="N", help="Align a file's traces, by at most so many samples.")
]
ProbeFlags = Annotated[
    list[str] | None,
    Option(metavar="NAME=WHAT@WHERE", help="A register or memory to read, as in x=r3@aes.c:42."),
]
FieldFlags = Annotated[
    list[str] | None,
    Option(metavar="NAME=SOURCE", help="In a trace file: FIELD, [FIELD:]START..END or a file."),
]


def parse_fields(flags: list[str] | None) -> dict[str, str] | None:
    return _named(flags, "--field takes NAME=SOURCE")


def parse_probes(flags: list[str] | None) -> dict[str, str] | None:
    return _named(flags, "--probe takes NAME=WHAT@WHERE")


def _named(flags: list[str] | None, form: str) -> dict[str, str] | None:
    named: dict[str, str] = {}
    for text in flags or []:
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value or name in named:
            raise LeaklabError(f"{form}, once for each name, not {text[:40]!r}")
        named[name] = value
    return named or None


def is_on(masks: str) -> bool:
    if masks.lower() not in ("on", "off"):
        raise LeaklabError(f"--masks must be on or off, not {masks!r}")
    return masks.lower() == "on"


@dataclass
class BuildFlags:
    compiler: Annotated[str | None, Option(metavar="clang|gcc", help="For sources.")] = None
    opt: Annotated[str | None, Option(metavar="O3", help="The optimisation level.")] = None
    core: Annotated[str | None, Option(help="For example cortex-m0+ or cortex-m33.")] = None


@dataclass
class RunFlags(BuildFlags):
    input: Annotated[list[str] | None, Option(metavar="NAME=HEX", help="Set a buffer.")] = None
    engine: Annotated[str, Option(metavar="lockstep|unicorn|renode|qemu")] = "lockstep"
    seed: Annotated[int, Option(metavar="N", help="Decides every input, mask and noise.")] = 0
    masks: Annotated[str, Option(metavar="on|off", help="Off zeroes masking randomness.")] = "on"

    def run_options(self) -> RunOptions:
        inputs: dict[str, str] = {}
        for text in self.input or []:
            name, equals, value = text.partition("=")
            if not equals or name.strip() in inputs:
                raise LeaklabError(
                    f"--input takes NAME=HEX, once for each buffer, not {text[:40]!r}"
                )
            inputs[name.strip()] = value
        return {
            "compiler": self.compiler,
            "opt": self.opt,
            "core": self.core,
            "inputs": inputs,
            "engine": self.engine,
            "seed": self.seed,
            "masks": is_on(self.masks),
        }


_MODEL = Option(
    metavar="NAME|FILE",
    help="strict, lpc1313, lpc1114, sam4s, pipeline, transition, value, elmo, or your own.",
)


@dataclass
class ModelFlags(RunFlags):
    model: Annotated[str, _MODEL] = "transition"
    coefficients: Annotated[str | None, Option(metavar="m0|lpc|m3|FILE", help="For ELMO.")] = None
    noise: Annotated[float | None, Option(metavar="SIGMA", help="Gaussian noise; default 0.")] = (
        None
    )
    window: Annotated[str | None, Option(metavar="W", help="A function, or start..end.")] = None
    threads: Annotated[int | None, Option(metavar="N", help="Default: every core.")] = None

    def options(self, progress: Progress | None = None) -> Options:
        return {
            **self.run_options(),
            "model": self.model,
            "coefficients": self.coefficients,
            "noise": self.noise,
            "window": self.window,
            "threads": self.threads,
            "progress": progress,
        }


@dataclass
class GateFlags(ModelFlags):
    model: Annotated[str, _MODEL] = "strict"


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `flags`, if there is one, by the fields of its class."""
    parameters = dict(inspect.signature(function, eval_str=True).parameters)
    if "flags" not in parameters:
        return function
    group = parameters.pop("flags").annotation
    hints = typing.get_type_hints(group, include_extras=True)
    keyword = inspect.Parameter.KEYWORD_ONLY
    for field in dataclasses.fields(group):
        parameters[field.name] = inspect.Parameter(
            field.name, keyword, default=field.default, annotation=hints[field.name]
        )

    @functools.wraps(function)
    def spread(**given: Any) -> None:
        function(flags=group(**{name: given.pop(name) for name in hints}), **given)

    signature = inspect.Signature([each.replace(kind=keyword) for each in parameters.values()])
    spread.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    spread.__dict__["__signature__"] = signature
    return spread
