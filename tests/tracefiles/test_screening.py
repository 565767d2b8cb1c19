"""A spoiled row is named, and the result is that of the other rows."""

import numpy as np
import pytest
from scipy.stats import ttest_ind

import leaklab

TRACES, SAMPLES, LEAKY, ROW = 4000, 50, 17, 1234
WEIGHTS = np.bitwise_count(np.arange(256))


def capture(gap=10, traces=TRACES, dtype=np.int16, seed=0):
    random = np.random.default_rng(seed)
    fixed = random.permutation(traces) < traces // 2
    plaintext = random.integers(0, 256, (traces, 8), np.uint8)
    plaintext[fixed] = 7
    samples = random.normal(0, 20, (traces, SAMPLES))
    samples[fixed, LEAKY] += gap
    return {
        "traces": samples.astype(dtype),
        "class": fixed.astype(np.uint8),
        "plaintext": plaintext,
    }


def put(name, where, value):
    return lambda data: data[name].__setitem__(where, value(data) if callable(value) else value)


SPOILS = {
    "stuck": put("traces", ROW, 32767),
    "only zeros": put("traces", ROW, 0),
    "far outside": put("traces", (ROW, LEAKY), 9.9e37),
    "far outside those": put("traces", (ROW, slice(10, 40)), 127),
    "lack a sample": put("traces", (ROW, 5), np.nan),
    "repeat": put("traces", ROW, lambda data: data["traces"][3]),
    "neither class": put("class", ROW, 2),
    "disagree": put("class", ROW, lambda data: 1 - data["class"][ROW]),
    "zeroed field": put("plaintext", ROW, 0),
}


@pytest.mark.parametrize(("gap", "verdict"), [(10, "leak"), (0, "clean")])
@pytest.mark.parametrize("fault", SPOILS)
def test_one_spoiled_row_changes_nothing(fault, gap, verdict):
    data = capture(gap, dtype=np.int16 if fault == "stuck" else np.float32)
    samples, fixed = (np.delete(data[name], ROW, axis=0) for name in ("traces", "class"))
    expected = ttest_ind(*(samples[fixed == n].astype(float) for n in (1, 0)), equal_var=False)
    SPOILS[fault](data)
    result = leaklab.tvla(data)
    (warning,) = (note for note in result.notes if note.startswith("Warning"))
    assert fault in warning and warning.endswith(f"left out: row {ROW}.")
    assert (result.verdict, result.traces) == (verdict, TRACES - 1)
    assert np.allclose(result.t, expected.statistic)


@pytest.mark.parametrize("order", ["in turn", "drawn"])
def test_repeats_are_dropped(order):
    data = capture(gap=0, traces=1000)
    rows = np.tile(np.arange(1000), 10)
    rows[1000:] = rows[1000:] if order == "in turn" else np.random.default_rng(1).choice(1000, 9000)
    result = leaklab.tvla({name: values[rows] for name, values in data.items()})
    assert (result.verdict, result.traces) == ("clean", 1000)
    assert np.array_equal(result.t, leaklab.tvla(data).t)


@pytest.mark.parametrize("code", ["ldr r2, [r0]; eors r2, r1", "ldrb r2, [r0]; mvns r3, r2"])
def test_traces_without_noise_keep_every_row(firmware, code):
    made = leaklab.trace(firmware(f"{code}; bx lr"), traces=2000, fixed_versus_random=True)
    bare = leaklab.tvla(made.samples, fields=made.inputs)
    assert bare.traces == 2000 and np.array_equal(bare.t, leaklab.tvla(made).t, equal_nan=True)


def test_what_may_hide_a_leak_is_not_clean():
    rare, clipped, stormy = (capture(gap=0) for _ in range(3))
    rare["traces"][np.flatnonzero(rare["class"])[:12], LEAKY] = 900
    clipped["traces"][:, LEAKY] = 32767
    stormy["traces"][np.arange(0, TRACES, 5), np.arange(800) % SAMPLES] = 30000
    for data, reason in [(rare, "12 are of the fixed"), (clipped, "sample 17"), (stormy, "20% of")]:
        result = leaklab.tvla(data)
        assert result.verdict == "inconclusive" and reason in " ".join(result.reasons)


def test_a_strong_leak_in_a_small_class_is_no_glitch():
    data = capture(gap=0)
    data["class"] = (np.arange(TRACES) % 40 == 0).astype(np.uint8)
    data["traces"][::40, LEAKY] += 2000
    assert [finding.sample for finding in leaklab.tvla(data).findings] == [LEAKY]


def test_jitter_is_noticed_and_aligned():
    random, fixed = np.random.default_rng(0), np.arange(600) % 2
    samples = random.normal(0, 100, 120) + random.normal(0, 5, (600, 120))
    samples[:, 60] += 6 * fixed

    def moved(shifts):
        rows = [np.roll(row, shift) for row, shift in zip(samples, shifts, strict=True)]
        return {"traces": np.array(rows), "class": fixed}

    jittered = moved(shifts := random.integers(-4, 5, 600))
    unaligned = leaklab.tvla(jittered)
    assert unaligned.verdict == "inconclusive" and "--shift" in unaligned.reasons[0]
    (finding,) = leaklab.tvla(jittered, shift=8).findings
    assert (finding.kind, finding.sample) == ("power", 60 + shifts[0])
    ratio = leaklab.snr(jittered, labels=lambda fields: fields["class"][:, 0], shift=8).snr
    assert ratio.argmax() == finding.sample
    assert leaklab.tvla(moved(shifts + 3 * fixed), shift=12).findings[0].kind == "branch"


def test_attacks_and_snr_leave_spoiled_rows_out():
    random = np.random.default_rng(0)
    text, key = (
        random.integers(0, 256, (500, 4), np.uint8),
        np.tile(np.uint8([9, 8, 7, 6]), (500, 1)),
    )
    table = random.permutation(256).astype(np.uint8)

    def labels(fields):
        return table[fields["plaintext"] ^ fields["key"]]

    data = {"traces": random.normal(0, 1, (500, 20)), "plaintext": text, "key": key}
    data["traces"][:, :4] += WEIGHTS[labels(data)]
    data["traces"][0, 2], data["key"][40] = 9.9e37, 0
    found = leaklab.attack("cpa", data, labels=labels, traces=500)
    assert found.key == bytes([9, 8, 7, 6]) and found.to_json()["traces"] == 498
    assert [note[-7:] for note in found.to_json()["notes"][1:]] == [" row 0.", "row 40."]
    ratio = leaklab.snr(data, labels=lambda fields: WEIGHTS[labels(fields)[:, 2]])
    assert ratio.snr[2] == pytest.approx(2, rel=0.2) and ratio.traces == 498
    data["key"][77, 0] = 1
    with pytest.raises(leaklab.LeaklabError, match="between row 1 and row 77"):
        leaklab.attack("cpa", data, labels=labels)
