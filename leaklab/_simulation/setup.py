"""A target, an engine and a model: what every verb settles before it runs traces."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

from leaklab._models.model import Model, ModelLike, load_model
from leaklab._target.cores import CORES
from leaklab._target.target import Target, TargetLike, build
from leaklab.errors import LeaklabError

SIMULATED = "Simulated under a leakage model; not a measurement of silicon."
#: Keeps the integer sums exact; see `Table` in the bindings.
MOST_TRACES = 1 << 26

#: Called with the traces done and the traces planned.
Progress = Callable[[int, int], None]


class RunOptions(TypedDict, total=False):
    """The options that every verb which runs firmware takes."""

    engine: str
    """`lockstep` (the default), `unicorn`, `renode` or `qemu`."""
    seed: int
    masks: bool
    """False zeroes sharing and masking randomness."""
    inputs: Mapping[str, bytes | str] | None
    """Buffers to set, as bytes or hex."""
    compiler: str | None
    opt: str | None
    core: str | None


class Options(RunOptions, total=False):
    """The options that every verb which makes samples takes."""

    model: ModelLike
    """A bundled name, a model file or a function of `Events`. By default `transition`, or in the
    gate `strict`."""
    coefficients: str | os.PathLike[str] | None
    noise: float | None
    window: str | None
    threads: int | None
    progress: Progress | None


@dataclass(frozen=True)
class Setup:
    target: Target
    engine: str
    model: Model
    window: str | None
    seed: int
    masks: bool
    threads: int
    inputs: Mapping[str, bytes | str]
    progress: Progress
    probes: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def of(target: TargetLike, options: Options) -> Setup:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        seed, threads = options.get("seed", 0), options.get("threads")
        if not 0 <= seed < 1 << 64:
            raise LeaklabError(f"--seed must be from 0 to 2^64 - 1, not {seed}")
        if threads is not None and not 1 <= threads <= 1024:
            raise LeaklabError(f"--threads must be from 1 to 1024, not {threads}")
        model = load_model(
            options.get("model", "transition"), options.get("noise"), options.get("coefficients")
        )
        built = build(
            target,
            compiler=options.get("compiler"),
            opt=options.get("opt"),
            core=options.get("core"),
        ).sized_for(options.get("inputs") or {})
        engine = options.get("engine", "lockstep").lower()
        if built.manifest.memory.accelerators and engine in ("renode", "qemu"):
            raise LeaklabError("an accelerator is modelled on lockstep and unicorn alone; use one")
        is_uart = built.layout.serial.get("rx") or built.layout.serial.get("tx")
        if is_uart and engine in ("renode", "qemu"):
            raise LeaklabError(
                "a UART's registers work on lockstep and unicorn alone; use one, or name the "
                "functions that receive and send under `[serial]`"
            )
        return Setup(
            target=built,
            engine=engine,
            model=model,
            window=options.get("window") or built.manifest.window,
            seed=seed,
            masks=options.get("masks", True),
            threads=threads or usable_cores(),
            inputs=options.get("inputs") or {},
            progress=options.get("progress") or (lambda done, planned: None),
        )

    def quiet(self) -> Setup:
        return replace(self, progress=lambda done, planned: None)

    def to_json(self) -> dict[str, Any]:
        """Where a result came from."""
        notes = [SIMULATED]
        extrapolated = bool(self.model.elmo) and "thumb2_subset" in CORES[self.target.core].features
        if extrapolated:
            notes.append(
                "ELMO was fitted to ARMv6-M instructions; on Thumb-2 it is an extrapolation."
            )
        return {
            **self.target.to_json(),
            "engine": self.engine,
            "model": self.model.name,
            "coefficients": self.model.coefficients,
            "extrapolated": extrapolated,
            "noise": self.model.noise,
            "window": self.window,
            "seed": self.seed,
            "masks": "on" if self.masks else "off",
            "notes": notes,
        }


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_trace_count(traces: int, fewest: int = 1) -> None:
    if not fewest <= traces <= MOST_TRACES:
        raise LeaklabError(f"--traces must be from {fewest} to {MOST_TRACES:,}, not {traces}")
