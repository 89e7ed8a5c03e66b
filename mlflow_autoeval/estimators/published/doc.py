"""Difference of confidences (Guillory et al., 2021)."""

from dataclasses import dataclass
from typing import Self

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.published.method import PublishedMethod
from mlflow_autoeval.estimators.row_statistics import confidence, is_correct


@dataclass(frozen=True)
class Doc(PublishedMethod):
    is_row_mean = True

    offset: float

    @classmethod
    def summarise(cls, data: FitData) -> Self:
        reference = data.measured.reference
        return cls(float(is_correct(reference).mean() - confidence(reference.outputs).mean()))

    def score(self, outputs: Outputs) -> float:
        return float(confidence(outputs).mean() + self.offset)
