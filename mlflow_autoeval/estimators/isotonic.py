"""A rising map from a score to the chance of an outcome."""

from dataclasses import dataclass

import numpy as np
from sklearn.isotonic import IsotonicRegression

from mlflow_autoeval.data.privacy import FEWEST_SHARING_ROWS


@dataclass(frozen=True)
class Isotonic:
    scores: np.ndarray
    chances: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, outcomes: np.ndarray, prior_rows: float = 0) -> "Isotonic":
        """On runs of a few rows, so that no knot is a row's own score.

        `prior_rows` of the contrary outcome at each end keep the chances from 0 and 1.
        """
        _, ranks, counts = np.unique(scores, return_inverse=True, return_counts=True)
        runs = (np.cumsum(counts) - counts) // FEWEST_SHARING_ROWS
        last = max(len(scores) // FEWEST_SHARING_ROWS - 1, 0)
        _, runs = np.unique(np.minimum(runs, last)[ranks], return_inverse=True)
        rows = np.bincount(runs).astype(float)
        means = np.bincount(runs, scores) / rows
        hits = np.bincount(runs, outcomes)
        hits[0] += prior_rows
        np.add.at(rows, [0, -1], prior_rows)
        return cls.of_groups(means, hits, rows)

    @classmethod
    def of_groups(cls, scores: np.ndarray, hits: np.ndarray, rows: np.ndarray) -> "Isotonic":
        kept = rows > 0
        found = IsotonicRegression().fit(scores[kept], hits[kept] / rows[kept], rows[kept])
        return cls(found.X_thresholds_, found.y_thresholds_)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, self.scores, self.chances)
