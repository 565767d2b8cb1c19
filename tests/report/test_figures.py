"""What curves and tables keep of their data."""

import numpy as np
import pandas as pd
import pytest

from leaklab._report.curves import envelope
from leaklab._report.explorer import tenths
from leaklab._report.pages import Table
from leaklab._report.printing import to_latex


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
    assert to_latex(table).splitlines()[2:5] == [
        r"a\textbar{}b & n \\",
        r"\midrule",
        r"{[}\textbackslash{}input\{x\}] \& 5\% \$\_\textasciicircum{} & 1,500 \\",
    ]
