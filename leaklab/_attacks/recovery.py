"""The attacks that suit any secret which leaks a few bits at a time."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from leaklab._attacks import merit, scoring
from leaklab._attacks.attackers import Attacker, correlating, profiling
from leaklab._attacks.conclusion import best_guess, conclude
from leaklab._attacks.factor_graphs import propagating
from leaklab._attacks.profiling import derangement
from leaklab._attacks.record import AttackRecord
from leaklab._attacks.request import MOST_ORDER, Allowed, Intermediate, Request, usual
from leaklab._attacks.subkeys import Stage
from leaklab._attacks.victims import Victim, open_trace_sets
from leaklab._simulation.device import Blocks
from leaklab._simulation.source import Block
from leaklab.errors import LeaklabError

#: Bounds the memory that the guesses of a block take.
_TRACES_AT_ONCE = 512
_GUESSES_AT_ONCE = 1 << 25

_ANY: Allowed = usual("traces", "profiling", "labels", "secret") | {"points": range(1, 10_001)}
_TEMPLATES: Allowed = {"templates": ("linear", "pooled", "lda")}
_ON_PRODUCTS: Allowed = _ANY | {"order": range(1, MOST_ORDER + 1)}
_ON_PRODUCTS |= dict.fromkeys(["shift", "distance"], range(1, 100_001))
#: Each with its options.
GENERAL: dict[str, Allowed] = {
    "cpa": _ON_PRODUCTS,
    "template": _ON_PRODUCTS | usual("save", "load") | _TEMPLATES,
    "neural": _ON_PRODUCTS | usual("network", "save", "load"),
    "sasca": _ANY | usual("graph", "probes") | _TEMPLATES,
}
_ATTACKERS = {"cpa": correlating, "template": profiling, "neural": profiling, "sasca": propagating}


def recover(request: Request, aim: Intermediate) -> AttackRecord:
    if request.settings.get("distance") and (request.settings.get("order") or 1) == 1:
        raise LeaklabError("--distance is for an attack of higher order; add --order 2")
    with open_trace_sets(request, aim) as sets:
        if not sets.sizes:
            raise LeaklabError("the traces come with no public data; name it with --field")
        attacker = _ATTACKERS[request.name](request, sets, aim)
        victims = sets.victims()
        outcomes = [_attack(request, attacker, victim) for victim in victims]
        origin = sets.to_json()
    hypotheses, traces = attacker.hypotheses, victims[0].traces
    found = conclude(outcomes[0].final, hypotheses, aim, outcomes[0].first_buffers)
    secrets = [np.frombuffer(each.secret, np.uint8) for each in victims if each.secret]
    if secrets and found.derived:
        secrets = list(found.derived.of(np.array(secrets)))
    keys = [[subkey.value_in(secret) for subkey in hypotheses.subkeys] for secret in secrets]
    metrics, curve, by_key = merit.score(outcomes, keys)
    summary = f"After {scoring.traces_in_words(traces)}, {found.verdict}."
    if (rate := metrics["key_success"]) is not None:
        summary += (
            f" {round(rate * len(victims))} of {len(victims)} attacks rank the true key first; its "
            f"mean rank is 2^{metrics['key_rank_bits']:.1f}, and 2^"
            f"{metrics['control_key_rank_bits']:.1f} with permuted labels."
        )
        if request.name in ("template", "neural"):
            slots = sum(len(stage.slots) for stage in hypotheses.stages)
            metrics["perceived_information"] = merit.perceived_information(outcomes, keys, slots)
    details = attacker.details | found.details
    details |= {"traces": traces, "keys": len(victims), "traces_by_key": by_key}
    return AttackRecord(request.name, found.key, metrics, summary, details, curve, origin)


def _pieces(blocks: Blocks, stage: Stage) -> Iterator[Block]:
    size = min(max(_GUESSES_AT_ONCE // (stage.guesses * len(stage.slots)), 16), _TRACES_AT_ONCE)
    for samples, buffers in blocks():
        for start in range(0, len(samples), size):
            rows = slice(start, start + size)
            yield Block(samples[rows], {name: values[rows] for name, values in buffers.items()})


def _attack(request: Request, attacker: Attacker, victim: Victim) -> merit.Outcome:
    """Sees `victim.blocks` and never its secret."""
    outcome = merit.Outcome({stop: [] for stop in scoring.checkpoints(victim.traces)}, [], {})
    for stage in attacker.hypotheses.stages:
        _run_stage(request, attacker, victim, stage, outcome)
    return outcome


def _run_stage(
    request: Request, attacker: Attacker, victim: Victim, stage: Stage, outcome: merit.Outcome
) -> None:
    """Adds the stage's sub-keys to `outcome`, taking the best guesses so far to be right."""
    hypotheses, random = attacker.hypotheses, np.random.default_rng(request.seed)
    known = best_guess(hypotheses.subkeys, outcome.final, hypotheses.size)
    distinguisher, control, blocks = attacker.begin(victim.blocks, stage)
    by_subkey = (np.arange(len(stage.subkeys))[:, None] == stage.owners).astype(np.float64)
    done, samples_vary, labels_vary = 0, False, False
    for samples, public in _pieces(blocks, stage):
        predicted = hypotheses.under_guesses(public, stage, known)
        if not done:
            first, outcome.first_buffers = (samples[0], predicted[0]), public
        samples_vary = samples_vary or bool((samples != first[0]).any())
        labels_vary = labels_vary or bool((predicted != first[1]).any())
        # A profiled control was permuted as it learnt; CPA's is permuted here.
        dealt = derangement(random, len(samples)) if request.name == "cpa" else slice(None)
        control.add(samples, predicted[dealt], public)
        cuts = [stop - done for stop in outcome.scores if done < stop < done + len(samples)]
        for rows in map(slice, [0, *cuts], [*cuts, len(samples)]):
            distinguisher.add(
                samples[rows], predicted[rows], {n: v[rows] for n, v in public.items()}
            )
            if (done := done + rows.stop - rows.start) in outcome.scores:
                outcome.scores[done].extend(by_subkey @ distinguisher.scores())
        request.progress(done, victim.traces)
    if not samples_vary and (done > 1 or request.name == "cpa"):
        raise LeaklabError("the attacked traces are all the same, so they say nothing of the key")
    if not labels_vary and request.name == "cpa":
        raise LeaklabError("the public inputs never vary, so there is nothing to correlate with")
    outcome.control.extend(by_subkey @ control.scores())
