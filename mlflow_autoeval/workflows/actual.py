"""What labels say of a batch, even where only some rows have one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.tasks.metric import Metric


@dataclass(frozen=True)
class Actual:
    """The leading metric on the labelled rows, with bounds on the whole batch's, and their count.

    `others` holds the task's other metrics, if every row is labelled.
    """

    value: float
    lower: float
    upper: float
    labels: int
    others: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of_part(
        cls, metric: Metric, value: float, labels: int, rows: int, level: float, gap: float = 0
    ) -> "Actual":
        """Labels often exist only for flagged or approved cases, which `gap` allows for."""
        return cls(value, *metric.batch_bounds(value, labels, rows, level, gap), labels)

    def refutes(self, estimate: Estimate) -> bool:
        return self.upper < estimate.lower or self.lower > estimate.upper

    def figures(self, metric: Metric) -> dict[str, float]:
        figures = {f"actual_{metric.name}": self.value, "labels": float(self.labels)}
        if self.lower != self.upper:
            figures[f"actual_{metric.name}_lower"] = self.lower
            figures[f"actual_{metric.name}_upper"] = self.upper
        return figures | {f"actual_{name}": value for name, value in self.others.items()}
