"""DAL-c (Miao, 2024): the bucket shift of confidence against the reference."""

from dataclasses import dataclass
from typing import Self

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.buckets import Buckets
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.published.method import PublishedMethod
from mlflow_autoeval.estimators.row_statistics import confidence


@dataclass(frozen=True)
class DalC(PublishedMethod):
    buckets: Buckets

    @classmethod
    def summarise(cls, data: FitData) -> Self:
        return cls(Buckets.fit(confidence(data.measured.reference.outputs), data.options))

    def score(self, outputs: Outputs) -> float:
        return self.buckets.shift(confidence(outputs))
