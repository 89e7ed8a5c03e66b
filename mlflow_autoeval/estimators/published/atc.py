"""Average thresholded confidence (Garg et al., 2022), on negative entropy."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.published.method import PublishedMethod
from mlflow_autoeval.estimators.row_statistics import entropy, error_threshold, is_correct


@dataclass(frozen=True)
class Atc(PublishedMethod):
    is_row_mean = True

    threshold: float

    @classmethod
    def summarise(cls, data: FitData) -> Self:
        reference = data.measured.reference
        return cls(error_threshold(-reference.outputs.map_chunks(entropy), is_correct(reference)))

    def score(self, outputs: Outputs) -> float:
        return float(np.mean(-outputs.map_chunks(entropy) >= self.threshold))
