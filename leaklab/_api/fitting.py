"""The `fit` verb."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

import tomlkit

from leaklab._assessment.stored_alignment import aligned
from leaklab._fitting.in_time import fit_in_time
from leaklab._fitting.inputs import as_recorded
from leaklab._fitting.record import FitRecord
from leaklab._fitting.weights import fit_weights
from leaklab._models.components import COMPONENTS, IN_CAPTURES
from leaklab._simulation.setup import Options, Progress, RunOptions, Setup
from leaklab._support.arguments import guards_files, public_verb
from leaklab._support.files import suggest, write_text
from leaklab._target.target import TargetLike
from leaklab._tracefiles.reader import Fields, Stored, open_traces
from leaklab._tracefiles.screening import screened
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BY_INSTRUCTION = ("result", "register", "memory", "bus", "operand", "address")
_FEWEST_TRACES = 10


@dataclass(frozen=True)
class Fit(FitRecord):
    def to_frame(self) -> pd.DataFrame:
        """One row for each component that has a weight."""
        import pandas as pd

        rows = [(name, weight, self.errors[name]) for name, weight in self.weights.items()]
        return pd.DataFrame(rows, columns=["component", "weight", "error"])

    def plot(self, ax: Axes | None = None) -> Figure:
        """The weights with two standard errors; in time, simulation over measurement, the pulses
        and the alignment. With `ax`, the first of these is drawn there."""
        from leaklab._report.fit_figure import fit_figure

        return fit_figure(self, ax)

    def to_lines(self) -> list[str]:
        """What the command prints below the weights."""
        from leaklab._report.fit_text import fit_lines

        return fit_lines(self)

    @guards_files
    def write(self, *, report: str | os.PathLike[str]) -> None:
        """Write an HTML page."""
        from leaklab._report.fit_text import write_fit

        write_fit(self, Path(report))

    @guards_files
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `--model` takes."""
        record = {name: self.origin[name] for name in ("target", "elf_sha256", "file")}
        record |= {name: vars(self)[name] for name in ("traces", "unseen_traces")}
        record |= {"explained_variance": self.explained_variance}
        content: dict[str, Any] = {"format_version": 1, "noise": self.noise}
        content["weights"] = self.weights
        if self.time:
            content["time"] = self.time.base.model_dump(mode="json", exclude_none=True)
        content["fit"] = record
        write_text(Path(path), tomlkit.dumps(content))


@public_verb
def fit(
    target: TargetLike,
    file: Stored,
    *,
    out: str | os.PathLike[str] | None = None,
    samples_per_cycle: float | None = None,
    shift: int | None = None,
    components: Sequence[str] | None = None,
    window: str | None = None,
    samples: str | None = None,
    fields: Fields | None = None,
    traces: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Fit:
    """Regress the traces in `file` on the components that `target` gives for the same inputs.

    With `samples_per_cycle` the file is a capture in time, which may begin and end anywhere: the
    fit learns the alignment and each component's pulse. Without it, the file's `samples`,
    `START..END`, must cover the target's `window` with the same whole number of samples for each
    instruction. `shift` brings a capture's traces into step, as in `tvla`. `out` is the model file
    to write.
    """
    default = _BY_INSTRUCTION if samples_per_cycle is None else IN_CAPTURES
    names = list(dict.fromkeys(name.strip().lower() for name in components or default))
    if unknown := next((name for name in names if name not in COMPONENTS), None):
        raise LeaklabError(f"unknown component {unknown!r}" + suggest(unknown, COMPONENTS))
    if shift is not None and samples_per_cycle is None:
        raise LeaklabError("--shift is for a capture in time; add --samples-per-cycle")
    if out and Path(out).suffix.lower() != ".toml":
        raise LeaklabError(f"a model file ends in .toml, and {out} does not")
    setup = Setup.of(target, cast(Options, options) | Options(window=window, progress=progress))
    with open_traces(file, fields=fields, window=samples) as source:
        count = source.traces if traces is None else traces
        if not _FEWEST_TRACES <= count <= source.traces:
            raise LeaklabError(
                f"a fit takes from {_FEWEST_TRACES} traces to the {source.traces:,} of "
                f"{source.path}, not {count:,}"
            )
        setup = as_recorded(setup, source, window)
        sound = screened(source, count)
        if samples_per_cycle is None:
            found = fit_weights(setup, sound, names, sound.traces)
        else:
            sound = sound if shift is None else aligned(sound, shift)[0]
            found = fit_in_time(setup, sound, names, sound.traces, samples_per_cycle)
    result = Fit(**vars(found))
    if out:
        result.save(out)
    return result
