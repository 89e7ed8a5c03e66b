"""Confidence-based performance estimation (Kivimäki et al., 2025), as NannyML has it.

Each class's score is calibrated on the reference, and then taken for the truth's chance.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.model_selection import KFold

from mlflow_autoeval.data.outputs import LABEL_LOGITS, Outputs
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.isotonic import Isotonic
from mlflow_autoeval.estimators.published.by_distribution import DistributionMethod
from mlflow_autoeval.tasks.classification.distribution import ClassDistribution
from mlflow_autoeval.tasks.classification.task import Classification
from mlflow_autoeval.tasks.distribution import TargetDistribution
from mlflow_autoeval.tasks.multilabel.distribution import LabelDistribution
from mlflow_autoeval.tasks.multilabel.task import Multilabel
from mlflow_autoeval.tasks.task import Task

_FOLDS = 10
_BINS = 10
_MOST_CELLS = 2_000_000
_AS_IT_IS = Isotonic(np.array([0.0, 1.0]), np.array([0.0, 1.0]))


@dataclass(frozen=True)
class Cbpe(DistributionMethod):
    """Of two classes only the second is calibrated."""

    calibrators: tuple[Isotonic, ...]

    @classmethod
    def learn(cls, data: FitData) -> Self:
        classes = data.measured.reference.outputs.log_probs.shape[1]
        rows = data.measured.reference.take(slice(_MOST_CELLS // classes))
        scores = np.exp(rows.outputs.log_probs.astype(float))
        calibrated = range(classes) if classes > 2 else [1]
        return cls(tuple(calibrator(scores[:, k], rows.targets == k) for k in calibrated))

    def distribution(self, outputs: Outputs, sample: Outputs, task: Task) -> TargetDistribution:
        assert isinstance(task, Classification)
        proba_correct = outputs.map_chunks(
            lambda chunk: self._chances(chunk)[np.arange(len(chunk)), chunk.predictions]
        )
        return ClassDistribution.of(task.classes, outputs, proba_correct, self._chances(sample))

    def _chances(self, outputs: Outputs) -> np.ndarray:
        scores = np.exp(outputs.log_probs[:, -len(self.calibrators) :].astype(float))
        chances = _calibrated(self.calibrators, scores)
        if len(self.calibrators) == 1:
            return np.hstack([1 - chances, chances])
        return (chances + 1e-12) / (chances + 1e-12).sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class MultilabelCbpe(DistributionMethod):
    """Each label as a task of two classes."""

    task_name = Multilabel.name

    calibrators: tuple[Isotonic, ...]

    @classmethod
    def learn(cls, data: FitData) -> Self:
        rows = data.measured.reference.take(
            slice(_MOST_CELLS // data.measured.reference.targets[0].size)
        )
        scores = expit(rows.outputs.arrays[LABEL_LOGITS].astype(float))
        return cls(tuple(map(calibrator, scores.T, rows.targets.T)))

    def distribution(self, outputs: Outputs, sample: Outputs, task: Task) -> TargetDistribution:
        assert isinstance(task, Multilabel)
        chances = _calibrated(self.calibrators, expit(outputs.arrays[LABEL_LOGITS]))
        return LabelDistribution.of_independent(task.labels, outputs.predictions, chances)


def calibrator(scores: np.ndarray, outcomes: np.ndarray) -> Isotonic:
    """Scores stay as they are unless calibration lowers their error on held-out rows."""
    held_out = np.empty(len(scores))
    for trained, tested in KFold(_FOLDS).split(scores):
        held_out[tested] = Isotonic.fit(scores[trained], outcomes[trained])(scores[tested])
    if np.ptp(outcomes.astype(int)) and _error(held_out, outcomes) < _error(scores, outcomes):
        return Isotonic.fit(scores, outcomes)
    return _AS_IT_IS


def _error(chances: np.ndarray, outcomes: np.ndarray) -> float:
    """The expected calibration error, over bins of equally many rows."""
    gaps = (chances - outcomes)[np.argsort(chances, kind="stable")]
    return sum(abs(part.sum()) for part in np.array_split(gaps, _BINS)) / len(gaps)


def _calibrated(calibrators: tuple[Isotonic, ...], scores: np.ndarray) -> np.ndarray:
    return np.column_stack([each(own) for each, own in zip(calibrators, scores.T, strict=True)])
