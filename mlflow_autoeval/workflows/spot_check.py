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
    """The chosen rows, with each one's chance of being right and of having been chosen."""

    rows: np.ndarray
    right: np.ndarray
    inclusion: np.ndarray
    batch_rows: int
    batch_estimate: float


@dataclass(frozen=True)
class SpotCheck:
    accuracy: float
    lower: float
    upper: float
    labels: int


def choose_rows(right: np.ndarray, count: int, seed: int) -> Sample:
    """Exactly `count` rows, more of them where the outcome is in doubt."""
    rng, count = np.random.default_rng(seed), min(count, len(right))
    doubt = np.sqrt(right * (1 - right)) + 1e-9
    inclusion = _capped((1 - _UNIFORM_SHARE) * doubt / doubt.mean() + _UNIFORM_SHARE, count)
    # Systematic sampling along the sorted probabilities also spreads the rows over their range.
    order = np.lexsort((rng.random(len(right)), right))
    marks = np.searchsorted(np.cumsum(inclusion[order]), rng.random() + np.arange(count))
    rows = rng.permutation(order[marks.clip(0, len(right) - 1)])
    return Sample(rows, right[rows], inclusion[rows], len(right), float(right.mean()))


def combine(sample: Sample, correct: np.ndarray, level: float) -> SpotCheck:
    """The batch's mean probability, plus the weighted mean of the labelled rows' surprises."""
    weights, count = 1 / (sample.inclusion * sample.batch_rows), len(correct)
    surprises = weights * (correct - sample.right)
    accuracy = float(np.clip(sample.batch_estimate + surprises.sum(), 0, 1))
    unseen = 1 - sample.inclusion
    observed = (unseen * (surprises - surprises.mean()) ** 2).sum() * count / max(count - 1, 1)
    # With few mistakes in the sample, its own spread is too hopeful; the expected one is a floor.
    expected = (unseen * weights**2 * sample.right * (1 - sample.right)).sum()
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
