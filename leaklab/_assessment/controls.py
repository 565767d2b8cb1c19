"""A whole assessment: the tests, and for a masked target the controls that check them."""

from __future__ import annotations

from dataclasses import replace

from leaklab._assessment.plan import Plan
from leaklab._assessment.record import AssessmentRecord
from leaklab._assessment.simulated import assess_campaign
from leaklab._assessment.timing_only import assess_timing
from leaklab._findings.verdict import Verdict
from leaklab._inputs.classes import has_shares, is_masked
from leaklab._models.model import load_model
from leaklab._simulation.setup import Setup
from leaklab.errors import LeaklabError

_CONTROL_TRACES = 1024


def assess(setup: Setup, plan: Plan) -> AssessmentRecord:
    if not plan.power:
        return assess_timing(setup, plan)
    plan = plan.for_target(setup.target.manifest)
    result, _ = assess_campaign(setup, plan)
    wanted = plan.controls and plan.has_secret_classes
    if wanted and setup.masks and is_masked(setup.target.manifest):
        return _with_controls(result, setup.quiet(), plan)
    return result


def _with_controls(result: AssessmentRecord, setup: Setup, plan: Plan) -> AssessmentRecord:
    """With its masks off a masked target must leak, and two random classes must not differ."""
    small = Plan(
        min(plan.traces, _CONTROL_TRACES),
        vary=plan.vary,
        separate=True,
        memory=plan.memory,
        explain=False,
        timing=False,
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
        if not control.findings and campaign.sums.widest(1):
            reasons.append(
                "with its masks off the target still varies and does not leak, so the masks are "
                "not really off; check `masking` and the roles in the manifest"
            )
        elif controls["masks_off"] == "clean":
            reasons.append(
                "even with its masks off the window shows no trace of the secret, so nothing was "
                "tested; check `window`, `setup` and `args` in the manifest"
            )
    origin = result.origin | {"notes": result.notes + notes}
    is_invalid = reasons and (alike.leaks or not result.leaks)
    verdict: Verdict = "inconclusive" if is_invalid else result.verdict
    return replace(
        result, verdict=verdict, reasons=result.reasons + reasons, controls=controls, origin=origin
    )
