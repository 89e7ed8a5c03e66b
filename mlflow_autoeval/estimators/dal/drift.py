"""How far a batch's inputs have moved from the reference's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlflow_autoeval.data.outputs import DESCRIPTOR, FEATURES, LABEL_LOGITS, LOG_PROBS, Outputs
from mlflow_autoeval.estimators.dal import settings

HALF_NEW = 0.5  # the `newness` from which inputs count as having moved


@dataclass(frozen=True)
class InputSummary:
    """A regressor of the first format has no `deviations`, and for logged scores no `means`."""

    means: np.ndarray
    deviations: np.ndarray | None = None

    @classmethod
    def fit(cls, outputs: Outputs) -> "InputSummary":
        inputs = _described(outputs)
        return cls(inputs.mean(axis=0), inputs.std(axis=0))

    def squared_gaps(self, sample: Outputs) -> np.ndarray:
        """Each input's share of the squared offset: how far its mean and spread have moved."""
        if not len(self.means):
            return self.means
        inputs = _described(sample)
        own = inputs.std(axis=0)
        before = own if self.deviations is None else self.deviations
        gaps = (inputs.mean(axis=0) - self.means) ** 2 + (own - before) ** 2
        by_chance = 1.5 * before**2 / len(inputs)  # a mean's variance, and half that for a spread
        return (gaps - by_chance) / (np.sum(before**2) + 1e-12)


def newness(squared_offset: float) -> float:
    """From 0 for a batch that lies where the reference does, towards 1."""
    squared_offset = max(float(squared_offset), 0)
    return squared_offset / (squared_offset + settings.HALF_NEW_OFFSET**2)


def remote_share(remoteness: Any) -> Any:
    """From 0 for rows such as the reference has, towards 1."""
    return remoteness**2 / (remoteness**2 + settings.HALF_REMOTE**2)


def weight_of_a_fault(squared_gaps: np.ndarray) -> float:
    """From about 1 where many columns move, as with a new population, to 10 where one does."""
    moved = squared_gaps.clip(0)
    return float(1 / (1.1 - moved.max() / (moved.sum() + 1e-9)))


def _described(outputs: Outputs) -> np.ndarray:
    """The rows as seen without the model, where there is such a view."""
    views = (DESCRIPTOR, FEATURES, LOG_PROBS, LABEL_LOGITS)
    return outputs.arrays[next(view for view in views if view in outputs)]
