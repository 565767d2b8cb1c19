"""The fixed-versus-random assessment, from a campaign to a verdict."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from leaklab._assessment import shards, statistics
from leaklab._assessment.bivariate import Bivariate
from leaklab._assessment.campaign import checkpoints
from leaklab._assessment.context import in_context
from leaklab._assessment.detection import Detector, Hit, confirm_afresh, doubtful
from leaklab._assessment.explanation import power_findings, timing_findings
from leaklab._assessment.followed import secret_dependences
from leaklab._assessment.labelled import Labelled
from leaklab._assessment.plan import Plan
from leaklab._assessment.record import AssessmentRecord
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import SimulatedTimeSums
from leaklab._findings.excuses import NONE, Excuses
from leaklab._findings.verdict import Verdict
from leaklab._inputs.classes import (
    Classes,
    FixedVersusRandom,
    check_variation,
    fixed_versus_random,
    has_shares,
    is_masked,
)
from leaklab._inputs.population import RANDOM_CLASS
from leaklab._models.model import load_model
from leaklab._simulation.bench import Bench, open_bench, population_of
from leaklab._simulation.setup import Setup
from leaklab._support.files import MIB
from leaklab._support.plugins import load_function
from leaklab.errors import LeaklabError

_CONTROL_TRACES = 1024


def assess(setup: Setup, plan: Plan) -> AssessmentRecord:
    result, _ = assess_campaign(setup, plan)
    wanted = plan.controls and plan.power and not plan.labels and plan.against == "fixed"
    if wanted and setup.masks and is_masked(setup.target.manifest):
        return _with_controls(result, setup.quiet(), plan)
    return result


def _classes(bench: Bench, plan: Plan) -> Classes:
    setup = bench.setup
    if plan.labels:
        return Labelled(bench, load_function(plan.labels, "labels"), groups=2)
    population = population_of(setup, vary=plan.vary, assessing=True)
    check_variation(setup.target.manifest, population, setup.masks)
    if plan.against == "random":
        return FixedVersusRandom(population, [RANDOM_CLASS])
    return fixed_versus_random(population, plan.fixed_values)


def _campaign(bench: Bench, plan: Plan) -> SimulatedCampaign:
    classes, memory = _classes(bench, plan), plan.memory * MIB
    return SimulatedCampaign(
        bench, classes, order=plan.order, separate=plan.separate, memory=memory
    )


def write_shard(setup: Setup, plan: Plan, index: int, count: int, path: Path) -> None:
    """Sum one of `count` parts of the campaign."""
    with open_bench(setup, outputs=bool(plan.labels)) as bench:
        shards.write(_campaign(bench, plan), shards.numbers(plan.traces, index, count), path)


def assess_campaign(setup: Setup, plan: Plan) -> tuple[AssessmentRecord, SimulatedCampaign]:
    excuses, memory = Excuses(setup.target), plan.memory * MIB
    with open_bench(setup, outputs=bool(plan.labels)) as bench:
        campaign = _campaign(bench, plan)
        classes = campaign.classes
        shards.merge(campaign, plan.shards, plan.traces)
        campaign.run([] if plan.shards else checkpoints(plan.traces, plan.every))
        campaign.require_traces_in(classes.pairs[0])
        products = Bivariate(campaign, plan.distance, memory) if plan.bivariate else None
        detector = Detector(campaign, excuses, products.tests if products else 0)
        hits = detector.hits + (products.run(detector) if products else []) if plan.power else []
        has_secret_classes = plan.against == "fixed" and not plan.labels
        tracked = (
            secret_dependences(campaign, excuses, addresses=plan.addresses)
            if has_secret_classes
            else set()
        )
        findings = timing_findings(bench.firmware, excuses, tracked, detector.branches())
        is_decided = any(not finding.declassified for finding in findings)
        hits = _confirmed(campaign, hits, is_decided, plan.thorough)
        confirmed, visits = [hit for hit in hits if hit.confirmed], detector.leaking_visits()
        findings += power_findings(campaign, excuses, confirmed, visits, plan.explain)
        findings = in_context(campaign, findings) if plan.explain else findings
    counts = min(((campaign.counts[a], campaign.counts[b]) for a, b in classes.pairs), key=min)
    effect = statistics.detectable_effect(
        detector.tests, (counts[0] // campaign.dependent, counts[1] // campaign.dependent)
    )
    untested, share = detector.untested(any(finding.kind == "branch" for finding in findings))
    reasons, notes = _doubts(campaign, effect, share) if plan.power else ([], [])
    leaks = any(not finding.declassified for finding in findings)
    origin: dict[str, Any] = setup.to_json() | {
        "alignment": campaign.sums.alignment,
        "separate": plan.separate,
    }
    origin["power_tested"] = plan.power
    origin["notes"] += notes
    origin["declassify"] = {name: e.reason for name, e in setup.target.manifest.declassify.items()}
    addresses = campaign.sums.grid.addresses
    instructions, cycles = campaign.mean_costs()
    result = AssessmentRecord(
        verdict="leak" if leaks else "inconclusive" if reasons else "clean",
        reasons=reasons,
        findings=sorted(
            findings,
            key=lambda f: (bool(f.declassified), f.kind == "power", -abs(f.t or 0), f.address),
        ),
        traces=plan.traces,
        fixed_values=len(classes.pairs) if has_secret_classes else 0,
        emulated_traces=sum(campaign.counts),
        order=plan.order,
        tests=detector.tests,
        threshold=detector.threshold,
        max_t=float(np.abs(detector.curves[:, detector.excused == NONE]).max(initial=0)),
        detectable_effect=effect,
        t_by_order=detector.curves,
        addresses=addresses,
        history=campaign.history,
        unconfirmed=sorted({hit.column.address for hit in hits} - {f.address for f in findings}),
        untested=np.unique(addresses[untested]).tolist(),
        untested_share=share,
        controls={},
        instructions=instructions,
        cycles=cycles,
        origin=origin,
        target=setup.target,
    )
    return result, campaign


def _confirmed(
    campaign: SimulatedCampaign, hits: list[Hit], is_decided: bool, thorough: bool
) -> list[Hit]:
    """Add the doubtful hits that fresh traces confirm, where that is worth a second campaign."""
    is_decided = is_decided or any(hit.confirmed and hit.excuse == NONE for hit in hits)
    doubts = [hit for hit in doubtful(hits) if hit.excuse == NONE]
    return (
        hits + confirm_afresh(campaign, doubts) if doubts and (thorough or not is_decided) else hits
    )


def _is_constant(campaign: SimulatedCampaign, group: int) -> bool:
    return not campaign.sums.spread(group)[1].any()


def _doubts(
    campaign: SimulatedCampaign, effect: float, untested_share: float
) -> tuple[list[str], list[str]]:
    """The reasons why finding nothing would not mean `clean`, and lesser remarks."""
    model, sums = campaign.bench.setup.model, campaign.sums
    reasons, notes = [], []
    bit = min(map(abs, model.weights.values()), default=None)
    if effect > statistics.LARGEST_UNSEEN_EFFECT:
        reasons.append(
            f"{campaign.traces} traces are too few to rule out even a large leak; use more"
        )
    elif bit and (bits := effect * model.noise / bit) > statistics.LARGEST_UNSEEN_BITS:
        reasons.append(
            f"under this noise a leak of {bits:.0f} bits could go unseen; use more traces"
        )
    if campaign.bench.setup.target.manifest.memory.accelerators and not (
        model.weights.keys() & {"result", "register", "register_weight"}
    ):
        reasons.append(f"the model {model.name} does not see the accelerator; use transition")
    if untested_share > statistics.LARGEST_UNTESTED_SHARE:
        reasons.append(
            f"{untested_share:.1%} of the samples lie where too few traces went; use more"
        )
    if _is_constant(campaign, 0):
        text = "every sample is constant in the random class"
        if isinstance(sums, SimulatedTimeSums):
            reasons.append(f"{text}; check the model, and the converter's range")
        else:
            notes.append(f"Note that {text}: under this model the window never handles the secret.")
    if isinstance(sums, SimulatedTimeSums) and len(sums.paths) > 1:
        notes.append(
            "Traces took different paths and are compared in time order, which hides leaks and "
            "blurs their places."
        )
    return reasons, notes


def _with_controls(result: AssessmentRecord, setup: Setup, plan: Plan) -> AssessmentRecord:
    """With its masks off a masked target must leak, and two random classes must not differ."""
    small = Plan(
        min(plan.traces, _CONTROL_TRACES),
        vary=plan.vary,
        separate=True,
        memory=plan.memory,
        explain=False,
    )
    alike, _ = assess_campaign(setup, replace(small, against="random", separate=plan.separate))
    controls: dict[str, Verdict] = {"random_versus_random": alike.verdict}
    reasons, notes = list[str](), list[str]()
    if alike.leaks:
        reasons.append(
            "two random classes differ, so the inputs depend on the trace's number; "
            "check the generator"
        )
    # This asks whether the masks can be switched off, which needs no noise and no other model.
    unmasked = replace(setup, masks=False, model=load_model("transition", 0, None))
    try:
        control, campaign = assess_campaign(unmasked, replace(small, fixed_values=2))
    except LeaklabError as error:
        text = (
            f"the masks-off control failed ({error}); mark randomness that must not be zero "
            "with masking = false"
        )
        controls["masks_off"] = "inconclusive"
        (reasons if has_shares(setup.target.manifest) else notes).append(text)
    else:
        controls["masks_off"] = "leak" if control.findings else control.verdict
        if not control.findings and not _is_constant(campaign, 1):
            reasons.append(
                "with its masks off the target still varies and does not leak, so the masks are "
                "not really off; check `masking` and the roles in the manifest"
            )
        elif controls["masks_off"] == "clean":
            notes.append("Even with its masks off the window shows no trace of the secret.")
    origin = result.origin | {"notes": result.notes + notes}
    is_invalid = reasons and (alike.leaks or not result.leaks)
    verdict: Verdict = "inconclusive" if is_invalid else result.verdict
    return replace(
        result, verdict=verdict, reasons=result.reasons + reasons, controls=controls, origin=origin
    )
