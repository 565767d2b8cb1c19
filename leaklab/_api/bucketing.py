"""The `bucketing` verb."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leaklab._support.arguments import public_verb
from leaklab._timing.bucketing.solver import Configuration, Question
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BOUND = (
    "The bounds cover key recovery by generic algorithms, with fresh blinding for every "
    "decryption and no leak but the total time. They compare options, and are no key's strength: "
    "the number field sieve is not generic."
)


@dataclass(frozen=True)
class Bucketing:
    options: list[Configuration]
    """By ascending number of buckets."""
    best: Configuration | None
    """The equilibrium: the cheapest option. None unless every option has a cost."""
    notes: list[str]
    _given: dict[str, Any] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            **self._given,
            "options": list(map(asdict, self.options)),
            "best": self.best and asdict(self.best),
            "notes": self.notes,
        }

    def to_frame(self) -> pd.DataFrame:
        """One row for each option."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.options))

    def plot(self, ax: Axes | None = None) -> Figure:
        """The size, and the cost where it is known, against the number of buckets.

        With `ax`, the cost alone is drawn there, or the size if no cost is known.
        """
        from leaklab._report.drawing import label, new_figure, one_panel, plain_numbers

        frame = self.to_frame().set_index("buckets")[["cost", "modulus_bits"]]
        frame = frame.dropna(axis="columns", how="all").astype(float)
        if ax is None:
            figure, rows = new_figure(frame.shape[1], width=7, height=1 + 1.9 * frame.shape[1])
        else:
            figure, rows = one_panel(ax)[0], [[ax]]
        for [axes], name in zip(rows, frame, strict=False):
            axes.plot(frame[name], "o-", markersize=4)
            axes.set_xticks(frame.index[:: 1 + len(frame) // 16])
            plain_numbers(axes)
            title = "Configurations of equal security" * (axes is rows[0][0])
            label(axes, title, "buckets (1 is constant time)", str(name).replace("_", " "))
        return figure


@public_verb
def bucketing(
    *,
    reference_bits: int = 2048,
    days: float = 365,
    rate: float = 100,
    primes: str = "safe",
    buckets: int = 6,
    as_published: bool = False,
    offline_rate: float = 1e9,
    timings: str | os.PathLike[str] | None = None,
    measure: int | None = None,
    seed: int = 0,
) -> Bucketing:
    """For 1 to `buckets` buckets, the modulus that is as safe as `reference_bits` in constant time.

    The key lives `days`, and answers `rate` requests a second. `primes` is `safe` or `wiener`.
    `as_published` gives the paper's printed sizes instead of those of its equation (9).
    `offline_rate`, the adversary's group operations a second, changes `security_bits` alone.

    Costs come from the CSV file `timings`, or from `measure` emulated decryptions at each size.
    """
    question = Question(
        reference_bits, days, rate, primes.lower(), buckets, as_published, offline_rate
    )
    options, notes = question.options(), [_BOUND]
    if timings is None and measure is None:
        return Bucketing(options, None, notes, asdict(question))
    from leaklab._timing.bucketing.costs import Costs
    from leaklab._timing.bucketing.timings_file import read_timings

    if timings is None:
        from leaklab.schemes._registry import every_scheme

        measured = next(each.bucket_timings for each in every_scheme() if each.bucket_timings)
        found = measured(
            [each.modulus_bits for each in options], question.primes, measure or 0, seed
        )
        notes.append("Costs are estimated cycles of an emulated Cortex-M4, not of silicon.")
    elif measure is None:
        found = read_timings(Path(timings))
    else:
        raise LeaklabError("costs come from either --timings or --measure")
    options = question.options(Costs(found, buckets))
    if unknown := [option for option in options if option.cost is None]:
        wanted = ", ".join(
            f"{'blinded' if o.buckets > 1 else 'constant-time'} at {o.modulus_bits:,} bits"
            for o in unknown
        )
        notes.append(f"No option is chosen, as the timings do not reach {wanted}.")
    if samples := [option.samples for option in options[1:] if option.samples]:
        notes.append(
            f"The last bound is the longest of {min(samples):,} timings, so about one run in "
            f"{min(samples) + 1:,} outlasts it and shows its own time, which the bounds do not "
            "cover. Raise it before use."
        )
    best = None if unknown else min(options, key=lambda option: option.cost or 0)
    return Bucketing(options, best, notes, asdict(question))
