"""`fit`, `tvla` and `snr` on synthetic captures whose alignment, pulses and noise are known."""

import json
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import resample_poly

import leaklab

LOOP = """
.syntax unified
.thumb
.text
.global f
.type f, %function
f:  push {r4, r5}
    movs r2, #0
1:  ldr r3, [r0, r2]
    ldr r4, [r1, r2]
    adds r2, #4
    eors r3, r4
    nop
    mul r5, r3, r4
    nop
    str r5, [sp, #-4]
    cmp r2, #64
    bne 1b
    pop {r4, r5}
    bx lr
.size f, . - f
"""
MANIFEST = """
sources = ["loop.S"]
call = "f"
args = ["key", "text"]
buffers.key = { size = 64, role = "secret" }
buffers.text = { size = 64, role = "public" }
"""
TURNS, STEPS, PHASES = 16, 10, 4
#: From the Cortex-M4's manual, for one turn.
CYCLES = [2, 1, 1, 1, 1, 1, 1, 1, 1, 3]
EORS, MUL, STR = 3, 5, 7
PULSE = np.array([0.4, 1, 0.8, 0.5, 0.3, 0.2, 0.1, 0.05])
#: Each component's weight, and delay in cycles.
PLANTED = {"loaded_weight": (0.4, 1), "computed_weight": (0.7, 0), "stored": (1.0, 2)}


def as_planted(by_component):
    """The loop stores to one word, so its memory flips the same bits as the write buffer."""
    return {{"memory": "stored"}.get(name, name): each for name, each in by_component.items()}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    (folder / "loop.S").write_text(LOOP)
    (folder / "loop.toml").write_text(MANIFEST)
    return folder / "loop.toml"


@dataclass
class Truth:
    arrays: dict
    cycles: np.ndarray
    """Of each step of the loop."""
    share: float
    """Of the variance that is signal."""


def capture(traces=400, start=37, length=230, sign=-1, noise=2.5, stalls=True, key=None):
    """Computed here from the inputs, without leaklab."""
    random = np.random.default_rng(1)
    drawn, text = random.integers(0, 256, (2, traces, 64), np.uint8)
    key = drawn if key is None else key(drawn)
    a, b = key.view("<u4"), text.view("<u4")
    product = (a ^ b) * b
    flipped = product ^ np.pad(product, ((0, 0), (1, 0)))[:, :-1]
    leaks = [
        (0, "loaded_weight", a),
        (1, "loaded_weight", b),
        (EORS, "computed_weight", a ^ b),
        (MUL, "computed_weight", product),
        (STR, "stored", flipped),
    ]
    durations = np.tile(CYCLES, TURNS)
    if stalls:
        durations[MUL - 1 :: STEPS] += 1  # In every turn, as a wait state would.
        durations[[29, 78, 109]] += [3, 6, 2]
    cycles = start + np.cumsum(durations) - durations
    signal = np.zeros((traces, 1000 * PHASES))
    for step, name, words in leaks:
        weight, delay = PLANTED[name]
        for turn, cycle in enumerate(cycles[step::STEPS] + delay + 200):
            pulse = np.outer(np.bitwise_count(words[:, turn]), weight * PULSE)
            signal[:, cycle * PHASES :][:, : len(PULSE)] += pulse
    signal = signal[:, 200 * PHASES :][:, : length * PHASES]
    spread = noise * np.resize([0.5, 1, 1.5, 0.8], signal.shape[1])
    spread *= np.repeat(random.choice([0.7, 1, 2], length), PHASES)
    clock = random.normal(0, 30, signal.shape[1])
    samples = 0.01 * sign * (signal + clock + spread * random.normal(size=signal.shape))
    varied = signal.var(axis=0).sum()
    share = varied and varied / (varied + np.square(spread).sum())
    return Truth({"traces": samples, "key": key, "text": text}, cycles, share)


def misplaced(fitted, truth):
    """How many steps that handle data lie elsewhere than the truth, up to one common shift."""
    found = fitted.time.alignment
    steps = found.steps[found.shows] - 2
    offsets = found.cycles[found.shows] - truth.cycles[steps]
    assert len(offsets) > 30
    return np.count_nonzero(offsets != np.median(offsets))


@pytest.fixture(scope="module")
def fitted(manifest):
    return leaklab.fit(manifest, capture().arrays, samples_per_cycle=PHASES)


def test_a_capture_gives_its_alignment_weights_and_pulses(fitted):
    truth = capture()
    weights = {name: -0.01 * weight for name, (weight, _) in PLANTED.items()}
    assert as_planted(fitted.weights) == pytest.approx(weights, rel=0.1)
    pulses = as_planted(fitted.time.base.pulses)
    assert misplaced(fitted, truth) == 0
    peaks = {name: int(np.argmax(pulse)) for name, pulse in pulses.items()}
    for name, (_, delay) in PLANTED.items():
        assert peaks[name] - peaks["computed_weight"] == delay * PHASES
        pulse = pulses[name][peaks[name] - 1 :][: len(PULSE)]
        assert pulse == pytest.approx(PULSE, abs=0.12)
    assert np.array(fitted.time.base.noise) / fitted.time.base.noise[1] == pytest.approx(
        [0.5, 1, 1.5, 0.8], rel=0.05
    )


def test_the_quality_is_told_beside_its_ceiling_and_its_control(fitted):
    share = capture().share
    assert fitted.explained_variance == pytest.approx(share, abs=0.01)
    assert abs(fitted.ceiling - share) < 2 * fitted.ceiling_error < 0.4
    assert abs(fitted.permuted_variance) < 0.005
    assert -0.17 < fitted.to_json()["alignment"]["cycle_error"] < -0.09
    assert len(fitted.plot().axes) == 3


