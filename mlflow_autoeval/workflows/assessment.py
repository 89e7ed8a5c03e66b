"""Everything there is to say about one batch: estimates, gates, segments and actual values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.workflows.actual import Actual
from mlflow_autoeval.workflows.gate import Gate, Limit, judge


@dataclass(frozen=True)
class Segment:
    name: str
    rows: int
    estimate: Estimate
    actual: Actual | None

    @property
    def value(self) -> float:
        """By the labels, where they leave less doubt than the estimate does."""
        if self.actual is None:
            return self.estimate.value
        narrower = self.actual.upper - self.actual.lower < self.estimate.upper - self.estimate.lower
        if narrower or self.actual.refutes(self.estimate):
            return self.actual.value
        return self.estimate.value


@dataclass(frozen=True)
class Assessment:
    """`segments` are worst first. `limits` has one for each evaluator."""

    regressor: Regressor
    observed: Observed
    options: Mapping[str, Options]
    estimates: Mapping[str, Estimate]
    limits: Mapping[str, Limit]
    actual: Actual | None = None
    segments: Sequence[Segment] | None = None

    @property
    def lead(self) -> str:
        """The evaluator that the verdict goes by."""
        return next(iter(self.estimates))

    @property
    def metric(self) -> Metric:
        return self.regressor.task.metric

    @property
    def may_log_ids(self) -> bool:
        return any(each.id_column or each.log_samples for each in self.options.values())

    def gate(self, evaluator: str) -> Gate:
        return judge(self.estimates[evaluator], self.limits[evaluator], self.actual)

    def weak_segments(self) -> list[Segment]:
        """Those that miss the limit, or may well do."""
        limit = self.limits[self.lead]
        return [
            each
            for each in self.segments or ()
            if not limit.is_met_by(each.value)
            and judge(each.estimate, limit, each.actual).status != "pass"
        ]

    def other_metrics(self, evaluator: str) -> dict[Metric, float]:
        """Estimates of all but the leading metric, where the evaluator gives a distribution."""
        distribution = self.estimates[evaluator].distribution
        if distribution is None:
            return {}
        others = self.regressor.task.metrics[1:]
        return {each: each.expected(distribution, self.observed.outputs) for each in others}

    def metrics(self, evaluator: str, *, with_actual: bool = True) -> dict[str, float]:
        estimate = self.estimates[evaluator]
        values = {
            **estimate.figures(self.metric),
            **{f"reference_{k}": v for k, v in self.regressor.reference_metrics.items()},
            "extrapolating": estimate.unfamiliar is not None,
            **{each.keys[0]: value for each, value in self.other_metrics(evaluator).items()},
            **estimate.statistics,
        }
        if self.actual and with_actual:
            values |= self.actual.figures(self.metric)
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
        return tables | distribution.tables()

    def _segment_table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "segment": each.name,
                "rows": each.rows,
                **each.estimate.figures(self.metric),
                "extrapolating": each.estimate.unfamiliar is not None,
                "gate": judge(each.estimate, self.limits[self.lead], each.actual).status,
                **(each.actual.figures(self.metric) if each.actual else {}),
            }
            for each in self.segments or ()
        )
