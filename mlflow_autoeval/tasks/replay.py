"""A stand-in estimator that repeats a batch's outputs, for scikit-learn's scorers to call."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Replay:
    """`probabilities` has a column for each of `classes_`, which are sorted as scorers expect."""

    estimator_type: str
    predictions: np.ndarray
    probabilities: Any = None
    classes_: Any = None
    pos_label: Any = None

    def predict(self, inputs: Any) -> np.ndarray:
        return self.predictions

    def predict_proba(self, inputs: Any) -> np.ndarray:
        if self.probabilities is None:
            raise ValueError("the model gives no class scores")
        return self.probabilities

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(self.estimator_type, TargetTags(required=True))
