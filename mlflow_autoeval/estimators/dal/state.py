"""All that a fitted `dal` remembers."""

from dataclasses import dataclass

import numpy as np

from mlflow_autoeval.data.outputs import DESCRIPTOR, FEATURES, Outputs
from mlflow_autoeval.estimators.buckets import Buckets
from mlflow_autoeval.estimators.dal.network import Network
from mlflow_autoeval.estimators.dal.novelty import NoveltyDetector
from mlflow_autoeval.estimators.dal.opinions import Fold
from mlflow_autoeval.estimators.dal.resemblance import Resemblance


@dataclass(frozen=True)
class TrainingSets:
    """For each meta-set: its estimate by the members that never saw it, and what it really was."""

    held_out: np.ndarray
    accuracies: np.ndarray
    sampling_variances: np.ndarray
    mean_confidences: np.ndarray


@dataclass(frozen=True)
class ReferenceSummary:
    """`variance` is its accuracy's. A strong model is far better than the auxiliary classifier."""

    accuracy: float
    variance: float
    input_mean: np.ndarray
    is_strong_model: bool
    confidence_buckets: Buckets
    feature_buckets: Buckets | None = None


@dataclass(frozen=True)
class DalState:
    """Rows are judged in groups of `group_rows`, the size of a meta-set."""

    folds: tuple[Fold, ...]
    ensemble: Network
    group_rows: int
    novelty_detector: NoveltyDetector
    resemblance: Resemblance
    sets: TrainingSets
    reference: ReferenceSummary


def described_inputs(outputs: Outputs) -> np.ndarray:
    """The rows as seen without the model, where there is such a view."""
    return outputs.arrays.get(DESCRIPTOR, outputs.arrays.get(FEATURES, np.zeros((len(outputs), 0))))
