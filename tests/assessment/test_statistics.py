"""The tests and thresholds, against SciPy, SCALib and exact enumeration."""

import itertools
import json
import math

import numpy as np
import pytest
from scalib.metrics import Ttest
from scipy import stats

import leaklab
from leaklab import _native
from leaklab._assessment import statistics
from leaklab._inputs.population import FIXED_CLASS, RANDOM_CLASS
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.setup import Setup

MIXED = """
    ldm r0, {r2-r5}
    ldrd r6, r7, [r1]
    eors r2, r6
    muls r3, r7
    and r4, r4, r6, ror #7
    adds r5, r7
    push {r2-r5}
    vpop {s0-s3}
    bx lr
"""
BUFFERS = 'key = { size = 16, role = "secret" }\ncoins = { size = 8, role = "random" }'
ARGS = '["key", "coins"]'


def both_classes(manifest, traces, **options):
    """The very traces that an assessment with one fixed value sums."""
    setup = Setup.of(manifest, options)
    population, numbers = population_of(setup, assessing=True), np.arange(traces, dtype=np.uint32)
    with open_bench(setup) as bench:
        batches = (
            population.batch(numbers[::2].copy(), FIXED_CLASS),
            population.batch(numbers[1::2].copy(), RANDOM_CLASS),
        )
        return [np.array(bench.record(batch).samples) for batch in batches]


def columns_of(a, b, order):
    columns = _native.Columns(order, 2)
    columns.add(np.asarray(a, float), 0)
    columns.add(np.asarray(b, float), 1)
    return [result[:, 0] for result in columns.test((0, 1))]


@pytest.mark.filterwarnings("ignore:Precision loss", "ignore:invalid value")
@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-9), (2, 0.02)])
def test_first_order_equals_scipy(firmware, noise, tolerance):
    manifest = firmware(MIXED, BUFFERS, ARGS)
    result = leaklab.tvla(manifest, traces=1001, fixed_values=1, noise=noise, controls=False)
    expected = stats.ttest_ind(*both_classes(manifest, 1001, noise=noise), equal_var=False)
    assert result.t == pytest.approx(np.nan_to_num(expected.statistic), abs=tolerance)
    assert result.history[-1] == (1001, pytest.approx(result.max_t))


def test_higher_orders_equal_scalib(firmware):
    manifest = firmware(MIXED, BUFFERS, ARGS)
    result = leaklab.tvla(manifest, traces=2000, order=3, fixed_values=1, controls=False)
    fixed, random = both_classes(manifest, 2000)
    varying = (fixed.std(axis=0) > 0) & (random.std(axis=0) > 0)
    oracle = Ttest(d=3)
    samples = np.ascontiguousarray(np.vstack([fixed, random])[:, varying], np.int16)
    oracle.fit_u(samples, np.repeat([0, 1], 1000).astype(np.uint16))
    assert varying.sum() >= 4
    # SCALib divides variances by n, and Welch by n - 1.
    assert result.t_by_order[:, varying] == pytest.approx(oracle.get_ttest() * math.sqrt(0.999))


@pytest.mark.parametrize("weights", ["result = 1\nregister = 1", "result = 0.75\nbus = -2.5"])
def test_large_samples_at_third_order_equal_plain_floats(firmware, tmp_path, weights):
    (model := tmp_path / "model.toml").write_text(f"[weights]\n{weights}")
    buffers = 'key = { size = 8, role = "secret" }\ncoins = { size = 120, role = "random" }'
    manifest = firmware("vldm r0, {s0-s31}; bx lr", buffers, ARGS)
    result = leaklab.tvla(
        manifest, traces=600, order=3, fixed_values=1, controls=False, model=model
    )
    expected, _ = columns_of(*both_classes(manifest, 600, model=model), order=3)
    assert result.t_by_order == pytest.approx(expected, rel=1e-6)


def test_a_small_gap_survives_a_large_offset():
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 1, (2, 2000, 1))
    t, _ = columns_of(a + 0.3 + 1e9, b + 1e9, order=1)
    assert t[0, 0] == pytest.approx(
        stats.ttest_ind(a + 0.3, b, equal_var=False).statistic[0], rel=1e-5
    )


def test_the_threshold_grows_with_the_number_of_tests():
    assert statistics.threshold(1000) == pytest.approx(5.73, abs=0.005)
    assert statistics.threshold(1_000_000) == pytest.approx(6.81, abs=0.005)


