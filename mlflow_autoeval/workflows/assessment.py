"""Everything there is to say about one batch: estimates, gates, segments and actual accuracy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.estimate import Estimate
from mlflow_autoeval.regressor.passes import Observed
from mlflow_autoeval.regressor.regressor import Regressor
from mlflow_autoeval.workflows.actual import Actual
from mlflow_autoeval.workflows.gate import Gate, Limit, judge


@dataclass(frozen=True)
class Segment:
    name: str
    rows: int
    estimate: Estimate
    actual: Actual | None

    @property
    def accuracy(self) -> float:
        """By the labels, where they leave less doubt than the estimate does."""
        actual, estimate = self.actual, self.estimate
        if actual is None:
            return estimate.accuracy
        refutes = actual.upper < estimate.lower or actual.lower > estimate.upper
        narrower = actual.upper - actual.lower < estimate.upper - estimate.lower
        return actual.accuracy if refutes or narrower else estimate.accuracy


@dataclass(frozen=True)
class Assessment:
    """`segments` are worst first."""

    regressor: Regressor
    observed: Observed
    options: Mapping[str, Options]
    estimates: Mapping[str, Estimate]
    actual: Actual | None = None
    segments: Sequence[Segment] | None = None

    @property
    def lead(self) -> str:
        """The evaluator that the verdict goes by: `dal`, if it ran."""
        return next(iter(self.estimates))

    @property
    def may_log_ids(self) -> bool:
        return any(each.id_column or each.log_samples for each in self.options.values())

    def gate(self, evaluator: str) -> Gate:
        limit = Limit.of(self.regressor.reference_accuracy, self.options[evaluator])
        return judge(self.estimates[evaluator], limit, self.actual)

    def weak_segments(self) -> list[Segment]:
        """Those that are below the limit, or may well be."""
        limit = self.gate(self.lead).limit
        return [
            each
            for each in self.segments or ()
            if each.accuracy < limit.accuracy
            and judge(each.estimate, limit, each.actual).status != "pass"
        ]

    def metrics(self, evaluator: str, *, with_actual: bool = True) -> dict[str, float]:
        estimate = self.estimates[evaluator]
        values = {
            "estimated_accuracy": estimate.accuracy,
            "accuracy_lower": estimate.lower,
            "accuracy_upper": estimate.upper,
            "reference_accuracy": self.regressor.reference_accuracy,
            "extrapolating": estimate.unfamiliar is not None,
            **estimate.statistics,
            **(self.actual.metrics() if self.actual and with_actual else {}),
        }
        return {f"{evaluator}/{key}": float(value) for key, value in values.items()}

    def segment_table(self) -> pd.DataFrame:
        limit = self.gate(self.lead).limit
        return pd.DataFrame(
            {
                "segment": each.name,
                "rows": each.rows,
                "estimated_accuracy": each.estimate.accuracy,
                "accuracy_lower": each.estimate.lower,
                "accuracy_upper": each.estimate.upper,
                "extrapolating": each.estimate.unfamiliar is not None,
                "gate": judge(each.estimate, limit, each.actual).status,
                **(each.actual.metrics() if each.actual else {}),
            }
            for each in self.segments or ()
        )

    def row_table(self) -> pd.DataFrame:
        """`dal`'s chance that each row is right, by the rows' positions."""
        breakdown, rows = self.estimates["dal"].breakdown, self.observed.rows
        assert breakdown is not None
        predicted = pd.Categorical.from_codes(
            self.observed.outputs.predicted, self.regressor.classes
        )
        columns = {
            "row": rows.ids.to_flat_index(),
            "predicted": predicted,
            "probability_right": breakdown.right,
        }
        return pd.DataFrame(columns).set_axis(rows.positions).sort_index()