@pytest.mark.parametrize(
    "form",
    [
        {"start": -61, "length": 120, "sign": 1},
        {"start": 300, "length": 600, "stalls": False, "noise": 0, "traces": 100},
    ],
    ids=["within the call", "around the call without noise"],
)
def test_the_capture_may_begin_and_end_anywhere(manifest, form):
    truth = capture(**form)
    found = leaklab.fit(manifest, truth.arrays, samples_per_cycle=PHASES)
    assert as_planted(found.weights).keys() == PLANTED.keys() and misplaced(found, truth) == 0
    assert np.sign(as_planted(found.weights)["stored"]) == form.get("sign", -1)
    assert found.explained_variance == pytest.approx(truth.share, abs=0.03)
    assert form.get("noise") != 0 or (found.ceiling, found.ceiling_error) == pytest.approx((1, 0))


def test_a_sample_rate_need_not_be_a_multiple_of_the_clock(manifest):
    arrays = (truth := capture(traces=200, length=150)).arrays
    arrays["traces"] = resample_poly(arrays["traces"], 25, 16, axis=1)
    found = leaklab.fit(manifest, arrays, samples_per_cycle=6.25, components=list(PLANTED))
    assert misplaced(found, truth) == 0 and found.explained_variance > 0.8 * truth.share
    assert any("averaged into 6" in note for note in found.to_json()["notes"])


def test_traces_of_other_inputs_and_wrong_rates_are_refused(manifest):
    arrays = capture(traces=100, length=100).arrays
    other = arrays | {name: arrays[name][::-1] for name in ("key", "text")}
    with pytest.raises(leaklab.LeaklabError, match=r"no component .* explains"):
        leaklab.fit(manifest, other, samples_per_cycle=PHASES)
    for rate, message in (
        (0.5, "at least 1"),
        (float("inf"), "samples-per-cycle"),
        (200, "only 2 cycles"),
    ):
        with pytest.raises(leaklab.LeaklabError, match=message):
            leaklab.fit(manifest, arrays, samples_per_cycle=rate)


def test_the_unseen_traces_shape_nothing(manifest):
    arrays = capture(traces=100, length=100).arrays
    options = {"samples_per_cycle": PHASES, "components": [*PLANTED, "bus"]}
    before = leaklab.fit(manifest, arrays, **options)
    arrays["traces"][4::5] += np.random.default_rng(0).normal(0, 0.05, arrays["traces"][4::5].shape)
    after = leaklab.fit(manifest, arrays, **options)
    assert after.weights == before.weights and after.time.base.pulses == before.time.base.pulses
    assert after.explained_variance < 0.6 * before.explained_variance


def test_the_fitted_model_makes_the_capture_again(manifest, fitted, tmp_path):
    fitted.save(model := tmp_path / "board.toml")
    truth = capture(traces=1, start=0, stalls=False, noise=0)
    other = capture(traces=1, start=0, stalls=False, noise=0, key=np.invert)
    made = [
        leaklab.trace(
            manifest,
            traces=1,
            model=model,
            noise=0,
            inputs={name: each.arrays[name].tobytes() for name in ("key", "text")},
        ).samples[0]
        for each in (truth, other)
    ]
    wanted = (truth.arrays["traces"] - other.arrays["traces"])[0]
    matches = np.correlate(made[0] - made[1], wanted[:800], "valid")
    assert matches.max() / np.square(wanted[:800]).sum() == pytest.approx(1, abs=0.05)
    noisy = leaklab.trace(
        manifest, traces=200, model=model, inputs={"key": "00" * 64, "text": "00" * 64}
    )
    by_phase = noisy.samples.std(axis=0).reshape(-1, PHASES).mean(axis=0)
    assert by_phase == pytest.approx(fitted.noise * np.array(fitted.time.base.noise), rel=0.03)


def test_the_command_writes_a_model_and_a_page(manifest, tmp_path, invoke):
    np.savez(tmp_path / "scope.npz", **capture(traces=100, length=100).arrays)
    flags = ["--samples-per-cycle", 4, "--out", "board.toml", "--report", "fit.html"]
    printed = invoke("fit", manifest, "scope.npz", *flags).stdout
    assert "inputs permuted" in printed and "ceiling" in printed
    assert tomllib.loads(Path("board.toml").read_text())["time"]["samples_per_cycle"] == 4
    assert "<svg" in Path("fit.html").read_text() or "image/svg" in Path("fit.html").read_text()


def fixed_in_turn_five(key):
    key[::2, 20:24] = 0
    return key


def test_peaks_are_named_by_instruction_and_line(manifest, tmp_path, invoke):
    arrays = capture(traces=600, key=fixed_in_turn_five).arrays
    np.savez(tmp_path / "scope.npz", **arrays, **{"class": np.arange(600, dtype=np.uint8) % 2})
    flags = ["--firmware", manifest, "--samples-per-cycle", 4]
    (finding,) = json.loads(invoke("tvla", "scope.npz", *flags, "--json").stdout)["findings"]
    line = LOOP.splitlines().index("1:  ldr r3, [r0, r2]") + 1
    assert (finding["instruction"], finding["line"]) == ("ldr r3, [r0, r2]", line)
    assert "together" in invoke("tvla", "scope.npz", *flags[:2], status=2).stderr

    def product(buffers):
        a, b = (buffers[name].view("<u4")[:, 9] for name in ("key", "text"))
        return np.bitwise_count((a ^ b) * b) // 3

    ratio = leaklab.snr(arrays, labels=product, firmware=manifest, samples_per_cycle=PHASES)
    assert ratio.to_json()["peaks"][0]["instruction"] == "mul r5, r3, r4"
