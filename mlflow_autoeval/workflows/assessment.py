"""Everything there is to say about one batch: estimates, gates, segments and actual values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.metric_spec import figures_of
from mlflow_autoeval.workflows.actual import Actual
from mlflow_autoeval.workflows.gate import Gate, Limit, judge


@dataclass(frozen=True)
class Segment:
    name: str
    rows: int
    estimate: Estimate
    actual: Actual | None

    def value(self, limit: Limit) -> float:
        """Of its metric: by the labels, where they leave less doubt than the estimate does."""
        estimated = limit.interval_in(self.estimate)
        measured = limit.interval_in(self.actual)
        by_labels = measured.width < estimated.width or measured.excludes(estimated)
        return measured.value if by_labels or not estimated.is_defined else estimated.value

    def missed_limit(self, limits: Sequence[Limit]) -> Limit | None:
        """The first that it misses, or may well do."""
        missed = (limit for limit in limits if limit.is_missed_by(self.value(limit)))
        return next(
            (m for m in missed if judge(self.estimate, [m], self.actual).status != "pass"), None
        )


@dataclass(frozen=True)
class Assessment:
    """`limits` are by evaluator. The first of `chosen` is the task's leading metric."""

    regressor: Regressor
    observed: Observed
    options: Mapping[str, Options]
    chosen: Sequence[Metric]
    reference_values: Mapping[str, float]
    estimates: Mapping[str, Estimate]
    limits: Mapping[str, Sequence[Limit]]
    actual: Actual | None = None
    segments: Sequence[Segment] | None = None

    @property
    def lead(self) -> str:
        """The evaluator that the verdict goes by."""
        return next(iter(self.estimates))

    @property
    def metric(self) -> Metric:
        return self.chosen[0]

    @property
    def may_log_ids(self) -> bool:
        return any(each.id_column or each.log_samples for each in self.options.values())

    def gate(self, evaluator: str) -> Gate:
        return judge(self.estimates[evaluator], self.limits[evaluator], self.actual)

    def ranked_segments(self) -> list[Segment]:
        """Worst first, by the metric that decides the gate."""
        limit = self.gate(self.lead).limit
        return sorted(
            self.segments or (),
            key=lambda each: np.nan_to_num(limit.metric.as_gain(each.value(limit)), nan=np.inf),
        )

    def weak_segments(self) -> list[tuple[Segment, Limit]]:
        limits = self.limits[self.lead]
        pairs = ((each, each.missed_limit(limits)) for each in self.ranked_segments())
        return [(segment, limit) for segment, limit in pairs if limit is not None]

    def undefined(self) -> list[str]:
        """A sentence for each metric that has no estimate, or none by the labels."""
        name = self.metric.name
        estimated = self.estimates[self.lead].intervals(name)
        measured = self.actual.intervals(name) if self.actual else {}
        sentences = []
        for metric in (each for each in self.chosen if each.name in estimated):
            found = {"estimated": estimated, "actual": measured}
            lacking = [k for k, v in found.items() if v and not v[metric.name].is_defined]
            if lacking:
                sentences.append(
                    f"The {' and '.join(lacking)} {metric.title} is undefined on this batch, since "
                    f"{metric.undefined_when}."
                )
        return sentences

    def metrics(self, evaluator: str, *, with_actual: bool = True) -> dict[str, float]:
        """Of the metrics that this evaluator estimates. Undefined ones are left out."""
        estimate = self.estimates[evaluator]
        intervals = estimate.intervals(self.metric.name)
        references = {k: v for k, v in self.reference_values.items() if k in intervals}
        values = {
            **{f"reference_{name}": value for name, value in references.items()},
            **figures_of(self.chosen, intervals),
            "extrapolating": estimate.unfamiliar is not None,
            **estimate.statistics,
        }
        if self.actual and with_actual:
            others = {k: v for k, v in self.actual.others.items() if k in intervals}
            values |= replace(self.actual, others=others).figures(self.metric.name)
        return {f"{evaluator}/{key}": float(value) for key, value in values.items()}

    def tables(self) -> dict[str, pd.DataFrame]:
        """What there is to log by segment, row and class. Rows are indexed by position."""
        tables = {} if self.segments is None else {"segments": self._segment_table()}
        distribution = self.estimates[self.lead].distribution
        if distribution is None:
            return tables
        if columns := distribution.row_columns():
            rows = self.observed.rows
            by_row = pd.DataFrame({"row": rows.ids.to_flat_index(), **columns})
            tables["rows"] = by_row.set_axis(rows.positions).sort_index()
        return tables | distribution.tables(self.options[self.lead].confidence_level)

    def _segment_table(self) -> pd.DataFrame:
        name = self.metric.name
        return pd.DataFrame(
            {
                "segment": each.name,
                "rows": each.rows,
                **figures_of(self.chosen, each.estimate.intervals(name)),
                "extrapolating": each.estimate.unfamiliar is not None,
                "gate": judge(each.estimate, self.limits[self.lead], each.actual).status,
                **(each.actual.figures(name) if each.actual else {}),
            }
            for each in self.ranked_segments()
        )