def test_orders_components_and_fixed_values_are_all_counted(firmware):
    result = leaklab.tvla(firmware(MIXED, BUFFERS, ARGS), traces=200, order=2, separate=True)
    assert result.tests == result.samples * 2 * 4 * 5
    assert result.threshold == statistics.threshold(result.tests)


@pytest.mark.parametrize("size", [7, 4])
@pytest.mark.parametrize(
    "values", [[0] * 7 + [1] * 7, [0] * 13 + [9], [0] * 10 + [5] * 4, list(range(14))]
)
def test_the_evidence_bounds_the_exact_permutation_probability(values, size):
    values = np.array(values)
    deals = [np.isin(range(14), chosen) for chosen in itertools.combinations(range(14), size)]
    a, b = (np.array([values[deal == side] for deal in deals]).T for side in (True, False))
    for evidence in columns_of(a, b, order=3)[1]:
        for level in np.unique(evidence):
            assert np.mean(evidence >= level) <= 2 * math.exp(-(float(level) ** 2) / 2) * 1.0001


def test_two_valued_columns_pass_the_threshold_at_higher_orders_but_are_not_confirmed():
    a, b = np.random.default_rng(1).random((2, 1000, 4000)) < 0.5
    t, evidence = columns_of(a, b, order=3)
    assert (np.abs(t[1:]) > 6.81).any()
    assert evidence.max() < statistics.evidence_needed(t.size)


def test_equal_constants_are_no_leak_and_say_so(firmware):
    result = leaklab.tvla(firmware("movs r2, #7; bx lr"), traces=1000, order=3)
    assert (result.verdict, result.max_t, result.findings) == ("inconclusive", 0, [])
    assert "never read the secret" in result.reasons[0]


@pytest.mark.parametrize(("traces", "verdict"), [(8, "inconclusive"), (80, "leak")])
def test_different_constants_leak_once_an_exact_test_says_so(firmware, traces, verdict):
    zero_key = 'key = { size = 4, role = "secret", fixed = "00000000" }'
    code = "ldr r2, [r0]; start: cmp r2, #0; it ne; movne r3, #1; end: bx lr"
    result = leaklab.tvla(firmware(code, zero_key, '["key"]'), traces=traces, window="start..end")
    assert (result.verdict, result.max_t) == (verdict, math.inf)
    content = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert content["max_t"] is None and "infinite" in content["max_t_reason"]


def test_a_fixed_value_of_average_weight_hides_until_others_are_tried(firmware):
    code, options = "ldrb r2, [r0]; bx lr", {"traces": 2000, "model": "value"}
    pinned = firmware(code, 'key = { size = 1, role = "secret", fixed = "0f" }', '["key"]')
    assert leaklab.tvla(pinned, **options).verdict == "clean"
    free = firmware(code, 'key = { size = 1, role = "secret" }', '["key"]')
    assert all(leaklab.tvla(free, seed=seed, **options).leaks for seed in range(20))


REJECTION = """
    1: ldrb r2, [r1], #1
    {}
    cmp r2, #160
    blo 1b
    bx lr
"""
POOL = 'key = { size = 4, role = "secret" }\ncoins = { size = 128, role = "random" }'


@pytest.mark.parametrize("seed", range(10))
def test_the_rare_tail_of_a_rejection_loop_is_no_leak_and_not_inconclusive(firmware, seed):
    code = "ldr r12, [r0]; ldr r3, [r1]; start: " + REJECTION.format("and r3, r2, #1").replace(
        "bx", "end: bx"
    )
    options = {"traces": 1000, "order": 3, "controls": False, "window": "start..end"}
    result = leaklab.tvla(firmware(code, POOL, ARGS), seed=seed, **options)
    assert result.verdict == "clean"


def test_a_leak_spread_over_rare_positions_is_found_by_pooling(firmware):
    code = """
        ldrb r2, [r1]
        movs r3, #0
        1: cmp r3, r2
        bne 2f
        leak: ldr r4, [r0]
        2: adds r3, #1
        cmp r3, #256
        bne 1b
        bx lr
    """
    result = leaklab.tvla(firmware(code, POOL, ARGS), traces=600, model="value", controls=False)
    assert [finding.instruction for finding in result.findings] == ["ldr r4, [r0]"]


