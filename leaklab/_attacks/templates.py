"""Gaussian templates with one pooled covariance for each slot."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.variables import Labels, Reals, Variable

Arrays: TypeAlias = dict[str, NDArray[Any]]

#: Added to the noise variance, as a share of the points' mean variance. Noise-free traces have a
#: singular covariance, and would otherwise make an attack worse than noisy ones.
_RIDGE = 1e-3
_LEAST_NOISE = np.float32(1e-6)


def peak_arrays(peak: np.intp, explained: np.floating) -> Arrays:
    """The strongest sample, and its signal-to-noise ratio from the share of variance explained."""
    ratio = explained / max(1 - explained, _LEAST_NOISE)
    return {"peak": np.asarray(peak), "snr": np.asarray(ratio)}


def fit_templates(
    features: Reals, labels: Labels, variable: Variable, dimensions: int | None = None
) -> Arrays:
    """`features` is (slots, traces, points), centred, with a mean variance of 1.

    With `dimensions`, only that many linear discriminants are kept (LDA).
    """
    basis = variable.basis
    fitted = [
        _fit_slot(points, basis[column], dimensions)
        for points, column in zip(features, labels.T, strict=True)
    ]
    projection, weights, origin = (
        np.stack(part).astype(np.float32) for part in zip(*fitted, strict=True)
    )
    return {"projection": projection, "weights": weights, "origin": origin}


def _fit_slot(
    points: Reals, design: Reals, dimensions: int | None
) -> tuple[NDArray[np.floating], ...]:
    """A projection that whitens the noise, and the map from the basis to means after it."""
    count, width = points.shape
    design_mean = design.mean(axis=0)
    design = design - design_mean
    gram = (design.T @ design).astype(np.float64)
    weights = np.linalg.solve(gram + 1e-2 * np.eye(len(gram)), design.T @ points)
    residual = points - design @ weights.astype(np.float32)
    noise = (residual.T @ residual).astype(np.float64) / max(count - len(gram), count / 2)
    whitening = np.linalg.inv(np.linalg.cholesky(noise + _RIDGE * np.eye(width))).T
    whitened = weights @ whitening
    kept = min(dimensions or width, *weights.shape)
    if len(gram) == 1:
        directions = whitened.T / (np.linalg.norm(whitened) or 1)
    else:
        directions = np.linalg.eigh(whitened.T @ gram @ whitened)[1][:, -kept:]
    return whitening @ directions, whitened @ directions, design_mean[None]


def template_scores(arrays: Arrays, features: Reals, variable: Variable) -> Reals:
    """Log-likelihoods (slots, traces, classes), up to a constant for each slot and trace."""
    weights = arrays["weights"]
    centres = weights.swapaxes(1, 2) @ variable.basis.T - (arrays["origin"] @ weights).swapaxes(
        1, 2
    )
    scores: Reals = features @ arrays["projection"] @ centres
    scores -= np.einsum("sdc,sdc->sc", centres, centres)[:, None] / 2
    return scores
