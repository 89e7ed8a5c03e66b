"""Pass, fail or inconclusive, from limits, an estimate and any labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.metric_spec import UNDEFINED, Interval, MetricSpec
from mlflow_autoeval.workflows.actual import Actual

STATUSES = ("fail", "inconclusive", "pass")  # worst first
_ROUNDING = 1e-9  # 0.9 - 0.05 is a hair above 0.85


@dataclass(frozen=True)
class Limit:
    """The worst acceptable value of a metric. One that the user did not set has its tolerance."""

    metric: MetricSpec
    value: float
    default_tolerance: float | None = None
    leads: bool = True

    @property
    def requested(self) -> bool:
        return self.default_tolerance is None

    def interval_in(self, figures: Estimate | Actual | None) -> Interval:
        if figures is None:
            return UNDEFINED
        if self.leads:
            return Interval(figures.value, figures.lower, figures.upper)
        return figures.others.get(self.metric.name, UNDEFINED)

    def is_missed_by(self, value: float) -> bool:
        return self.metric.as_gain(value - self.value) < -_ROUNDING

    def status(self, interval: Interval) -> str:
        missed = [self.is_missed_by(interval.lower), self.is_missed_by(interval.upper)]
        if all(missed):
            return "fail"
        return "inconclusive" if any(missed) or not interval.is_defined else "pass"


def limits_of(metrics: Sequence[MetricSpec], reference: float, options: Options) -> list[Limit]:
    """Those that the options set on these metrics, or else a default on the first, which leads."""
    lead = metrics[0]
    named = options.named_limits
    if options.max_drop is not None:
        if lead.is_fraction and options.max_drop > 1:
            raise AutoEvalError(f"max_drop must be a fraction from 0 to 1, not {options.max_drop}.")
        by_drop = reference - lead.as_gain(lead.worsening(reference, options.max_drop))
        named[lead.name] = max(by_drop, named.get(lead.name, by_drop), key=lead.as_gain)
    by_name = {metric.name: metric for metric in metrics}
    limits = [
        Limit(by_name[name], value, leads=name == lead.name)
        for name, value in named.items()
        if name in by_name
    ]
    tolerance = lead.tolerance(reference)
    return limits or [Limit(lead, reference - lead.as_gain(tolerance), tolerance)]


@dataclass(frozen=True)
class Gate:
    """`limit` is the one that gave the status.

    `by_labels`: the labels gave it. `labels_disagree`: they refute the estimate.
    """

    status: str
    limit: Limit
    alert: bool
    by_labels: bool = False
    labels_disagree: bool = False


def judge(estimate: Estimate, limits: Iterable[Limit], actual: Actual | None = None) -> Gate:
    """By the limit that fares worst."""
    gates = [_judged(estimate, limit, actual) for limit in limits]
    deciding = min(gates, key=lambda gate: (STATUSES.index(gate.status), not gate.alert))
    return replace(deciding, alert=any(gate.alert for gate in gates))


def worst(statuses: Iterable[str]) -> str:
    return min(statuses, key=STATUSES.index)


def _judged(estimate: Estimate, limit: Limit, actual: Actual | None) -> Gate:
    """Labels decide wherever they settle the matter, or show the estimate to be wrong."""
    estimated = limit.interval_in(estimate)
    measured = limit.interval_in(actual)
    status = "inconclusive" if estimate.unfamiliar else limit.status(estimated)
    disagree = measured.excludes(estimated)
    by_labels = limit.status(measured)
    if by_labels != "inconclusive" or disagree:
        alert = limit.is_missed_by(measured.value)
        return Gate(by_labels, limit, alert, by_labels=True, labels_disagree=disagree)
    doubtful = estimate.unfamiliar is not None and limit.is_missed_by(estimated.value)
    return Gate(status, limit, alert=status == "fail" or doubtful)
