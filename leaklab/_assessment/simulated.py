"""The fixed-versus-random assessment of a target, from its campaigns to a verdict."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from leaklab._assessment import guarded, shards
from leaklab._assessment import rounds as rounds_of
from leaklab._assessment.campaign import checkpoints
from leaklab._assessment.context import in_context
from leaklab._assessment.doubts import doubts, sensitivity
from leaklab._assessment.explanation import PowerLeaks
from leaklab._assessment.followed import follow_secret, timing_findings
from leaklab._assessment.labelled import Labelled
from leaklab._assessment.plan import Plan
from leaklab._assessment.record import AssessmentRecord
from leaklab._assessment.rounds import Round
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._findings.excuses import Excuses
from leaklab._findings.finding import Finding
from leaklab._inputs.classes import Classes, FixedVersusRandom, InputClass, check_variation
from leaklab._inputs.population import RANDOM_CLASS
from leaklab._simulation.bench import Bench, open_bench, population_of
from leaklab._simulation.setup import Progress, Setup
from leaklab._simulation.usable_classes import usable_classes
from leaklab._support.plugins import load_function
from leaklab._timing.examination import Examination, naming_overruns


def _classes(bench: Bench, plan: Plan) -> tuple[Classes, list[str]]:
    """Also returns notes."""
    setup = bench.setup
    if plan.labels:
        return Labelled(bench, load_function(plan.labels, "labels"), groups=2), []
    population = population_of(setup, vary=plan.vary, assessing=True)
    check_variation(setup.target.manifest, population, setup.masks)
    if plan.against == "random":
        return FixedVersusRandom(population, [InputClass("random", RANDOM_CLASS)]), []
    return usable_classes(bench, population, plan.fixed_values, plan.classes)


def _as_tested(setup: Setup, plan: Plan) -> Setup:
    """What follows the chip can only blur and cancel, so components are tested before it."""
    return replace(setup, model=setup.model.by_position()) if plan.separate else setup


def write_shard(setup: Setup, plan: Plan, index: int, count: int, path: Path) -> None:
    """Sum one of `count` parts of each campaign."""
    with open_bench(_as_tested(setup, plan), outputs=bool(plan.labels)) as bench:
        split = rounds_of.split(bench, _classes(bench, plan)[0], plan)
        campaigns = (rounds_of.start(bench, classes, plan) for classes in split)
        shards.write(campaigns, shards.numbers(plan.traces, index, count), path)


def _over_rounds(progress: Progress, before: int, own: int, total: int) -> Progress:
    """One count of traces for all the rounds, each weighed by its groups."""
    return lambda done, planned: progress((before * planned + own * done) // total, planned)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Unmasked code gives a million small records, and no cycle among them. Searching them again
    and again would take longer than the emulation."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def assess_campaign(setup: Setup, plan: Plan) -> tuple[AssessmentRecord, SimulatedCampaign]:
    """Without controls. Also returns the last round's campaign."""
    setup, excuses, rounds = _as_tested(setup, plan), Excuses(setup.target), []
    with (
        open_bench(setup, outputs=bool(plan.labels)) as bench,
        naming_overruns(setup),
        _uncollected(),
    ):
        classes, notes = _classes(bench, plan)
        plan = replace(plan, memory=bench.fit_into(classes.population, plan.memory))
        secrets = tuple(name for name, bits in classes.population.secret_bits.items() if bits.any())
        leaks, split = (
            PowerLeaks(bench.firmware, excuses, secrets),
            rounds_of.split(bench, classes, plan),
        )
        groups, has_guards = [each.groups for each in split], guarded.applies(setup, plan)
        share = 1 - guarded.FALSE_ALARM_SHARE * has_guards
        for number, own in enumerate(split):
            campaign = rounds_of.start(bench, own, plan)
            campaign.progress = _over_rounds(
                setup.progress, sum(groups[:number]), own.groups, sum(groups)
            )
            shards.merge(campaign, number, plan.shards, plan.traces)
            campaign.run([] if plan.shards else checkpoints(plan.traces, plan.every))
            campaign.require_traces_in(own.pairs[0])
            parts = len(classes.pairs) / len(own.pairs) / share
            rounds.append(rounds_of.examine(campaign, plan, excuses, leaks, parts))
        witnesses = [batch for each in rounds for batch in each.witnesses]
        followed = follow_secret(bench, classes, plan, excuses, witnesses)
        branches = {site: t for each in reversed(rounds) for site, t in each.branches.items()}
        findings, further = timing_findings(setup.target, excuses, followed, branches), None
        # Ways that are rare because the secret decides a branch are that finding's doing.
        if has_guards and all(f.declassified for f in findings if f.kind == "branch"):
            assert isinstance(classes, FixedVersusRandom)
            further = guarded.Guarded(bench, classes, plan, followed.opened)
            further.run(excuses, leaks)
        findings += leaks.findings()
    findings = in_context(setup, findings, leaks.outputs)
    listed = (*excuses.listed(findings), *followed.excuses)
    record = _record(setup, plan, classes, rounds, findings, notes, followed)
    record = replace(record, coverage=followed.coverage, excuses=listed)
    return _with_guarded(record, further) if further else record, campaign


