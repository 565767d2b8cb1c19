"""CPA, template and neural attacks on any secret that leaks a byte at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leaklab._attacks import alignment, ranking, scoring
from leaklab._attacks.distinguishers import Correlation, Distinguisher, Likelihood, nearby_products
from leaklab._attacks.hypotheses import GUESSES, Hypotheses
from leaklab._attacks.points import gather
from leaklab._attacks.profiling import CONTROL, Classifier, Profile, derangement, find_points, learn
from leaklab._attacks.record import AttackRecord
from leaklab._attacks.request import Allowed, Intermediate, Request, usual
from leaklab._attacks.saving import load_or_learn
from leaklab._attacks.shuffling import Doubles
from leaklab._attacks.variables import Labels, Variable
from leaklab._attacks.victims import TraceSets, Victim, open_trace_sets
from leaklab._inputs.population import Values
from leaklab._simulation.device import Blocks, Samples
from leaklab.errors import LeaklabError

#: A key that no public data can confirm is reported only above this confidence.
_CONVINCING = 0.99
#: Bounds the memory that the guesses of a block take.
_TRACES_AT_ONCE = 512
_VALUE = "value"

#: Gives the distinguisher and its control, and the victim's traces as they should see them.
Attacker = Callable[[Blocks], tuple[Distinguisher, Distinguisher, Blocks]]
_ANY: Allowed = usual("traces", "profiling", "labels", "secret")
_ANY |= {"order": range(1, 3), "shift": range(1, 100_001), "points": range(1, 10_001)}
#: The attacks that suit any scheme, with their options.
GENERAL: dict[str, Allowed] = {
    "cpa": _ANY | {"distance": range(1, 100_001)},
    "template": _ANY | usual("save", "load") | {"templates": ("linear", "pooled", "lda")},
    "neural": _ANY | usual("network", "save", "load"),
}


@dataclass(frozen=True)
class _Outcome:
    scores: dict[int, Doubles]
    """(attacked bytes, guesses), after each number of traces."""
    control: Doubles
    first_buffers: Values


def recover_bytes(request: Request, intermediate: Intermediate) -> AttackRecord:
    secret = intermediate.secret
    with open_trace_sets(request, secret) as sets:
        if not sets.sizes:
            raise LeaklabError("the traces come with no public data; name it with --field")
        hypotheses = Hypotheses(intermediate.labels, secret, intermediate.size, sets.sizes)
        prepare = _correlating if request.name == "cpa" else _profiling
        attacker, details = prepare(request, sets, hypotheses)
        victims = sets.victims()
        outcomes = [_attack(request, attacker, hypotheses, each) for each in victims]
        origin = sets.to_json()
    key, best, verdict = _conclude(outcomes[0], hypotheses, intermediate)
    traces = victims[0].traces
    metrics, curve = _score(request, hypotheses, victims, outcomes)
    summary = f"After {scoring.traces_in_words(traces)}, {verdict}."
    if (rate := metrics["key_success"]) is not None:
        summary += (
            f" {round(rate * len(victims))} of {len(victims)} attacks rank the true key first; its "
            f"mean rank is 2^{metrics['key_rank_bits']:.1f}, and 2^"
            f"{metrics['control_key_rank_bits']:.1f} with permuted labels."
        )
    details |= {"best_guess": best, "traces": traces, "keys": len(victims)}
    return AttackRecord(request.name, key, metrics, summary, details, curve, origin)


def _variable(request: Request, hypotheses: Hypotheses) -> Variable:
    settings = request.settings
    is_convolved = settings.get("network") == "cnn"
    return Variable(
        hypotheses.classes,
        points=settings.get("points") or (64 if is_convolved else 16),
        search="pairs" if settings.get("order") == 2 else "classes",
        contiguous=is_convolved,
        linear=(settings.get("templates") or "linear") == "linear",
    )


def _need(profiling: Blocks | None, secret: str, other: str) -> Blocks:
    if profiling is None:
        raise LeaklabError(f"profiling needs traces whose {secret} is known; give {other}")
    return profiling


def _correlating(
    request: Request, sets: TraceSets, hypotheses: Hypotheses
) -> tuple[Attacker, dict[str, Any]]:
    settings, pairs, reference = request.settings, None, None
    order, distance, most = (
        settings.get("order") or 1,
        settings.get("distance"),
        settings.get("shift"),
    )
    if distance and order != 2:
        raise LeaklabError("--distance is for a second-order attack; add --order 2")
    if order == 2 and not distance:
        blocks = _need(sets.profiling_set(), hypotheses.secret, "--profile or --distance")
        if most:
            reference = alignment.reference_of(blocks, most)
            blocks = alignment.aligned(blocks, reference, most)
        labelled = ((samples, {_VALUE: hypotheses.labels(b)}) for samples, b in blocks())
        pairs = find_points(labelled, {_VALUE: _variable(request, hypotheses)})[0][_VALUE]

    def attacker(blocks: Blocks) -> tuple[Distinguisher, Distinguisher, Blocks]:
        if most:
            own = alignment.reference_of(blocks, most) if reference is None else reference
            blocks = alignment.aligned(blocks, own, most)
        features: Callable[[Samples], Samples] = functools.partial(np.expand_dims, axis=0)
        if pairs:
            features = functools.partial(gather, chosen=pairs)
        elif distance:
            features = nearby_products(blocks, distance)
        return Correlation(features), Correlation(features), blocks

    return attacker, {"order": order}


def _profiling(
    request: Request, sets: TraceSets, hypotheses: Hypotheses
) -> tuple[Attacker, dict[str, Any]]:
    variables, most = {_VALUE: _variable(request, hypotheses)}, request.settings.get("shift")

    def learnt(classifier: Classifier) -> Profile:
        blocks = _need(sets.profiling_set(), hypotheses.secret, "--profile or --load")
        extra = {"reference": alignment.reference_of(blocks, most)} if most else {}
        blocks = alignment.aligned(blocks, extra["reference"], most) if most else blocks
        found = learn(
            blocks, lambda b: {_VALUE: hypotheses.labels(b)}, variables, classifier, [_VALUE]
        )
        return replace(found, arrays=found.arrays | {_VALUE: found.arrays[_VALUE] | extra})

    subject = f"bytes {hypotheses.bytes.tolist()} of {hypotheses.secret}"
    profile = load_or_learn(request, subject, variables, learnt)
    arrays = profile.arrays[_VALUE]

    def attacker(blocks: Blocks) -> tuple[Distinguisher, Distinguisher, Blocks]:
        blocks = alignment.aligned(blocks, arrays["reference"], most) if most else blocks
        return Likelihood(profile, _VALUE), Likelihood(profile, _VALUE + CONTROL), blocks

    details = {"order": request.settings.get("order") or 1, "profiling": profile.traces}
    return attacker, details | {n: arrays[n].tolist() for n in ("points", "snr") if n in arrays}


def _pieces(blocks: Blocks, hypotheses: Hypotheses) -> Iterator[tuple[Samples, Labels, Values]]:
    for samples, buffers in blocks():
        for start in range(0, len(samples), _TRACES_AT_ONCE):
            rows = slice(start, start + _TRACES_AT_ONCE)
            public = {name: values[rows] for name, values in buffers.items()}
            yield samples[rows], hypotheses.under_guesses(public), public


def _attack(
    request: Request, attacker: Attacker, hypotheses: Hypotheses, victim: Victim
) -> _Outcome:
    """Sees `victim.blocks` and never its secret."""
    distinguisher, control, blocks = attacker(victim.blocks)
    by_byte = (np.unique(hypotheses.bytes)[:, None] == hypotheses.bytes).astype(np.float64)
    random, stops = np.random.default_rng(request.seed), scoring.checkpoints(victim.traces)
    scores, done, samples_vary, labels_vary = {}, 0, False, False
    for samples, predicted, public in _pieces(blocks, hypotheses):
        if not done:
            first = samples[0], predicted[0], public
        samples_vary = samples_vary or bool((samples != first[0]).any())
        labels_vary = labels_vary or bool((predicted != first[1]).any())
        # A profiled control was permuted as it learnt; CPA's is permuted here.
        dealt = derangement(random, len(samples)) if request.name == "cpa" else slice(None)
        control.add(samples, predicted[dealt])
        cuts = [stop - done for stop in stops if done < stop < done + len(samples)]
        for piece in zip(np.split(samples, cuts), np.split(predicted, cuts), strict=True):
            distinguisher.add(*piece)
            if (done := done + len(piece[0])) in stops:
                scores[done] = by_byte @ distinguisher.scores()
        request.progress(done, victim.traces)
    if not samples_vary and (done > 1 or request.name == "cpa"):
        raise LeaklabError("the attacked traces are all the same, so they say nothing of the key")
    if not labels_vary and request.name == "cpa":
        raise LeaklabError("the public inputs never vary, so there is nothing to correlate with")
    return _Outcome(scores, by_byte @ control.scores(), first[2])


def _conclude(
    outcome: _Outcome, hypotheses: Hypotheses, intermediate: Intermediate
) -> tuple[bytes | None, str, str]:
    """What the attacker can tell unaided: the key if it is sure, its best guess, and why."""
    scores = outcome.scores[max(outcome.scores)]
    guess = dict(zip(np.unique(hypotheses.bytes).tolist(), scores.argmax(axis=1), strict=True))
    best = "".join(f"{guess[n]:02x}" if n in guess else "??" for n in range(hypotheses.size))
    if len(guess) < hypotheses.size:
        return None, best, f"the best guess at the attacked bytes is {best}"
    key = bytes.fromhex(best)
    is_confirmed = intermediate.confirm(key, outcome.first_buffers)
    if is_confirmed is not None:
        outcome_text = "gives" if is_confirmed else "does not give"
        return key if is_confirmed else None, best, f"the best key {outcome_text} the known output"
    if ranking.confidence(scores) > _CONVINCING:
        return key, best, "one key stands out, though no output is known to confirm it"
    return None, best, "no key stands out"


def _score(
    request: Request, hypotheses: Hypotheses, victims: list[Victim], outcomes: list[_Outcome]
) -> tuple[dict[str, float | None], list[dict[str, Any]]]:
    names = ["key_success", "guessing_entropy", "key_rank_bits", "control_key_rank_bits"]
    metrics: dict[str, float | None] = dict.fromkeys([*names, "traces_needed"])
    curve: list[dict[str, Any]] = [
        {"traces": traces, "confidence": ranking.confidence(scores)}
        for traces, scores in outcomes[0].scores.items()
    ]
    attacked = np.unique(hypotheses.bytes)
    keys = [np.frombuffer(each.secret, np.uint8)[attacked] for each in victims if each.secret]
    if not keys:
        return metrics, curve
    scored = list(zip(outcomes, keys, strict=True))
    for row in curve:
        pairs = [(outcome.scores[row["traces"]], key) for outcome, key in scored]
        ranks = np.array([ranking.byte_ranks(*pair) for pair in pairs])
        bits = [ranking.key_rank_bits(*pair) for pair in pairs]
        row |= scoring.rate_with_band("key_success", (ranks == 1).all(axis=1))
        row |= scoring.mean_with_band("guessing_entropy", ranks.mean(axis=1), 1, GUESSES)
        row |= scoring.mean_with_band("key_rank_bits", bits, 0, 8 * len(attacked))
    metrics |= {name: curve[-1][name] for name in names[:3]}
    controls = [ranking.key_rank_bits(outcome.control, key) for outcome, key in scored]
    metrics["control_key_rank_bits"] = float(np.mean(controls))
    last_failure = max((row["traces"] for row in curve if row["key_success"] < 1), default=0)
    later = (row["traces"] for row in curve if row["traces"] > last_failure)
    metrics["traces_needed"] = next(later, None)
    if request.name != "cpa":
        traces = curve[-1]["traces"]
        total = np.mean([o.scores[traces][np.arange(len(key)), key].sum() for o, key in scored])
        metrics["perceived_information"] = float(total / np.log(2) / traces / len(hypotheses.bytes))
    return metrics, curve
