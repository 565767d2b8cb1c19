"""What curves and tables keep of their data."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import leaklab
from leaklab._report.drawing import COLOURS, colour_of
from leaklab._report.explorer import tenths
from leaklab._report.pages import Table
from leaklab._report.printing import to_latex
from leaklab._report.thinning import envelope


def test_rounding_never_crosses_the_threshold():
    t = np.random.default_rng(0).uniform(-7, 7, 10_000)
    for threshold in (6.76, 6.8, 6.84):
        rounded = tenths(t, threshold) / 10
        assert np.array_equal(np.abs(rounded) > threshold, np.abs(t) > threshold)
        assert np.abs(rounded - t).max() <= 0.1
    assert tenths(np.array([np.inf, -np.inf, np.nan]), 5).tolist() == [2**31 - 1, 1 - 2**31, 0]


@pytest.mark.parametrize("seed", range(5))
def test_thinning_keeps_every_stretchs_peak(seed):
    curve = np.random.default_rng(seed).standard_cauchy(1_000_003)
    positions, kept = envelope(curve, 100)
    assert len(kept) <= 200 and np.array_equal(curve[positions], kept)
    assert (kept.min(), kept.max()) == (curve.min(), curve.max())


def test_text_stays_text_in_latex():
    table = Table("t", pd.DataFrame({"a|b": ["[\\input{x}] & 5% $_^"], "n": [1500]}))
    assert to_latex(table.rows, table.numeric).splitlines()[2:5] == [
        r"a\textbar{}b & n \\",
        r"\midrule",
        r"{[}\textbackslash{}input\{x\}] \& 5\% \$\_\textasciicircum{} & 1,500 \\",
    ]


def test_a_variant_keeps_its_colour_among_any_others():
    usual = ["plain", "shuffled", "masked", "masked-shuffled"]
    for count in (0, 3, 8, 40):
        names = [*(f"my build {number}" for number in range(count)), *usual]
        colours = [colour_of(name, names) for name in names]
        assert len(set(colours)) == len(names) and COLOURS[1] not in colours
        assert colours[count:] == list(map(colour_of, usual))
        assert colours == [colour_of(name, reversed(names)) for name in names]


AES = "aes128/plain:first-round"
RESULTS = {
    "tvla": lambda: leaklab.tvla(AES, traces=64, fixed_values=1, threads=1),
    "check": lambda: leaklab.check(AES, traces=64, fixed_values=1, threads=1),
    "trace": lambda: leaklab.trace(AES, traces=4, threads=1),
    "snr": lambda: leaklab.snr(
        AES, labels=lambda b: b["key"][:, 0] & 1, traces=64, noise=1, threads=1
    ),
    "timing": lambda: leaklab.timing(AES, traces=8, fixed_values=1, threads=1),
    "bucketing": leaklab.bucketing,
}


@pytest.mark.parametrize("verb", RESULTS)
def test_a_result_draws_on_the_axes_given_and_prints_without_type_3_fonts(verb):
    result, mine = RESULTS[verb](), Figure()
    untouched, given = mine.subplots(2)
    assert result.plot(ax=given) is mine
    assert mine.axes == [untouched, given] and given.lines and not untouched.has_data()
    result.plot().savefig(pdf := io.BytesIO(), format="pdf")
    assert b"/FontFile2" in pdf.getvalue() and b"/Type3" not in pdf.getvalue()
    with pytest.raises(leaklab.LeaklabError, match="one Matplotlib Axes, not list"):
        result.plot(ax=mine.axes)
