"""The `exec` verb."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack, cast

from leaklab._simulation.execution import ExecutionRecord, run_once
from leaklab._simulation.setup import Options, RunOptions, Setup
from leaklab._support.arguments import public_verb
from leaklab._target.target import TargetLike

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Execution(ExecutionRecord):
    def to_frame(self) -> pd.DataFrame:
        """One row for each buffer."""
        import pandas as pd

        rows = [(name, len(value), value.hex()) for name, value in self.buffers.items()]
        return pd.DataFrame(rows, columns=["buffer", "size", "value"])


@public_verb
def execute(target: TargetLike, **options: Unpack[RunOptions]) -> Execution:
    """Run the target once. Inputs not given take their `fixed` value, or one from the seed."""
    return Execution(**vars(run_once(Setup.of(target, cast(Options, options)))))
