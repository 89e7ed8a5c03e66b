"""All that a fitted `dal` remembers."""

from dataclasses import dataclass

import numpy as np

from mlflow_autoeval.estimators.buckets import Buckets
from mlflow_autoeval.estimators.cells import Coverage
from mlflow_autoeval.estimators.dal.drift import InputSummary
from mlflow_autoeval.estimators.dal.far_rows import FarRowDetector
from mlflow_autoeval.estimators.dal.network import Network
from mlflow_autoeval.estimators.dal.novelty import NoveltyDetector
from mlflow_autoeval.estimators.dal.opinions import Fold
from mlflow_autoeval.estimators.dal.probe import Probe
from mlflow_autoeval.estimators.dal.resemblance import Resemblance
from mlflow_autoeval.estimators.isotonic import Isotonic
from mlflow_autoeval.estimators.projection import InputSpace


@dataclass(frozen=True)
class TrainingSets:
    """For each meta-set: its estimate by the members that never saw it, and what it really was."""

    held_out: np.ndarray
    accuracies: np.ndarray
    sampling_variances: np.ndarray
    mean_confidences: np.ndarray


@dataclass(frozen=True)
class ReferenceSummary:
    """`variance` is its accuracy's, and `underconfidence` its accuracy less its confidence.

    `ensemble_shortfall` is how far the ensemble reads low on unshifted sets, as it will where some
    damage cannot be seen. `collision_rate` is the chance that two of its rows are the same.
    """

    accuracy: float
    variance: float
    underconfidence: float
    ensemble_shortfall: float
    collision_rate: float
    inputs: InputSummary
    confidence_buckets: Buckets
    feature_buckets: Buckets | None = None
    second_class: Isotonic | None = None  # of two: its chance, by the model's log-odds
    columns: InputSpace | None = None  # of a table, with where they have been seen
    coverage: Coverage | None = None

    @property
    def rows(self) -> float:
        """About, from the variance."""
        return max(self.accuracy * (1 - self.accuracy), self.variance**0.5) / self.variance


@dataclass(frozen=True)
class EncoderState:
    """All that is there only with an encoder."""

    probe: Probe
    far_rows: FarRowDetector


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
    encoder: EncoderState | None = None
