"""The `fit` verb."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

import tomlkit

from leaklab._fitting.weights import FitRecord, fit_weights
from leaklab._models.components import COMPONENTS
from leaklab._simulation.setup import Options, Progress, RunOptions, Setup
from leaklab._support.arguments import guards_files, takes_numpy
from leaklab._support.files import suggest, write_text
from leaklab._target.target import TargetLike
from leaklab._tracefiles.reader import Fields, Stored, open_traces
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_DEFAULT_COMPONENTS = ("result", "register", "memory", "bus", "operand", "address")


@dataclass(frozen=True)
class Fit(FitRecord):
    def to_frame(self) -> pd.DataFrame:
        """One row for each component that has a weight."""
        import pandas as pd

        rows = [(name, weight, self.errors[name]) for name, weight in self.weights.items()]
        return pd.DataFrame(rows, columns=["component", "weight", "error"])

    def plot(self) -> Figure:
        """The weights, with two standard errors."""
        from leaklab._report.drawing import label, new_figure

        figure, [[axes]] = new_figure(width=6)
        frame = self.to_frame()
        axes.bar(frame.component, frame.weight, 0.6, yerr=2 * frame.error)
        label(axes, f"{self.explained_variance:.1%} of the variance explained", y="weight")
        return figure

    @guards_files
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `--model` takes."""
        record = {name: self.origin[name] for name in ("target", "elf_sha256", "file")}
        record |= {name: vars(self)[name] for name in ("traces", "unseen_traces")}
        record |= {"explained_variance": self.explained_variance}
        content = {"format_version": 1, "noise": self.noise, "weights": self.weights, "fit": record}
        write_text(Path(path), tomlkit.dumps(content))


@takes_numpy
def fit(
    target: TargetLike,
    file: Stored,
    *,
    out: str | os.PathLike[str] | None = None,
    components: Sequence[str] | None = None,
    window: str | None = None,
    samples: str | None = None,
    fields: Fields | None = None,
    traces: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Fit:
    """Regress the traces in `file` on the components that `target` gives for the same inputs.

    The file's `samples`, `START..END`, must cover the target's `window` with the same whole number
    of samples for each instruction. `out` is the model file to write.
    """
    names = list(dict.fromkeys(name.strip().lower() for name in components or _DEFAULT_COMPONENTS))
    if unknown := next((name for name in names if name not in COMPONENTS), None):
        raise LeaklabError(f"unknown component {unknown!r}" + suggest(unknown, COMPONENTS))
    if out and Path(out).suffix.lower() != ".toml":
        raise LeaklabError(f"a model file ends in .toml, and {out} does not")
    setup = Setup.of(target, cast(Options, options) | Options(window=window, progress=progress))
    with open_traces(file, fields=fields, window=samples) as source:
        result = Fit(**vars(fit_weights(setup, source, names, traces, window)))
    if out:
        result.save(out)
    return result
