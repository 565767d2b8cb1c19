"""The `tvla` verb."""

from __future__ import annotations

import inspect
import os
from collections.abc import Sequence
from typing import Literal, Unpack, cast

from leaklab._api.assessment import Assessment
from leaklab._api.recorded import recorded_by
from leaklab._assessment.controls import assess
from leaklab._assessment.plan import Plan
from leaklab._assessment.stored import assess_stored
from leaklab._simulation.setup import Options, Setup
from leaklab._support.arguments import public_verb
from leaklab._support.plugins import Function
from leaklab._target.target import TargetLike
from leaklab._tracefiles.reader import Fields, Stored, is_stored, open_traces, refuse_emulation
from leaklab.errors import LeaklabError


@public_verb
def tvla(
    target: TargetLike | Stored,
    *,
    traces: int | None = None,
    order: int = 1,
    bivariate: bool = False,
    distance: int | None = None,
    separate: bool = False,
    vary: str | None = None,
    labels: str | Function | None = None,
    against: Literal["fixed", "random"] = "fixed",
    fixed_values: int | None = None,
    classes: Sequence[str] | None = None,
    every: int | None = None,
    addresses: bool = False,
    controls: bool = True,
    memory: int = 4096,
    budget: float = 1,
    fields: Fields | None = None,
    shift: int | None = None,
    firmware: TargetLike | None = None,
    samples_per_cycle: float | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Assessment:
    """Run Welch's test at every order up to `order`, and follow the secret for timing leaks.

    `traces` counts both sides of each comparison. Every standard input class is compared with
    random secrets, or the first `fixed_values` of them, or those named in `classes`. `separate`
    tests each component on its own. `bivariate` also tests products of samples, at any distance or
    up to `distance` apart. `labels`, a function from the buffers to 0 or 1 for each trace, makes it
    a specific test; `against="random"` makes it a control. The peak is noted `every` so many
    traces. `addresses` also reports accesses at secret addresses. `memory` bounds the sums, in MiB,
    and `budget` scales the work spent on products and on rare instructions.

    `target` may be a trace file or arrays, to which `fields` adds fields. By default all such
    traces are tested, and 10,000 of any other target. `out` is a folder for an experiment that
    `replay` can run again. `shift` aligns stored traces, moving each by at most so many samples.
    Given the `firmware` that they recorded and their `samples_per_cycle`, findings name its code.

    Finding nothing holds only for this model and this number of traces.
    """
    is_file = is_stored(target)
    plan = Plan(
        (4 if is_file else 10_000) if traces is None else traces,
        order=order,
        bivariate=bivariate,
        distance=distance,
        separate=separate,
        vary=vary,
        labels=labels,
        against=against,
        fixed_values=fixed_values,
        every=every,
        addresses=addresses,
        controls=controls,
        memory=memory,
        classes=classes,
        budget=budget,
    )
    recorded = recorded_by(firmware, samples_per_cycle, is_stored(target))
    if out:
        from leaklab._experiments.recording import record

        public = inspect.signature(tvla).parameters
        given = {name: value for name, value in vars(plan).items() if name in public}
        given |= {"traces": traces if is_file else plan.traces, "fields": fields, **options}
        given["shift"] = shift
        kept = record(out, {"verb": "tvla"}, tvla, target, given)
        # An experiment keeps the measurement, of which the names are no part.
        if not recorded:
            return kept
    if is_stored(target):
        refuse_emulation({**vars(plan), **options})
        with open_traces(target, fields=fields, window=options.get("window")) as file:
            progress = options.get("progress") or (lambda done, planned: None)
            return Assessment(**vars(assess_stored(file, plan, traces, shift, recorded, progress)))
    if shift is not None:
        raise LeaklabError("--shift is for a trace file; record one with `leaklab trace`")
    if fields:
        raise LeaklabError("--field is for a trace file; a target's buffers are set by --input")
    return Assessment(**vars(assess(Setup.of(cast(TargetLike, target), options), plan)))
