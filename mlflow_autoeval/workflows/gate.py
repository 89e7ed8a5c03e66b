"""Pass, fail or inconclusive, from an interval and a limit."""

from dataclasses import dataclass

from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.estimate import Estimate

DEFAULT_MAX_DROP = 0.05  # what a verdict or an alert goes by, where the user set no limit


@dataclass(frozen=True)
class Gate:
    """`requested` is false where the limit is only the default one."""

    status: str
    limit: float
    alert: bool
    requested: bool


def judge(estimate: Estimate, reference_accuracy: float, options: Options) -> Gate:
    limits = [] if options.min_accuracy is None else [options.min_accuracy]
    limits += [] if options.max_drop is None else [reference_accuracy - options.max_drop]
    limit = max(limits, default=reference_accuracy - DEFAULT_MAX_DROP)
    if estimate.unfamiliar or estimate.lower < limit <= estimate.upper:
        status = "inconclusive"
    else:
        status = "pass" if estimate.lower >= limit else "fail"
    alert = status == "fail" or (estimate.unfamiliar is not None and estimate.accuracy < limit)
    return Gate(status, limit, alert, requested=bool(limits))
