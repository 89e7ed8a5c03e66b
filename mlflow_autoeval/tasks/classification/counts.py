"""The tallies that a classifier's metrics are functions of. Leading axes stack several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.tasks.classification.labels import OTHER
from mlflow_autoeval.tasks.distribution import Forecast, margins_of
from mlflow_autoeval.tasks.metric import ratio


@dataclass(frozen=True)
class Counts:
    """For each class or label: the rows that have it, that were given it, and both.

    `correct` of the `rows` are wholly right.
    """

    hits: np.ndarray
    predicted: np.ndarray
    true: np.ndarray
    correct: Any
    rows: int

    @classmethod
    def of(cls, targets: np.ndarray, outputs: Outputs) -> "Counts":
        """From a class for each row, or from 0/1 matrices of labels."""
        predictions = outputs.predictions
        if targets.ndim == 2:
            by_label = (each.sum(axis=0) for each in (targets & predictions, predictions, targets))
            hits, predicted, true = by_label
            correct = np.count_nonzero((targets == predictions).all(axis=1))
            return cls(hits, predicted, true, correct, len(targets))
        parts = (targets[targets == predictions], predictions, targets[targets != OTHER])
        classes = outputs.log_probs.shape[1]
        hits, predicted, true = (np.bincount(each, minlength=classes) for each in parts)
        return cls(hits, predicted, true, hits.sum(), len(targets))

    @property
    def share(self) -> np.ndarray:
        return self.true / self.rows

    @property
    def precision(self) -> np.ndarray:
        return ratio(self.hits, self.predicted)

    @property
    def recall(self) -> np.ndarray:
        return ratio(self.hits, self.true)

    @property
    def f1(self) -> np.ndarray:
        return ratio(2 * self.hits, self.true + self.predicted)


@dataclass(frozen=True)
class Ranking:
    """Of two classes: rows in groups of one score, from the second class's highest to its lowest.

    `first` and `second` count each group's rows of those classes. The rest are of no class.
    """

    rows: np.ndarray
    first: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, targets: np.ndarray, outputs: Outputs) -> "Ranking":
        return cls.by_score(log_odds(outputs), targets == 0, targets == 1)

    @classmethod
    def by_score(cls, scores: np.ndarray, first: np.ndarray, second: np.ndarray) -> "Ranking":
        """`first` and `second` are each row's chances of those classes."""
        order = np.argsort(-scores)
        ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
        totals = (np.cumsum(each[order], dtype=float)[ends] for each in (first, second))
        return cls(np.diff(ends, prepend=-1), *(np.diff(each, prepend=0) for each in totals))

    def of_class(self, positive: int) -> tuple[np.ndarray, np.ndarray]:
        """Each group's positives and rows, from that class's highest score to its lowest."""
        if positive == 1:
            return self.second, self.rows
        return self.first[..., ::-1], self.rows[::-1]


def log_odds(outputs: Outputs) -> np.ndarray:
    """Of the second class of two."""
    return np.subtract(outputs.log_probs[:, 1], outputs.log_probs[:, 0], dtype=float)


def by_class(names: Sequence[str], forecast: Forecast, level: float) -> pd.DataFrame:
    """Each class's share, precision, recall and F1, and then their bounds."""
    values = {}
    bounds = {}
    for name in ("share", "precision", "recall", "f1"):
        values[name] = getattr(forecast.expected, name)
        deviations = getattr(forecast.plausible, name) - getattr(forecast.centre, name)
        for side, margin in zip(("lower", "upper"), margins_of(deviations, level), strict=True):
            bounds[f"{name}_{side}"] = np.clip(values[name] + margin, 0, 1)
    return pd.DataFrame({"class": names, **values, **bounds})
