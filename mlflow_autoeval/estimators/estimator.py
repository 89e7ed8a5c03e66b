"""What every estimator is given, and what it says of a batch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.modalities.modality import Modality
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.measuring import Measurements, values_on_sets
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.tasks.distribution import ReportSection, TargetDistribution
from mlflow_autoeval.tasks.metric_spec import Interval
from mlflow_autoeval.tasks.task import Task

Fitted = TypeVar("Fitted", bound="Estimator")


@dataclass(frozen=True)
class Estimate:
    """Of the task's leading metric. From a `distribution`, any `others` follow.

    `unfamiliar` says why the batch is unlike every meta-set, and `looks_like` names the shifts
    that it shows most signs of. `remarks` are sentences for the report.
    """

    value: float
    lower: float
    upper: float
    unfamiliar: str | None = None
    statistics: Mapping[str, float] = field(default_factory=dict)
    distribution: TargetDistribution | None = None
    looks_like: Sequence[str] = ()
    remarks: Sequence[str] = ()
    report_section: ReportSection | None = None
    others: Mapping[str, Interval] = field(default_factory=dict)

    @classmethod
    def by(
        cls, distribution: TargetDistribution, outputs: Outputs, task: Task, level: float
    ) -> "Estimate":
        found = task.metric.estimate(distribution, outputs, level)
        return cls(found.value, found.lower, found.upper, distribution=distribution)

    def intervals(self, lead: str) -> dict[str, Interval]:
        """By metric, given the leading one's name."""
        return {lead: Interval(self.value, self.lower, self.upper), **self.others}


@dataclass(frozen=True)
class Validation:
    """Estimates of meta-sets that were left out of the fit, with any scores behind them."""

    estimates: np.ndarray
    truths: np.ndarray
    scores: np.ndarray | None = None

    @classmethod
    def of_defined(cls, estimates: Any, truths: np.ndarray) -> "Validation":
        """Without the sets that have no estimate."""
        defined = ~np.isnan(estimates)
        return cls(np.array(estimates)[defined], truths[defined])

    @property
    def scores_or_estimates(self) -> np.ndarray:
        return self.estimates if self.scores is None else self.scores

    def quality(self) -> dict[str, float]:
        scores = self.scores_or_estimates
        varied = np.ptp(scores) > 0 and np.ptp(self.truths) > 0
        return {
            "heldout_rmse": float(np.sqrt(np.mean((self.estimates - self.truths) ** 2))),
            "correlation": float(np.corrcoef(scores, self.truths)[0, 1]) if varied else 0.0,
        }


@dataclass(frozen=True)
class FitData:
    measured: Measurements
    task: Task
    modality: Modality
    options: Options
    _fitted: dict[type, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def set_values(self) -> np.ndarray:
        """The leading metric on each meta-set."""
        return values_on_sets(self.task.metric, self.measured.sets)

    def fitted(self, estimator: type[Fitted]) -> Fitted:
        """Fitted only once, though one estimator may build on another."""
        if estimator not in self._fitted:
            self._fitted[estimator] = estimator.fit(self)
        return self._fitted[estimator]


class Estimator(ABC):
    """A subclass is a frozen dataclass. Its fields are its fitted state, and are stored by type.

    It cannot run without the views that it `needs`, and gets those that it `uses` if they exist.
    """

    task_name: ClassVar[str] = "classification"
    gives_distribution: ClassVar[bool] = True  # or else only the leading metric
    needs: ClassVar[frozenset[str]] = frozenset()
    uses: ClassVar[frozenset[str]] = frozenset()
    uses_training_rows: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, data: FitData) -> Self: ...

    @abstractmethod
    def estimate(self, batch: Observed, task: Task, level: float) -> Estimate: ...

    @abstractmethod
    def validation(self) -> Validation: ...
