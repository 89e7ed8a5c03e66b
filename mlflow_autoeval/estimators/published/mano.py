"""The matrix norm of normalised logits (Xie et al., 2024)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlflow_autoeval.data.outputs import ENERGY, Outputs
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.published.method import PublishedMethod

_NORM = 4
_SOFTMAX_FROM = 5  # in mean cross-entropy to the uniform label


@dataclass(frozen=True)
class Mano(PublishedMethod):
    """A model that gives probabilities has no logits to expand, so it gets the softmax."""

    is_row_mean = True

    uses_softmax: bool

    @classmethod
    def summarise(cls, data: FitData) -> Self:
        outputs = data.measured.reference.outputs
        return cls(ENERGY not in outputs or bool(-outputs.log_probs.mean() > _SOFTMAX_FROM))

    def score(self, outputs: Outputs) -> float:
        powers = outputs.map_chunks(lambda chunk: (self._shares(chunk) ** _NORM).mean(axis=1))
        return float(powers.mean() ** (1 / _NORM))

    def _shares(self, outputs: Outputs) -> np.ndarray:
        log_probs = outputs.log_probs.astype(float)
        if self.uses_softmax:
            return np.exp(log_probs)
        logits = log_probs - outputs.arrays[ENERGY][:, None]
        expansion = 1 + logits + logits**2 / 2
        lifted = expansion - expansion.min(axis=1, keepdims=True) + 1e-12
        return lifted / lifted.sum(axis=1, keepdims=True)
