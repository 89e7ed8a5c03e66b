"""The metrics of a regression, as functions of three means."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.tasks.metric import TalliedMetric, ratio


@dataclass(frozen=True)
class Moments:
    """The mean absolute and squared error, and the targets' variance."""

    absolute: Any
    squared: Any
    variance: Any

    @classmethod
    def of(cls, targets: np.ndarray, outputs: Outputs) -> "Moments":
        errors = targets - outputs.predictions
        variance = targets.var() if np.ptp(targets) else 0.0
        return cls(np.abs(errors).mean(), errors @ errors / len(errors), variance)


class MeanAbsoluteError(TalliedMetric):
    name = "mae"
    title = "MAE"
    greater_is_better = False
    bounds = (0, np.inf)
    kind = Moments

    def of(self, tally: Moments) -> np.ndarray:
        return tally.absolute


class RootMeanSquaredError(MeanAbsoluteError):
    name = "rmse"
    title = "RMSE"

    def of(self, tally: Moments) -> np.ndarray:
        return np.sqrt(tally.squared)


class RSquared(TalliedMetric):
    name = "r2"
    title = "R\N{SUPERSCRIPT TWO}"
    bounds = (-np.inf, 1)
    undefined_when = "all targets are the same"
    kind = Moments

    def of(self, tally: Moments) -> np.ndarray:
        return 1 - ratio(tally.squared, tally.variance, least=np.finfo(float).tiny)
