"""Pass, fail or inconclusive, from a limit, an estimate and any labels."""

from collections.abc import Iterable
from dataclasses import dataclass

from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.workflows.actual import Actual

STATUSES = ("fail", "inconclusive", "pass")  # worst first
_ROUNDING = 1e-9  # 0.9 - 0.05 is a hair above 0.85


@dataclass(frozen=True)
class Limit:
    """The worst acceptable value of a metric. One that the user did not set has its tolerance."""

    metric: Metric
    value: float
    default_tolerance: float | None = None

    @classmethod
    def of(cls, metric: Metric, reference: float, options: Options) -> "Limit":
        limits = []
        if options.min_accuracy is not None:
            if metric.name != "accuracy":
                raise AutoEvalError(f"min_accuracy cannot limit {metric.title}. Use max_drop.")
            limits.append(options.min_accuracy)
        if options.max_drop is not None:
            limits.append(reference - metric.as_gain(options.max_drop))
        if limits:
            return cls(metric, max(limits, key=metric.as_gain))
        tolerance = metric.tolerance(reference)
        return cls(metric, reference - metric.as_gain(tolerance), tolerance)

    @property
    def requested(self) -> bool:
        return self.default_tolerance is None

    def is_met_by(self, value: float) -> bool:
        return self.metric.as_gain(value - self.value) >= -_ROUNDING

    def status(self, lower: float, upper: float) -> str:
        met = [self.is_met_by(lower), self.is_met_by(upper)]
        if all(met):
            return "pass"
        return "inconclusive" if any(met) else "fail"


@dataclass(frozen=True)
class Gate:
    """`by_labels`: the labels gave the status. `labels_disagree`: they refute the estimate."""

    status: str
    limit: Limit
    alert: bool
    by_labels: bool = False
    labels_disagree: bool = False


def judge(estimate: Estimate, limit: Limit, actual: Actual | None = None) -> Gate:
    """Labels decide wherever they settle the matter, or show the estimate to be wrong."""
    status = "inconclusive" if estimate.unfamiliar else limit.status(estimate.lower, estimate.upper)
    if actual is not None:
        disagree = actual.refutes(estimate)
        by_labels = limit.status(actual.lower, actual.upper)
        if by_labels != "inconclusive" or disagree:
            alert = not limit.is_met_by(actual.value)
            return Gate(by_labels, limit, alert, by_labels=True, labels_disagree=disagree)
    doubtful = estimate.unfamiliar is not None and not limit.is_met_by(estimate.value)
    return Gate(status, limit, alert=status == "fail" or doubtful)


def worst(statuses: Iterable[str]) -> str:
    return min(statuses, key=STATUSES.index)
