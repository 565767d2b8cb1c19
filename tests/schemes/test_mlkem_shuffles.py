"""The order in which shuffled firmware really touches memory."""

import numpy as np
import pytest
from scipy import stats

import leaklab

TRACES = 512


def stored_coefficients(variant, window, traces=TRACES):
    """By trace, the index of the coefficient behind each halfword store."""
    seen = []

    def watch(events):
        accesses = events.accesses
        seen.append(accesses.address[(accesses.store == 1) & (accesses.width == 2)])
        return np.zeros(len(events.steps))

    target = f"mlkem768/{variant}:decrypt"
    leaklab.trace(target, traces=traces, window=window, model=watch, threads=1)
    addresses = np.concatenate(seen).astype(np.int64).reshape(traces, -1)
    return (addresses - addresses.min()) // 2


def test_the_uniform_shuffle_favours_no_place():
    order = stored_coefficients("shuffled", "poly_sub")
    assert (np.sort(order) == np.arange(256)).all()
    # Fisher-Yates that cannot leave an item in place would have none; chance has one a trace.
    assert stats.binomtest(int((order == np.arange(256)).sum()), order.size, 1 / 256).pvalue > 1e-4
    assert (order[:, 0] == 0).sum() < 12
    blocks = np.histogram2d(np.tile(np.arange(256), TRACES), order.ravel(), bins=16)[0]
    assert stats.chi2_contingency(blocks).pvalue > 1e-4


def test_the_biased_shuffle_often_starts_at_zero():
    order = stored_coefficients("shuffled-biased", "poly_sub")
    assert (np.sort(order) == np.arange(256)).all()
    assert stats.binomtest(int((order[:, 0] == 0).sum()), TRACES, (255 / 256) ** 255).pvalue > 1e-4


@pytest.mark.parametrize(
    ("kind", "reach"),
    [
        ("fine", lambda span: 2),
        ("coarse-in-group", lambda span: 2 * span),
        ("coarse-full", lambda span: 256),
    ],
)
def test_each_ntt_shuffle_moves_stores_as_far_as_it_should(kind, reach):
    order = stored_coefficients(f"shuffled-ntt-{kind}", "poly_invntt", traces=16)
    for layer, stores in enumerate(order.reshape(16, 7, 256).swapaxes(0, 1)):
        span = 2 << layer
        in_order = np.arange(256).reshape(-1, 2, span).swapaxes(1, 2).ravel()
        ranks = np.argsort(in_order)[stores]
        assert (np.sort(ranks) == np.arange(256)).all()
        assert (ranks // reach(span) == np.arange(256) // reach(span)).all()
        half = reach(span) // 2
        assert (ranks // half != np.arange(256) // half).mean() == pytest.approx(0.5, abs=0.1)
