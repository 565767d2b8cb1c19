"""What the comparison and the overview conclude from given results."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from leaklab._studies.attack_cost import Cost
from leaklab._studies.compare.ranking import ranking
from leaklab._studies.compare.tables import Results
from leaklab._studies.paper.report import _attack_cost


@pytest.mark.parametrize("keys", [6, 10, 25])
def test_the_interval_is_the_narrowest_that_holds_the_median_19_times_in_20(keys):
    cost = Cost.of(np.random.default_rng(keys).permutation(keys).tolist(), 100)
    assert cost.low + cost.high == keys - 1
    assert binom.cdf(cost.low, keys, 0.5) <= 0.025 < binom.cdf(cost.low + 1, keys, 0.5)


def test_a_key_that_held_counts_as_beyond_the_budget():
    assert str(Cost.of([8, None, 2], 64)) == "8 (2 to over 64)"
    assert str(Cost.of([None, None, 2], 64)) == "over 64 (2 to over 64)"
    assert str(Cost.of([None], 1000)) == "over 1,000"


def concluded(**builds):
    """Each build is whether it passes the gate, and the traces that each key took."""
    common = {"model": "m", "noise": 1, "order": 1, "traces": 500, "cycles": 10, "findings": 3}
    common |= {"window_functions": ["decode"], "functions": ["ntt", "decode"], "attack": "key"}
    common |= {"function": "decode", "snr": 2, "index_bits": None, "coefficient_accuracy": 0.5}
    rows = pd.DataFrame(
        common
        | {"variant": name, "passed": passed, "verdict": "clean" if passed else "leak"}
        | {"cost": Cost.of(traces, 500)}
        for name, (passed, traces) in builds.items()
    )
    _, table, conclusion = ranking(Results(rows, rows, *[pd.DataFrame()] * 4, rows))
    return table.frame.build.tolist(), " ".join(conclusion)


def test_a_build_that_fails_the_gate_is_not_called_the_safest():
    order, said = concluded(plain=(False, [9]), shuffled=(False, [400]), masked=(True, [90]))
    assert order == ["shuffled", "masked", "plain"]
    assert "hardest to attack is `masked`" in said and "too few" not in said
    assert (
        "`shuffled` is not counted" in said and "outside the window, most of all in `ntt`." in said
    )


@pytest.mark.parametrize(
    ("one", "other", "words"),
    [
        ([100], [150], "too few keys"),
        ([None], [None], "too few traces"),
        ([100] * 6, [150] * 6, None),
        ([100] * 5 + [200], [150] * 6, "too few keys"),
    ],
)
def test_builds_that_a_run_cannot_tell_apart(one, other, words):
    _, said = concluded(one=(True, one), other=(True, other))
    assert words in said if words else "too few" not in said


def test_the_overview_takes_the_best_attack_and_counts_a_key_that_a_search_finds():
    def best(*attacks):
        rows = [
            {"attack": name, "noise": 2, "traces": budget, "metric": metric, "value": value}
            for name, budget, needed, rank in attacks
            for metric, value in (("traces_needed", needed), ("key_rank_bits", rank))
        ]
        found = _attack_cost(pd.DataFrame(rows), {"noise": 2})
        return found["best attack"], found["traces needed"]

    assert best(("cpa", 512, math.nan, 120), ("horizontal", 1, 1, 0)) == ("horizontal", 1)
    assert best(("cpa", 512, math.nan, 120), ("template", 256, math.nan, 31)) == ("template", 256)
    name, needed = best(("cpa", 512, math.nan, 120), ("template", 256, math.nan, 80))
    assert name == "template" and math.isnan(needed)


def test_a_low_rank_that_the_control_has_too_is_no_success():
    metrics = {"traces_needed": math.nan, "key_rank_bits": 6.7, "control_key_rank_bits": 7}
    rows = pd.DataFrame(
        {
            "attack": "template",
            "traces": 9,
            "metric": list(metrics),
            "value": list(metrics.values()),
        }
    )
    assert math.isnan(_attack_cost(rows, {})["traces needed"])
