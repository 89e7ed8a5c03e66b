"""What a fold of the reference says of a regression's errors, and signs that they have grown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mlflow_autoeval.data.outputs import PREDICTIONS, REALIGNED, Labelled, Outputs
from mlflow_autoeval.data.privacy import FEWEST_SHARING_ROWS
from mlflow_autoeval.estimators.cells import Coverage
from mlflow_autoeval.estimators.dal.drift import remote_share
from mlflow_autoeval.estimators.projection import InputSpace
from mlflow_autoeval.estimators.trees import Trees

# Each is in the targets' unit, and about 0 for any part of the reference.
SIGNS = ("realigned gap", "disagreement", "moved predictions", "distance")
_ERROR_LEAF_ROWS = 20
_CHANCE_MARGIN = 3
_FAR_MOVE = 1 / 3  # of the predictions' spread
_LEAST_ERROR = 0.02  # of the mean, for rows whose neighbours happened to have none


@dataclass(frozen=True)
class ErrorEvidence:
    """For each row: its `usual` error, and how far the second opinions lie from its prediction."""

    usual: np.ndarray
    gaps: np.ndarray
    facts: Mapping[str, float]

    @classmethod
    def mean(cls, parts: Sequence["ErrorEvidence"]) -> "ErrorEvidence":
        return cls(
            np.mean([each.usual for each in parts], axis=0),
            np.mean([each.gaps for each in parts], axis=0),
            {name: float(np.mean([each.facts[name] for each in parts])) for name in parts[0].facts},
        )

    @property
    def remoteness(self) -> float:
        return self.facts["remoteness"]

    def by_row(self, factors: Mapping[str, float]) -> np.ndarray:
        """(N, 2): the usual error and the added one, which is shared out by the rows' gaps."""
        added = np.linalg.norm([factor * self.facts[name] for name, factor in factors.items()])
        shares = self.gaps + self.usual + np.finfo(float).tiny
        by_row = np.column_stack([self.usual, added * shares / shares.mean()])
        # Sizes that vary among the rows add up to more than their means do.
        total = np.hypot(self.facts["usual"], added)
        return by_row * total / (np.hypot(*by_row.T).mean() + np.finfo(float).tiny)


@dataclass(frozen=True)
class ErrorModel:
    """`errors` predicts a row's error, `targets` is a second model, and `gaps` predicts how far
    that lies from the first. The numbers are from held-out rows.
    """

    space: InputSpace
    coverage: Coverage
    errors: Trees
    targets: Trees
    gaps: Trees
    error_scale: float
    mean_error: float
    centre: float
    spread: float
    rows: int

    @classmethod
    def fit(cls, fold: Labelled, other: Labelled, seed: int) -> "ErrorModel":
        space = InputSpace.fit(fold.outputs, PREDICTIONS)
        points, other_points = (space.points(each.outputs) for each in (fold, other))
        predictions, other_predictions = (each.outputs.predictions for each in (fold, other))
        inputs = np.column_stack([points, predictions])
        other_inputs = np.column_stack([other_points, other_predictions])
        errors = Trees.forest(inputs, np.abs(fold.targets - predictions), _ERROR_LEAF_ROWS, seed)
        targets = Trees.forest(points, fold.targets, FEWEST_SHARING_ROWS, seed)
        other_gaps = np.abs(targets.predict(other_points) - other_predictions)
        mean_error = float(np.abs(other.targets - other_predictions).mean())
        floored = errors.predict(other_inputs).clip(_LEAST_ERROR * mean_error)
        return cls(
            space=space,
            coverage=Coverage.fit(points),
            errors=errors,
            targets=targets,
            gaps=Trees.forest(other_inputs, other_gaps, _ERROR_LEAF_ROWS, seed),
            error_scale=mean_error / (floored.mean() or 1),
            mean_error=mean_error,
            centre=float(predictions.mean()),
            spread=float(predictions.std()),
            rows=len(fold),
        )

    def evidence(self, sample: Outputs) -> ErrorEvidence:
        predictions = sample.predictions
        points = self.space.points(sample)
        inputs = np.column_stack([points, predictions])
        usual = self.error_scale * self.errors.predict(inputs).clip(_LEAST_ERROR * self.mean_error)
        gaps = np.abs(self.targets.predict(points) - predictions)
        realigned = np.abs(sample.arrays.get(REALIGNED, predictions) - predictions)
        remoteness = self.coverage.remoteness(points)
        remote = remote_share(remoteness) ** 0.5
        surely_apart = max(gaps.mean() - gaps.std() / len(gaps) ** 0.5, 0)
        excess = surely_apart**2 - self.gaps.predict(inputs).mean() ** 2
        moved = np.hypot(predictions.mean() - self.centre, predictions.std() - self.spread)
        facts = {
            "usual": usual.mean(),
            "remoteness": remoteness,
            "realigned gap": remote * realigned.mean(),
            "disagreement": max(excess, 0) ** 0.5,
            "moved predictions": remote * moved,
            "distance": remote * self.mean_error,
            "prediction drift": self._drift(moved, len(predictions)),
        }
        return ErrorEvidence(usual, gaps + remote * realigned, facts)

    def _drift(self, moved: float, rows: int) -> float:
        """From 0 where sampling may explain how far the predictions have moved, towards 1."""
        by_chance = 1.5 * (
            1 / rows + 1 / self.rows
        )  # a mean's variance, and half that for a spread
        excess = (moved / (self.spread or np.inf)) ** 2 - _CHANCE_MARGIN * by_chance
        return float(np.tanh(max(excess, 0) ** 0.5 / _FAR_MOVE))
