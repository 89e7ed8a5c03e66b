"""DAL-f (Miao, 2024): the bucket shift of a summary of the features, against the training data."""

from dataclasses import dataclass
from typing import Self

from mlflow_autoeval.data.outputs import FEATURES, LOG_PROBS, Outputs
from mlflow_autoeval.estimators.buckets import Buckets
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.published.method import PublishedMethod
from mlflow_autoeval.estimators.row_statistics import feature_summary


@dataclass(frozen=True)
class DalF(PublishedMethod):
    needs = frozenset({LOG_PROBS, FEATURES})
    uses_training_rows = True

    buckets: Buckets

    @classmethod
    def summarise(cls, data: FitData) -> Self:
        return cls(Buckets.fit(feature_summary(data.measured.source), data.options))

    def score(self, outputs: Outputs) -> float:
        return self.buckets.shift(feature_summary(outputs))
