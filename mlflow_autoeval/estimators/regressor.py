"""A fitted regressor: all that is needed to estimate, without the reference."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlflow_autoeval.data.rows import InputFormat
from mlflow_autoeval.estimators.estimator import Estimate, Estimator
from mlflow_autoeval.estimators.registry import needed_views
from mlflow_autoeval.modalities.runner import Setup
from mlflow_autoeval.models.encoder import Encoder
from mlflow_autoeval.pipeline.behaviour import Behaviour
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.tasks.task import Task

ALGORITHM_VERSION = 5  # raise it when a fit would come out differently, so that none is reused


@dataclass(frozen=True)
class Regressor:
    """`views` are those that the estimators were fitted with, beside the task's own.

    `set_shifts` and `set_values` hold each meta-set's shifts, and its leading metric.
    """

    format: InputFormat
    setup: Setup
    views: frozenset[str]
    options: Mapping[str, Any]
    reference_metrics: Mapping[str, float]
    reference_rows: int
    set_shifts: Sequence[Mapping[str, float]]
    set_values: Sequence[float]
    estimators: Mapping[str, Estimator]
    precision_change: float | None = None
    behaviour: Behaviour | None = None
    refused_shifts: Sequence[str] = ()
    encoder: Encoder | None = None
    encoder_absence: str | None = None  # why there is none, though one was wanted
    algorithm_version: int = ALGORITHM_VERSION

    @property
    def task(self) -> Task:
        return self.setup.task

    @property
    def reference_value(self) -> float:
        return self.reference_metrics[self.task.metric.name]

    @property
    def follows_decisions(self) -> bool:
        """The first algorithm took the top score for the decision, whatever the model did."""
        return self.algorithm_version > 1

    def views_for(self, evaluators: Iterable[str]) -> frozenset[str]:
        return needed_views(evaluators, self.task, self.views)

    def estimate(self, evaluator: str, observed: Observed, level: float) -> Estimate:
        return self.estimators[evaluator].estimate(observed, self.task, level)
