"""Active inference: label a few well-chosen rows, and correct the estimate with them.

Rows are drawn with known chances, so the result is unbiased however wrong the per-row
probabilities are. The better they are, the narrower its interval.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

_UNIFORM_SHARE = 0.35  # of the labels go to rows at random, which finds confident mistakes


@dataclass(frozen=True)
class Sample:
    """The chosen rows, with each one's chance of being correct and of having been chosen."""

    rows: np.ndarray
    proba_correct: np.ndarray
    inclusion: np.ndarray
    batch_rows: int
    batch_estimate: float


@dataclass(frozen=True)
class SpotCheck:
    value: float
    lower: float
    upper: float
    labels: int


def choose_rows(proba_correct: np.ndarray, count: int, seed: int) -> Sample:
    """Exactly `count` rows, more of them where the outcome is in doubt."""
    rng = np.random.default_rng(seed)
    count = min(count, len(proba_correct))
    deviation = np.sqrt(proba_correct * (1 - proba_correct)) + 1e-9
    inclusion = _capped((1 - _UNIFORM_SHARE) * deviation / deviation.mean() + _UNIFORM_SHARE, count)
    # Systematic sampling along the sorted probabilities also spreads the rows over their range.
    order = np.lexsort((rng.random(len(proba_correct)), proba_correct))
    marks = np.searchsorted(np.cumsum(inclusion[order]), rng.random() + np.arange(count))
    rows = rng.permutation(order[marks.clip(0, len(proba_correct) - 1)])
    return Sample(
        rows, proba_correct[rows], inclusion[rows], len(proba_correct), float(proba_correct.mean())
    )


def combine(sample: Sample, correct: np.ndarray, level: float) -> SpotCheck:
    """The batch's mean probability, plus the weighted mean of the labelled rows' residuals."""
    weights = 1 / (sample.inclusion * sample.batch_rows)
    count = len(correct)
    residuals = weights * (correct.astype(float) - sample.proba_correct)
    accuracy = float(np.clip(sample.batch_estimate + residuals.sum(), 0, 1))
    unseen = 1 - sample.inclusion
    observed = (unseen * (residuals - residuals.mean()) ** 2).sum() * count / max(count - 1, 1)
    # With few mistakes in the sample, its own spread is too small; the expected one is a floor.
    expected = (unseen * weights**2 * sample.proba_correct * (1 - sample.proba_correct)).sum()
    variance = max(observed, (observed + expected) / 2) + 0.25 * (unseen * weights**2).mean()
    half_width = float(stdtrit(max(count - 1, 1), 0.5 + level / 2) * np.sqrt(variance))
    return SpotCheck(
        accuracy, max(0.0, accuracy - half_width), min(1.0, accuracy + half_width), count
    )


def _capped(weights: np.ndarray, total: int) -> np.ndarray:
    """Chances in proportion to the weights that sum to `total`, none above 1."""
    certain = np.zeros(len(weights), bool)
    while not certain.all():
        chances = np.where(certain, 1, weights * (total - certain.sum()) / weights[~certain].sum())
        if chances.max() <= 1:
            return chances
        certain |= chances >= 1
    return np.ones(len(weights))
