"""Plausible truths about a batch's chances of being right, given the doubt in them."""

import numpy as np

from mlflow_autoeval.tasks.distribution import Doubt


def with_mean(chances: np.ndarray, present: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """To fall, right rows turn wrong at one rate. To rise, wrong rows turn right at one rate."""
    kept_right = np.minimum(wanted / np.maximum(present, 1e-12), 1)
    kept_wrong = np.minimum((1 - wanted) / np.maximum(1 - present, 1e-12), 1)
    return 1 - (1 - chances * kept_right) * kept_wrong


def with_odds(chances: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return chances * factors / (chances * factors + 1 - chances)


def class_factors(doubt: Doubt, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """By how much each class may be commoner or rarer. Two differ by `tilt` in log-odds."""
    return np.exp(rng.normal(0, doubt.tilt / np.sqrt(2), shape))


def sampled_shares(
    chances: np.ndarray, rows: np.ndarray, thinning: float, rng: np.random.Generator
) -> np.ndarray:
    """The share of each pool of rows that comes true, with the noise of `thinning` as many."""
    trials = np.maximum(np.rint(rows * thinning), 1).astype(int)
    return rng.binomial(trials, chances.clip(0, 1)) / trials
