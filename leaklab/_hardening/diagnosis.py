"""Says why a finding cannot be repaired, and what would mend it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from leaklab._assessment.plan import Plan
from leaklab._assessment.simulated import assess_campaign
from leaklab._findings.finding import Finding
from leaklab._findings.sources import Sources
from leaklab._hardening.assembly.translation import is_assembly
from leaklab._hardening.record import Cause, Remaining
from leaklab._hardening.workshop import rebuilt
from leaklab._models.components import DESCRIPTIONS
from leaklab._models.model import load_model
from leaklab._simulation.setup import Setup
from leaklab.errors import LeaklabError

_WITHIN_A_WORD = {"byte_pairs", "bit_pairs"}
_ADVICE = {
    "compiler": (
        "The compiler joined the shares: built at O0, this function handles no such value. Pass "
        'each partial result through a barrier, `__asm__ volatile("" : "+r"(x))`, so that it '
        "cannot regroup the expression."
    ),
    "source": (
        "The source computes a value that depends on the secret. Add the fresh mask before the "
        "second share comes in, or refresh one operand first if both have the same mask."
    ),
    "value": (
        "This value depends on the secret. The source does not build at O0, which would have told "
        "whether it or the compiler is the cause. Put a barrier after each partial result, and "
        "if the leak stays, add the fresh mask earlier."
    ),
    "layout": (
        "One word holds two shares, or several bits under the same mask. Give each share a word "
        "of its own, and each bit a uniform mask of its own."
    ),
    "masking": (
        "These instructions together handle every share, each in a value of its own. Refresh "
        "between them, or use more shares."
    ),
    "library": (
        "This code is not among the sources as C or assembly. Add its source, or keep shares out "
        "of it."
    ),
    "instruction": (
        "The shares meet within this instruction, or where no register is free for a wipe. Use a "
        "register less here, or separate the two in the source. If the earlier value is not "
        "masked, as one from before the window may be, clear it before the window opens."
    ),
}


def diagnose(
    original: Setup, plan: Plan, findings: Sequence[Finding], hardened: Collection[int]
) -> list[Remaining]:
    """`hardened` has the addresses of the code that could be changed."""
    causes = [_cause(finding, hardened) for finding in findings]
    unoptimised = _values_at_o0(original, plan) if "value" in causes else None
    sources, remaining = Sources(original.target.path), []
    for finding, cause in zip(findings, causes, strict=True):
        if cause == "value" and finding.file and is_assembly(Path(finding.file)):
            cause = "source"
        elif cause == "value" and unoptimised is not None:
            cause = "source" if finding.function in unoptimised else "compiler"
        expression = " ".join(sources.line(finding.file, finding.line).split())
        remaining.append(Remaining(finding, cause, expression, _ADVICE.get(cause, finding.remedy)))
    return remaining


def _cause(finding: Finding, hardened: Collection[int]) -> Cause:
    if finding.kind != "power":
        return "timing"
    if finding.output or not finding.is_masked:
        return "unmasked"
    if finding.partner and not finding.transitions:
        return "masking" if finding.address in hardened else "library"
    gaps = [gap for path in finding.paths if not path.declassified for gap in path.gaps]
    single = {name for name, each in DESCRIPTIONS.items() if not each.place}
    if not finding.transitions:
        single.add("elmo")
    if any(gap.is_of_means and gap.component in single - _WITHIN_A_WORD for gap in gaps):
        return "value"
    # A word whose mean weight is masked, and yet leaks, has the same mask in several places.
    if single & {gap.component for gap in gaps}:
        return "layout"
    if finding.follows_unmasked:
        return "unmasked"
    return "instruction" if finding.address in hardened else "library"


def _values_at_o0(original: Setup, plan: Plan) -> set[str] | None:
    """The functions that handle a value which leaks, where the compiler regroups nothing."""
    try:
        target = rebuilt(original.target, "O0", max_instructions=1 << 32)
        setup = replace(original.quiet(), target=target, model=load_model("value", 0, None))
        result, _ = assess_campaign(
            setup, replace(plan, order=1, bivariate=False, explain=False, timing=False)
        )
    except LeaklabError:
        return None
    return {each.function for each in result.findings if each.kind == "power"}
