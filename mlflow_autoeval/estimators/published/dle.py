"""Direct loss estimation, as NannyML has it: boosted trees predict each row's loss."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.projection import INPUT_VIEWS, InputSpace
from mlflow_autoeval.estimators.published.by_distribution import DistributionMethod
from mlflow_autoeval.estimators.trees import Trees, extended
from mlflow_autoeval.tasks.distribution import TargetDistribution
from mlflow_autoeval.tasks.regression.distribution import ErrorDistribution, ErrorShape
from mlflow_autoeval.tasks.regression.task import Regression
from mlflow_autoeval.tasks.task import Task

_MOST_ROWS = 20_000
_AS_LIGHTGBM = {"max_depth": None, "max_leaf_nodes": 31, "min_samples_leaf": 20}


@dataclass(frozen=True)
class LossModel:
    mean: float
    trees: Trees

    @classmethod
    def fit(cls, inputs: np.ndarray, losses: np.ndarray, seed: int) -> "LossModel":
        mean = float(losses.mean())
        boosting = GradientBoostingRegressor(max_features=0.5, random_state=seed, **_AS_LIGHTGBM)
        boosting.fit(inputs, losses / (mean or 1))
        return cls(mean, Trees.of(boosting.estimators_[:, 0], boosting.learning_rate))

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self.mean * (1 + self.trees.predict(inputs)).clip(0)


@dataclass(frozen=True)
class Dle(DistributionMethod):
    task_name = Regression.name
    uses = INPUT_VIEWS

    space: InputSpace
    absolute: LossModel
    squared: LossModel
    shape: ErrorShape

    @classmethod
    def learn(cls, data: FitData) -> Self:
        reference = data.measured.reference.take(slice(_MOST_ROWS))
        predictions = reference.outputs.predictions
        space = InputSpace.fit(reference.outputs, data.task.score_view)
        inputs = np.column_stack([space.points(reference.outputs), predictions])
        errors = np.abs(reference.targets - predictions)
        absolute, squared = (LossModel.fit(inputs, errors**n, data.options.seed) for n in (1, 2))
        sizes = absolute.predict(inputs) + 0.01 * absolute.mean
        return cls(space, absolute, squared, ErrorShape.fit(reference.targets, predictions, sizes))

    def distribution(self, outputs: Outputs, sample: Outputs, task: Task) -> TargetDistribution:
        inputs = np.column_stack([self.space.points(sample), sample.predictions])
        sizes = extended(self.absolute.predict(inputs), outputs)
        square = self.squared.predict(inputs).mean() / (np.mean(sizes**2) + np.finfo(float).tiny)
        shape = replace(self.shape, square=square)
        return ErrorDistribution(outputs.predictions, sizes, np.zeros_like(sizes), shape)