def test_clean_states_an_effect_that_is_really_found(firmware):
    bit = 'key = { size = 1, role = "secret", fixed = "00" }'
    manifest = firmware("ldrb r2, [r0]; start: and r3, r2, #1; end: bx lr", bit, '["key"]')
    options = {"traces": 4000, "model": "value", "window": "start..end"}
    effect = leaklab.tvla(manifest, noise=10, **options).detectable_effect
    # The gap between the classes is half a bit.
    found = [
        leaklab.tvla(manifest, noise=0.5 / effect, seed=seed, **options).leaks for seed in range(40)
    ]
    missed = [
        leaklab.tvla(manifest, noise=2 / effect, seed=seed, **options).leaks for seed in range(40)
    ]
    assert sum(found) >= 32 and sum(missed) <= 4


def test_too_few_traces_or_too_much_noise_is_inconclusive(firmware):
    assert "too few" in leaklab.tvla(firmware("ldr r2, [r0]; bx lr"), traces=8).reasons[0]
    drowned = leaklab.tvla(firmware("ldr r2, [r0]; bx lr"), traces=1000, noise=1000)
    assert drowned.verdict == "inconclusive" and "noise" in drowned.reasons[0]


def test_public_inputs_do_not_vary_unless_asked(firmware):
    buffers = 'key = { size = 4, role = "secret" }\nnonce = { size = 4, role = "public" }'
    code = "ldr r3, [r0]; ldr r12, [r1]; start: ldr r2, [r1]; end: bx lr"
    manifest = firmware(code, buffers, '["key", "nonce"]', 'window = "start..end"')
    assert leaklab.tvla(manifest, traces=500).verdict == "clean"
    assert leaklab.tvla(manifest, traces=500, vary="nonce").verdict == "leak"


def test_masks_that_stay_on_make_the_run_invalid(firmware):
    buffers = """
        key = { size = 4, role = "secret" }
        coins = { size = 4, role = "random", masking = false }
        unused = { size = 4, role = "random" }
    """
    code = "ldr r2, [r0]; ldr r3, [r1]; eors r3, r2; start: mov r4, r3; end: bx lr"
    result = leaklab.tvla(firmware(code, buffers, ARGS), traces=1000, window="start..end")
    assert result.verdict == "inconclusive" and "not really off" in result.reasons[0]


@pytest.mark.parametrize(
    ("name", "message"), [("coins", "same in every trace"), ("key", "never varies")]
)
def test_a_generator_that_never_varies_is_an_error(firmware, tmp_path, name, message):
    (tmp_path / "make.py").write_text(
        f"def make(draw):\n    return {{'{name}': draw.public('x', draw.sizes['{name}'])}}"
    )
    with pytest.raises(leaklab.LeaklabError, match=message):
        leaklab.tvla(firmware(MIXED, BUFFERS, ARGS, 'generator = "make.py:make"'), traces=100)


def test_a_specific_test_and_the_snr_follow_a_users_labels(firmware):
    manifest = firmware("ldrb r2, [r0]; ldrb r3, [r0, #1]; bx lr")
    options = {"traces": 20_000, "model": "value"}
    specific = leaklab.tvla(manifest, labels=lambda buffers: buffers["key"][:, 1] & 1, **options)
    assert [finding.instruction for finding in specific.findings] == ["ldrb r3, [r0, #1]"]
    # A byte's weight has variance 2, and the noise 4.
    ratio = leaklab.snr(manifest, labels=lambda buffers: buffers["key"][:, 1], noise=2, **options)
    assert ratio.snr == pytest.approx(np.array([0, 0.5, 0]) + ratio.chance, abs=0.04)
    with pytest.raises(leaklab.LeaklabError, match="only 0 of 20000 traces have the label 1"):
        leaklab.tvla(manifest, labels=lambda buffers: buffers["key"][:, 0] * 0, **options)


@pytest.mark.parametrize("options", [{}, {"noise": 1.5, "order": 3}])
def test_threads_engines_and_vector_paths_give_one_result(firmware, monkeypatch, options):
    manifest = firmware(REJECTION.format("ldr r3, [r0]; eors r3, r2"), POOL, ARGS)

    def outcome(**more):
        result = leaklab.tvla(manifest, traces=1500, seed=7, **options, **more)
        return result.t_by_order.tolist(), result.history, [f.address for f in result.findings]

    expected = outcome(threads=1)
    assert outcome(threads=2) == outcome(engine="unicorn") == expected
    for path in _native.vector_paths():
        monkeypatch.setenv("LEAKLAB_VECTORS", path)
        assert outcome() == expected
        assert _native.vector_path() == path
