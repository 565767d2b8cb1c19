"""A t-test whose traces several jobs share. Each runs the same step, with its `shard` named."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from leaklab._api.assessment import Assessment
from leaklab._assessment.controls import assess
from leaklab._assessment.plan import Plan
from leaklab._assessment.simulated import write_shard
from leaklab._simulation.setup import Options, Setup
from leaklab._target.target import TargetLike


def planned(target: TargetLike, options: dict[str, Any]) -> tuple[Setup, Plan]:
    """`options` are those of `tvla`."""
    of_plan = options.keys() & {field.name for field in fields(Plan)}
    others = cast(Options, {name: options[name] for name in options.keys() - of_plan})
    return Setup.of(target, others), Plan(**{name: options[name] for name in of_plan})


class Job(NamedTuple):
    result: Path
    parts: Sequence[Path]
    """What the shards wrote; none if the test is not split."""
    shard: str | None
    """Such as `0-of-4`. Then `result` is a folder for its sums."""

    def in_every_class(self, target: TargetLike, **options: Any) -> Assessment | None:
        """The first class alone can settle any verdict but `clean`."""
        first = self.tvla(target, fixed_values=1, **options)
        if first and first.verdict != "clean":
            return first
        return self.tvla(target, **options)

    def tvla(self, target: TargetLike, **options: Any) -> Assessment | None:
        """None for a shard."""
        setup, plan = planned(target, options)
        name = f"classes-{plan.fixed_values or 'all'}.zip"
        if self.shard:
            index, count = map(int, self.shard.split("-of-"))
            write_shard(setup, plan, index, count, self.result / name)
            return None
        merging = replace(plan, shards=[part / name for part in self.parts])
        return Assessment(**vars(assess(setup, merging)))
