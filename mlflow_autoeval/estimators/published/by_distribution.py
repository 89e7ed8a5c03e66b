"""What the methods that learn from the reference alone have in common."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.estimator import Estimate, Estimator, FitData, Validation
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.tasks.distribution import Doubt, TargetDistribution
from mlflow_autoeval.tasks.task import Task

_VALIDATED_SETS = 50
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class DistributionMethod(Estimator):
    """As published, its intervals allow for sampling alone. Meta-sets only measure it."""

    held_out: Validation | None = field(default=None, kw_only=True)

    @classmethod
    @abstractmethod
    def learn(cls, data: FitData) -> Self: ...

    @abstractmethod
    def distribution(self, outputs: Outputs, sample: Outputs, task: Task) -> TargetDistribution:
        """`sample` holds the first rows, with every view."""

    @classmethod
    def fit(cls, data: FitData) -> Self:
        method = cls.learn(data)
        chosen = slice(None, None, max(len(data.measured.sets) // _VALIDATED_SETS, 1))
        estimates = [
            data.task.metric.expected(method.distribution(each, each, data.task), each)
            for each in (labelled.outputs for labelled in data.measured.sets[chosen])
        ]
        held_out = Validation.of_defined(np.array(estimates), data.set_values[chosen])
        return replace(method, held_out=held_out)

    def estimate(self, batch: Observed, task: Task, level: float) -> Estimate:
        sample = batch.sample_with(self.uses, _SAMPLE_ROWS)
        found = self.distribution(batch.outputs, sample, task)
        found = replace(found, doubt=Doubt(len(batch.outputs)))
        return Estimate.by(found, batch.outputs, task, level)

    def validation(self) -> Validation:
        assert self.held_out is not None
        return self.held_out
