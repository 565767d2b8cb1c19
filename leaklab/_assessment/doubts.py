"""Why finding nothing might not mean that there is nothing to find."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from leaklab._assessment import statistics
from leaklab._assessment.plan import Plan
from leaklab._assessment.rounds import Round
from leaklab._simulation.setup import Setup


class Sensitivity(NamedTuple):
    effect: float
    """The smallest gap found nine times in ten at the order tested, in standard deviations."""
    bits: float
    """The same as a number of bits of the secret, each of which is always set or always clear."""


def sensitivity(setup: Setup, plan: Plan, rounds: Sequence[Round]) -> Sensitivity:
    """For the widest sample, taken to be no wider than one word and the noise."""
    model, effect = setup.model, max(each.effect for each in rounds)
    variance = statistics.WORD_VARIANCE
    if bit := min(map(abs, model.weights.values()), default=0):
        widest = max(each.variance for each in rounds) / bit**2
        variance = max(min(widest, variance + (model.noise / bit) ** 2), 1 / 4)
    effect = statistics.at_order(effect, plan.order, variance)
    return Sensitivity(effect, 2 * effect * math.sqrt(variance))


def doubts(
    setup: Setup, plan: Plan, rounds: Sequence[Round], untested_share: float
) -> tuple[list[str], list[str]]:
    """The reasons, and lesser remarks."""
    model, effect = setup.model, max(each.effect for each in rounds)
    reasons, notes = [], list(dict.fromkeys(note for each in rounds for note in each.notes))
    bit = min(map(abs, model.weights.values()), default=None)
    if effect > statistics.LARGEST_UNSEEN_EFFECT:
        reasons.append(f"{plan.traces} traces are too few to rule out even a large leak; use more")
    elif bit and (bits := effect * model.noise / bit) > statistics.LARGEST_UNSEEN_BITS:
        reasons.append(
            f"under this noise a leak of {bits:.0f} bits could go unseen; use more traces"
        )
    elif (
        plan.claimed > 1
        and (words := sensitivity(setup, plan, rounds).bits / statistics.WORD_BITS) > 1
    ):
        enough = math.ceil(1.2 * words**2) * plan.traces
        reasons.append(
            f"at order {plan.order} the leak of a whole word could go unseen; try --traces {enough}"
        )
    if plan.follows_shares and plan.claimed > plan.order:
        reasons.append(
            f"the shares claim order {plan.claimed}, and the tests end at order {plan.order}; "
            f"--order {plan.order} accepts that"
        )
    if setup.target.manifest.memory.accelerators and not model.weights.keys() & {
        "result",
        "register",
        "register_weight",
    }:
        reasons.append(f"the model {model.name} does not see the accelerator; use transition")
    if untested_share > statistics.LARGEST_UNTESTED_SHARE:
        reasons.append(
            f"{untested_share:.1%} of the samples lie where too few traces went; use more"
        )
    if not rounds[0].variance:
        text = "every sample is constant in the random class"
        if model.is_by_position:
            notes.append(f"Note that {text}: under this model the window never handles the secret.")
        else:
            reasons.append(f"{text}; check the model, and the converter's range")
    # Rounds fall short in the same way, and the first to do so speaks for all.
    by_cause = {
        reason.partition(";")[0]: reason for each in reversed(rounds) for reason in each.reasons
    }
    return reasons + list(by_cause.values()), notes
