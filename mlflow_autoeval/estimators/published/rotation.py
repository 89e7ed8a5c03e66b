"""Rotation prediction (Deng, Gould and Zheng, 2021): how often a head tells the turn."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from mlflow_autoeval.data.outputs import LOG_PROBS, OWN_ROTATION, ROTATED, Outputs
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.published.method import PublishedMethod

_TRAINING_ROWS = 5000
_TURN_ORDERS = np.array([[0, 1, 2, 3], [0, 3, 2, 1]])  # anticlockwise, and clockwise


@dataclass(frozen=True)
class Rotation(PublishedMethod):
    """Either the order of the turns in the model's own head, or a linear head of ours."""

    needs = frozenset({LOG_PROBS, ROTATED})
    uses = frozenset({OWN_ROTATION})
    is_row_mean = True

    own_order: np.ndarray | None = None
    weights: np.ndarray | None = None
    bias: np.ndarray | None = None

    @classmethod
    def summarise(cls, data: FitData) -> Self:
        outputs = data.measured.reference.outputs.take(slice(_TRAINING_ROWS))
        if OWN_ROTATION in outputs:
            # Four columns may as well be a bounding box, so the head must prove itself.
            best = max(map(cls, _TURN_ORDERS), key=lambda head: head.score(outputs))
            if best.score(outputs) > 0.5:
                return best
        features = outputs.arrays[ROTATED].reshape(4 * len(outputs), -1)
        mean = features.mean(axis=0)
        scale = features.std() + 1e-12
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            turns = np.tile(np.arange(4), len(outputs))
            head = LogisticRegression(C=0.1, max_iter=200).fit((features - mean) / scale, turns)
        weights = head.coef_.T / scale
        return cls(weights=weights, bias=head.intercept_ - mean @ weights)

    def score(self, outputs: Outputs) -> float:
        return float(outputs.map_chunks(self._hits).mean())

    def _hits(self, outputs: Outputs) -> np.ndarray:
        if self.own_order is not None:
            return outputs.arrays[OWN_ROTATION].argmax(axis=2) == self.own_order
        logits = outputs.arrays[ROTATED] @ self.weights + self.bias
        return logits.argmax(axis=2) == np.arange(4)
