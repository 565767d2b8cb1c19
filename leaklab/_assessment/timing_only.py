"""An assessment of timing alone. It runs no model and keeps no sums."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from leaklab._assessment.plan import Plan
from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.excuses import Excuses
from leaklab._inputs.classes import check_variation
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.setup import Setup
from leaklab._simulation.usable_classes import usable_classes
from leaklab._timing.examination import Scope, examine, naming_overruns

#: In MiB. The engines take half at most, which leaves room for the tracker and Python.
_MOST_MEMORY = 384


def assess_timing(setup: Setup, plan: Plan) -> AssessmentRecord:
    excuses, population = (
        Excuses(setup.target),
        population_of(setup, vary=plan.vary, assessing=True),
    )
    # A call may have no secret but what it draws or marks itself.
    if any(bits.any() for bits in population.secret_bits.values()):
        check_variation(setup.target.manifest, population, setup.masks)
    with open_bench(setup) as bench, naming_overruns(setup):
        bench.fit_into(population, min(plan.memory, _MOST_MEMORY))
        classes, notes = usable_classes(bench, population, plan.fixed_values, plan.classes)
        scope = Scope(plan.thorough, plan.addresses, plan.vary, plan.traces)
        result = examine(bench, classes, excuses, scope)
    origin: dict[str, Any] = setup.to_json() | {
        "alignment": "position",
        "separate": False,
        "power_tested": False,
        "declassify": setup.target.manifest.reasons,
    }
    origin["notes"] += notes + result.notes
    leaks = any(not finding.declassified for finding in result.findings)
    _, instructions, cycles = result.costs[0].mean(axis=0).tolist()
    return AssessmentRecord(
        verdict="leak" if leaks else "inconclusive" if result.reasons else "clean",
        reasons=result.reasons,
        findings=sorted(result.findings, key=lambda f: (bool(f.declassified), f.address, f.kind)),
        traces=plan.traces,
        fixed_values=len(classes.pairs),
        classes=tuple(classes.names.values()),
        emulated_traces=sum(map(len, result.costs)),
        order=plan.order,
        tests=0,
        threshold=0.0,
        max_t=0.0,
        detectable_effect=math.inf,
        t_by_order=np.zeros((plan.order, 0)),
        addresses=np.zeros(0, np.uint32),
        history=[],
        unconfirmed=[],
        untested=[],
        untested_share=0.0,
        controls={},
        instructions=instructions,
        cycles=cycles,
        origin=origin,
        target=setup.target,
        coverage=result.coverage,
        excuses=(*excuses.listed(result.findings), *result.excuses),
    )
