"""Class probabilities under another class mix."""

import numpy as np

SINKHORN_STEPS = 20
_EM_STEPS = 15
PRIOR_ROWS = 5  # by which the reference's mix steadies a small batch's


def balanced(probabilities: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Sinkhorn's scaling towards the reference's class shares. docs/performance.md has POT's."""
    weights = np.ones_like(prior)
    smoothing = 0.01 / len(prior)
    for _ in range(SINKHORN_STEPS):
        shares = _class_totals(probabilities, weights) / len(probabilities)
        weights = np.clip(weights * (prior + smoothing) / (shares + smoothing), 1e-8, 1e8)
    return _reweighted(probabilities, weights)


def under_own_mix(probabilities: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Under the batch's own class mix, found by expectation maximisation."""
    weights = np.ones_like(prior)
    for _ in range(_EM_STEPS):
        totals = _class_totals(probabilities, weights) + PRIOR_ROWS * prior
        weights = totals / (len(probabilities) + PRIOR_ROWS) / prior
    return _reweighted(probabilities, weights)


def _class_totals(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The column sums of `_reweighted`, without forming it."""
    return weights * ((1 / (probabilities @ weights)) @ probabilities)


def _reweighted(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return probabilities * weights / (probabilities @ weights)[:, None]
