"""Active inference: label a few well-chosen rows, and correct the estimate with them.

Rows are drawn with known chances, so the result is unbiased however wrong the per-row
probabilities are. The better they are, the narrower its interval.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from mlflow_autoeval.data.outputs import Labelled
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.metric_spec import UNDEFINED, Interval
from mlflow_autoeval.workflows.jackknife import GROUPS, jackknife_variance

_UNIFORM_SHARE = 0.35  # of the labels go to rows at random, which finds confident mistakes
_REPEATED_ROWS = 4000
_FEWEST_COPIES = 10  # on average, so that rounding them to whole numbers does little harm
DRAWS = 32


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
    """For a classifier, whose accuracy `combine` then gives."""
    deviations = np.sqrt(proba_correct * (1 - proba_correct))
    rows, inclusion = draw_rows(deviations, proba_correct, count, seed)
    return Sample(
        rows, proba_correct[rows], inclusion, len(proba_correct), float(proba_correct.mean())
    )


def draw_rows(
    deviations: np.ndarray, spread_over: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Exactly `count` rows, more of them where the outcome is in doubt, and each one's chance."""
    rng = np.random.default_rng(seed)
    count = min(count, len(deviations))
    doubts = deviations + 1e-9
    inclusion = _capped((1 - _UNIFORM_SHARE) * doubts / doubts.mean() + _UNIFORM_SHARE, count)
    # Systematic sampling along sorted values also spreads the rows over their range.
    order = np.lexsort((rng.random(len(deviations)), spread_over))
    marks = np.searchsorted(np.cumsum(inclusion[order]), rng.random() + np.arange(count))
    rows = rng.permutation(order[marks.clip(0, len(deviations) - 1)])
    return rows, inclusion[rows]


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


def corrected(
    metric: Metric,
    label_free: float,
    labelled: Labelled,
    inclusion: np.ndarray,
    draws: np.ndarray,
    level: float,
) -> Interval:
    """Any metric: its estimate, plus how far the labels exceed what was expected of their rows.

    `draws` stacks possible targets of those rows. A metric takes no weights, so rows are repeated.
    """
    if (inclusion == 1).all():
        value = metric(labelled.targets, labelled.outputs)
        return Interval(value, value, value)
    weights = 1 / inclusion
    scale = max(_REPEATED_ROWS / weights.sum(), _FEWEST_COPIES / weights.mean())
    rows = np.repeat(np.arange(len(labelled)), np.maximum(np.rint(scale * weights), 1).astype(int))
    repeated = labelled.take(rows)
    expected = draws[np.arange(len(rows)) % len(draws), rows]

    def estimate(kept: np.ndarray, targets: np.ndarray = repeated.targets) -> float:
        outputs = repeated.outputs.take(kept[rows])
        by_labels = metric(targets[kept[rows]], outputs)
        if np.isnan(label_free):
            return by_labels
        return label_free + by_labels - metric(expected[kept[rows]], outputs)

    everything = np.ones(len(labelled), bool)
    value = estimate(everything)
    if np.isnan(value):
        return UNDEFINED
    observed = jackknife_variance(estimate, len(labelled))
    # With few mistakes in the sample, its own spread is too small; the expected one is a floor.
    by_draws = np.array([estimate(everything, each[rows]) for each in draws])
    variance = max(observed, np.mean(np.nan_to_num(by_draws - label_free) ** 2))
    unseen = np.average(1 - inclusion, weights=weights**2)
    margin = stdtrit(min(len(labelled), GROUPS) - 1, 0.5 + level / 2) * np.sqrt(variance * unseen)
    return metric.around(value, -margin, margin)


def _capped(weights: np.ndarray, total: int) -> np.ndarray:
    """Chances in proportion to the weights that sum to `total`, none above 1."""
    certain = np.zeros(len(weights), bool)
    while not certain.all():
        chances = np.where(certain, 1, weights * (total - certain.sum()) / weights[~certain].sum())
        if chances.max() <= 1:
            return chances
        certain |= chances >= 1
    return np.ones(len(weights))
