"""What labels say of a batch, even where only some rows have one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import stdtrit

from mlflow_autoeval.data.outputs import Labelled
from mlflow_autoeval.tasks.distribution import Doubt, TargetDistribution
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.metric_spec import UNDEFINED, Interval
from mlflow_autoeval.workflows.jackknife import jackknife_variance

_MOST_RESAMPLED_ROWS = 20_000


@dataclass(frozen=True)
class Actual:
    """The leading metric on the labelled rows, with bounds on the whole batch's, and their count.

    `others` holds the same of the other metrics.
    """

    value: float
    lower: float
    upper: float
    labels: int
    others: Mapping[str, Interval] = field(default_factory=dict)

    @classmethod
    def of(cls, intervals: Mapping[str, Interval], labels: int) -> "Actual":
        """The first one leads."""
        (_, lead), *others = intervals.items()
        return cls(lead.value, lead.lower, lead.upper, labels, dict(others))

    def intervals(self, lead: str) -> dict[str, Interval]:
        return {lead: Interval(self.value, self.lower, self.upper), **self.others}

    def figures(self, lead: str) -> dict[str, float]:
        figures = {}
        for name, found in self.intervals(lead).items():
            figures[f"actual_{name}"] = found.value
            if found.lower != found.upper:
                figures[f"actual_{name}_lower"] = found.lower
                figures[f"actual_{name}_upper"] = found.upper
        defined = {key: value for key, value in figures.items() if np.isfinite(value)}
        return defined | {"labels": float(self.labels)}

    def in_larger_batch(self, metrics: Sequence[Metric], rows: int, level: float) -> "Actual":
        """Once unlabelled rows have joined. Only a closed form can then bound a metric."""
        known = self.intervals(metrics[0].name)
        intervals = {}
        for metric in (each for each in metrics if each.name in known):
            value = known[metric.name].value
            bounds = metric.batch_bounds(value, self.labels, rows, level, 0) or metric.bounds
            intervals[metric.name] = UNDEFINED if np.isnan(value) else Interval(value, *bounds)
        return Actual.of(intervals, self.labels)


def measured(
    metric: Metric,
    batch: Labelled,
    labelled: np.ndarray,
    distribution: TargetDistribution | None,
    level: float,
) -> Interval:
    """Its value on the `labelled` rows, with bounds on the whole batch's.

    Labels often exist only for flagged or approved cases. So the bounds also span the gap that the
    distribution expects between those rows and the rest.
    """
    part = batch if labelled.all() else batch.take(labelled)
    value = metric(part.targets, part.outputs)
    if labelled.all() or np.isnan(value):
        return Interval(value, value, value)
    gap = 0.0
    expected_variance = 0.0
    if distribution is not None:
        own = replace(distribution.take(labelled), doubt=Doubt(len(part)))
        gap = metric.expected(distribution, batch.outputs) - metric.expected(own, part.outputs)
        expected_variance = np.mean(np.nan_to_num(metric.deviations(own, part.outputs)) ** 2)
    gap = float(np.nan_to_num(gap))
    if bounds := metric.batch_bounds(value, len(part), len(batch), level, gap):
        return Interval(value, *bounds)
    if len(part) == 1:
        return Interval(value, *metric.bounds)
    # A few labels that happen to be alike would show no spread of their own.
    variance = max(_sampling_variance(metric, part), expected_variance)
    unseen = 1 - len(part) / len(batch)
    margin = stdtrit(len(part) - 1, 0.5 + level / 2) * np.sqrt(variance * unseen)
    return metric.around(value, min(gap, 0) - margin, max(gap, 0) + margin)


def _sampling_variance(metric: Metric, rows: Labelled) -> float:
    first = rows.take(slice(_MOST_RESAMPLED_ROWS))

    def value_on(kept: np.ndarray) -> float:
        return metric(first.targets[kept], first.outputs.take(kept))

    return jackknife_variance(value_on, len(first)) * len(first) / len(rows)