def _with_guarded(record: AssessmentRecord, further: guarded.Guarded) -> AssessmentRecord:
    """The curves and the sensitivity stay those of the standard classes."""
    reasons = list(dict.fromkeys([*record.reasons, *further.reasons]))
    return replace(
        record,
        verdict="inconclusive" if reasons and not record.leaks else record.verdict,
        reasons=reasons,
        classes=(*record.classes, *further.names),
        emulated_traces=record.emulated_traces + sum(each.emulated for each in further.rounds),
        tests=record.tests + sum(each.tests for each in further.rounds),
        max_t=max([record.max_t, *(each.max_t for each in further.rounds)]),
        origin=record.origin | {"notes": record.notes + further.notes},
    )


def _record(
    setup: Setup,
    plan: Plan,
    classes: Classes,
    rounds: list[Round],
    findings: list[Finding],
    notes: list[str],
    followed: Examination,
) -> AssessmentRecord:
    branches = any(finding.kind == "branch" for finding in findings)
    share = max(each.untested_shares[branches] for each in rounds)
    reasons, remarks = doubts(setup, plan, rounds, share)
    reasons = [*followed.reasons, *followed.window_reasons, *reasons]
    origin: dict[str, Any] = setup.to_json() | {
        "alignment": "position" if setup.model.is_by_position else "time",
        "separate": plan.separate and bool(setup.model.weights),
        "power_tested": True,
        "declassify": setup.target.manifest.reasons,
    }
    origin["notes"] += notes + remarks + followed.notes
    names = tuple(classes.names.values()) if plan.has_secret_classes else ()
    stops = zip(*(each.history for each in rounds), strict=True)
    leaks, seen = (
        any(not finding.declassified for finding in findings),
        sensitivity(setup, plan, rounds),
    )
    return AssessmentRecord(
        verdict="leak" if leaks else "inconclusive" if reasons else "clean",
        reasons=reasons,
        findings=sorted(
            findings,
            key=lambda f: (bool(f.declassified), f.kind == "power", -abs(f.t or 0), f.address),
        ),
        traces=plan.traces,
        fixed_values=len(names),
        classes=names,
        emulated_traces=sum(each.emulated for each in rounds),
        order=plan.order,
        tests=sum(each.tests for each in rounds),
        threshold=max(each.threshold for each in rounds),
        max_t=max(each.max_t for each in rounds),
        detectable_effect=seen.effect,
        detectable_bits=seen.bits,
        t_by_order=rounds_of.merged_curves(rounds),
        addresses=rounds[0].addresses,
        history=list(map(max, stops)),
        unconfirmed=sorted(
            {a for each in rounds for a in each.unconfirmed} - {f.address for f in findings}
        ),
        untested=sorted({address for each in rounds for address in each.untested}),
        untested_share=share,
        controls={},
        instructions=rounds[0].costs[0],
        cycles=rounds[0].costs[1],
        origin=origin,
        target=setup.target,
    )
