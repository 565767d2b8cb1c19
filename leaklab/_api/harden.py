"""The `harden` verb."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from leaklab._api.check import Gate, gate_plan
from leaklab._hardening.record import Change, HardeningRecord
from leaklab._hardening.repair import repair
from leaklab._simulation.setup import Options, Setup
from leaklab._support.arguments import public_verb
from leaklab._target.target import TargetLike

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Hardening(HardeningRecord):
    before: Gate = dataclasses.field(repr=False)
    after: Gate = dataclasses.field(repr=False)

    def to_frame(self) -> pd.DataFrame:
        """One row for each instruction that is new or altered."""
        import pandas as pd

        columns = [field.name for field in dataclasses.fields(Change)]
        return pd.DataFrame(list(map(dataclasses.astuple, self.changes)), columns=columns)

    def to_lines(self) -> list[str]:
        """What the command prints."""
        from leaklab._report.repair_text import repair_lines

        return repair_lines(self)


@public_verb
def harden(
    target: TargetLike,
    *,
    out: str | os.PathLike[str],
    traces: int | None = None,
    order: int | None = None,
    probing: bool = False,
    bivariate: bool = False,
    distance: int | None = None,
    vary: str | None = None,
    fixed_values: int | None = None,
    classes: Sequence[str] | None = None,
    budget: float = 1,
    addresses: bool = False,
    memory: int = 4096,
    **options: Unpack[Options],
) -> Hardening:
    """Repair the transitions that `check` finds, and write the result to the folder `out`.

    That gets an assembly file for each source, and `hardened.toml`. The options are those of
    `check`. The result has `passed` only if the whole gate, with a fresh seed and four times the
    traces, finds nothing in it.
    """
    plan = gate_plan(
        traces=traces,
        order=order,
        probing=probing,
        bivariate=bivariate,
        distance=distance,
        vary=vary,
        fixed_values=fixed_values,
        classes=classes,
        budget=budget,
        addresses=addresses,
        memory=memory,
    )
    options.setdefault("model", "strict")
    done = repair(Setup.of(target, options), plan, Path(out), options.get("window"))
    return dataclasses.replace(
        Hardening(**vars(done)), before=Gate(done.before.runs), after=Gate(done.after.runs)
    )
