"""What CPA, templates and networks prepare before they see the victim's traces."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leaklab._attacks import alignment
from leaklab._attacks.distinguishers import (
    Correlation,
    Distinguisher,
    Features,
    Likelihood,
    nearby_products,
)
from leaklab._attacks.hypotheses import Hypotheses
from leaklab._attacks.points import gather
from leaklab._attacks.profiling import CONTROL, Classifier, Profile, find_points, learn
from leaklab._attacks.request import Intermediate, Request
from leaklab._attacks.saving import load_or_learn
from leaklab._attacks.signals import signal_of
from leaklab._attacks.subkeys import Stage
from leaklab._attacks.variables import Variable
from leaklab._attacks.victims import TraceSets
from leaklab._simulation.device import Blocks
from leaklab.errors import LeaklabError

_VALUE = "value"


@dataclass(frozen=True)
class Attacker:
    hypotheses: Hypotheses
    begin: Callable[[Blocks, Stage], tuple[Distinguisher, Distinguisher, Blocks]]
    """Gives the distinguisher and its control, and the victim's traces as they should see them."""
    details: dict[str, Any]


def need(profiling: Blocks | None, secret: str, other: str) -> Blocks:
    if profiling is None:
        raise LeaklabError(f"profiling needs traces whose {secret} is known; give {other}")
    return profiling


def _variable(request: Request, hypotheses: Hypotheses) -> Variable:
    settings = request.settings
    is_convolved, order = settings.get("network") == "cnn", settings.get("order") or 1
    return Variable(
        hypotheses.classes,
        points=settings.get("points") or (64 if is_convolved else 16),
        search="products" if order > 1 else "classes",
        contiguous=is_convolved,
        linear=(settings.get("templates") or "linear") == "linear",
        order=order,
        distance=settings.get("distance"),
        # CPA replays to nine digits, which it owes to finding the very strongest pairs.
        shortlists_from_all=request.name == "cpa" and order == 2,
    )


def correlating(request: Request, sets: TraceSets, aim: Intermediate) -> Attacker:
    hypotheses = Hypotheses(aim.labels, aim.secret, aim.size, sets.sizes)
    settings, products, reference = request.settings, None, None
    order, distance = settings.get("order") or 1, settings.get("distance")
    most = settings.get("shift")
    if order > 1 and not distance:
        blocks = need(sets.profiling_set(), aim.secret, "--profile or --distance")
        if most:
            reference = alignment.reference_of(blocks, most)
            blocks = alignment.aligned(blocks, reference, most)
        labelled = ((s, {_VALUE: hypotheses.labels(aim.as_guessed(b))}) for s, b in blocks())
        products = find_points(labelled, {_VALUE: _variable(request, hypotheses)})[0][_VALUE]

    def begin(blocks: Blocks, stage: Stage) -> tuple[Distinguisher, Distinguisher, Blocks]:
        if most:
            own = alignment.reference_of(blocks, most) if reference is None else reference
            blocks = alignment.aligned(blocks, own, most)
        features: Features = functools.partial(np.expand_dims, axis=0)
        if products:
            chosen = {name: array[stage.slots] for name, array in products.items()}
            features = functools.partial(gather, chosen=chosen)
        elif distance:
            features = nearby_products(blocks, distance, order)
        return Correlation(features), Correlation(features), blocks

    return Attacker(hypotheses, begin, {"order": order})


def profiling(request: Request, sets: TraceSets, aim: Intermediate) -> Attacker:
    hypotheses = Hypotheses(aim.labels, aim.secret, aim.size, sets.sizes)
    variables, most = {_VALUE: _variable(request, hypotheses)}, request.settings.get("shift")

    def learnt(classifier: Classifier) -> Profile:
        blocks = need(sets.profiling_set(), aim.secret, "--profile or --load")
        extra = {"reference": alignment.reference_of(blocks, most)} if most else {}
        blocks = alignment.aligned(blocks, extra["reference"], most) if most else blocks
        found = learn(
            blocks,
            lambda buffers: {_VALUE: hypotheses.labels(aim.as_guessed(buffers))},
            variables,
            classifier,
            [_VALUE],
        )
        return replace(found, arrays=found.arrays | {_VALUE: found.arrays[_VALUE] | extra})

    subject = hypotheses.describe() + (f", as {aim.derived.name}" if aim.derived else "")
    profile = load_or_learn(request, subject, variables, learnt)
    arrays = profile.arrays[_VALUE]

    def begin(blocks: Blocks, stage: Stage) -> tuple[Distinguisher, Distinguisher, Blocks]:
        blocks = alignment.aligned(blocks, arrays["reference"], most) if most else blocks
        real, control = (Likelihood(profile, _VALUE + end, stage.slots) for end in ("", CONTROL))
        return real, control, blocks

    details: dict[str, Any] = {
        "order": request.settings.get("order") or 1,
        "profiling": profile.traces,
    }
    details |= {name: arrays[name].tolist() for name in ("points", "snr") if name in arrays}
    details["signal"] = signal_of([arrays], sets.own)
    return Attacker(hypotheses, begin, details)
