"""Pass, fail or inconclusive, from a limit, an estimate and any labels."""

from collections.abc import Iterable
from dataclasses import dataclass

from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.estimate import Estimate
from mlflow_autoeval.workflows.actual import Actual

DEFAULT_MAX_DROP = 0.05  # what a verdict or an alert goes by, where the user set no limit
STATUSES = ("fail", "inconclusive", "pass")  # worst first
_ROUNDING = 1e-9  # 0.9 - 0.05 is a hair above 0.85


@dataclass(frozen=True)
class Limit:
    """`requested` is false where it is only the default one."""

    accuracy: float
    requested: bool = True

    @classmethod
    def of(cls, reference_accuracy: float, options: Options) -> "Limit":
        limits = [] if options.min_accuracy is None else [options.min_accuracy]
        limits += [] if options.max_drop is None else [reference_accuracy - options.max_drop]
        return cls(max(limits, default=reference_accuracy - DEFAULT_MAX_DROP), bool(limits))

    def status(self, lower: float, upper: float) -> str:
        if lower >= self.accuracy - _ROUNDING:
            return "pass"
        return "fail" if upper < self.accuracy - _ROUNDING else "inconclusive"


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
        disagree = actual.upper < estimate.lower or actual.lower > estimate.upper
        by_labels = limit.status(actual.lower, actual.upper)
        if by_labels != "inconclusive" or disagree:
            alert = by_labels == "fail" or (
                by_labels != "pass" and actual.accuracy < limit.accuracy
            )
            return Gate(by_labels, limit, alert, by_labels=True, labels_disagree=disagree)
    doubtful = estimate.unfamiliar is not None and estimate.accuracy < limit.accuracy
    return Gate(status, limit, alert=status == "fail" or doubtful)


def worst(statuses: Iterable[str]) -> str:
    return min(statuses, key=STATUSES.index)
