"""The `replay` verb."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

from leaklab._api.attack import attack
from leaklab._api.snr import snr
from leaklab._api.tvla import tvla
from leaklab._experiments.replaying import ReplayRecord, Verbs, run_again
from leaklab._simulation.setup import Options
from leaklab._support.arguments import public_verb
from leaklab._target.target import TargetLike

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Replay(ReplayRecord):
    def to_frame(self) -> pd.DataFrame:
        """The two outcomes side by side."""
        import pandas as pd

        return pd.DataFrame(self.rows(), columns=["figure", "recorded", "replayed"])


@public_verb
def replay(
    experiment: str | os.PathLike[str],
    *,
    target: TargetLike | None = None,
    trust: bool = False,
    traces: int | None = None,
    out: str | os.PathLike[str] | None = None,
    **overrides: Unpack[Options],
) -> Replay:
    """Run an experiment again, from its `experiment.json` or the folder that holds it.

    `target`, `traces` and the options replace what was recorded, and `out` is a folder for the new
    experiment. An experiment can hold or name Python code, such as its labels. Unless you `trust`
    it, such an experiment is refused.
    """
    verbs: Verbs = {"attack": attack, "snr": snr, "tvla": tvla}
    return Replay(
        **vars(
            run_again(experiment, verbs, target, {**overrides, "traces": traces, "out": out}, trust)
        )
    )
