"""The `timing` verb."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack, cast

from leaklab._simulation.setup import Options, Progress, RunOptions, Setup, check_trace_count
from leaklab._support.arguments import public_verb
from leaklab._target.target import TargetLike
from leaklab._timing.durations import MEASURES, TimingRecord, measure_durations

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class TimingOptions(RunOptions, total=False):
    threads: int | None
    progress: Progress | None


@dataclass(frozen=True, eq=False)
class Timing(TimingRecord):
    def to_frame(self) -> pd.DataFrame:
        """One row for each call."""
        import pandas as pd

        return pd.DataFrame({name: getattr(self, name) for name in MEASURES})

    def plot(self, ax: Axes | None = None) -> Figure:
        """The distribution functions of the cycles."""
        from leaklab._report.drawing import label, one_panel, plain_numbers

        figure, axes = one_panel(ax, width=7)
        names = ["all random", "random secret", *(f"fixed secret {n}" for n in range(1, 65))]
        for name, cycles in zip(names, [self.cycles, *self.classes], strict=False):
            axes.ecdf(cycles, label=name, compress=True)
        plain_numbers(axes, "x")
        label(axes, self.origin["target"], "estimated cycles", "share of calls")
        axes.legend(fontsize=8, frameon=False)
        return figure


@public_verb
def timing(
    target: TargetLike,
    *,
    traces: int = 1000,
    test: bool = True,
    vary: str | None = None,
    fixed_values: int | None = None,
    **options: Unpack[TimingOptions],
) -> Timing:
    """Count the instructions and cycles of `traces` calls, each with fresh inputs.

    With `test`, as many more compare fixed secrets with random ones, by Kolmogorov and Smirnov's
    test. Equal times are `clean` only if no branch or latency depends on the secret either.
    """
    check_trace_count(traces, fewest=4 if test else 1)
    setup = Setup.of(target, cast(Options, options))
    return Timing(**vars(measure_durations(setup, traces, test, vary, fixed_values)))
