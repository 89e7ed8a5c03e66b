"""What a series remembers of each batch, and the batches in date order."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.registry import leading_metric
from mlflow_autoeval.workflows.actual import Actual
from mlflow_autoeval.workflows.cuts import Cut
from mlflow_autoeval.workflows.gate import Gate, Limit, judge


@dataclass(frozen=True)
class Entry:
    """Figures only. `content`, `ends` and `labelling` are hashes that tell what has changed."""

    batch: str
    step: int
    time: int
    rows: int
    ends: str
    lead: str
    limit: float
    metrics: dict[str, float]
    content: str | None = None
    actual: Actual | None = None
    labelling: str | None = None
    weak_segments: list[str] = field(default_factory=list)
    revision: int = 0

    def figure(self, name: str) -> float:
        return self.metrics[f"{self.lead}/{name}"]

    @property
    def metric(self) -> Metric:
        return leading_metric(self.metrics, self.lead)

    @property
    def reference(self) -> float:
        return self.figure(f"reference_{self.metric.name}")

    @property
    def estimate(self) -> Estimate:
        unfamiliar = "so it was when it was logged" if self.figure("extrapolating") else None
        value, lower, upper = map(self.figure, self.metric.keys)
        return Estimate(value, lower, upper, unfamiliar)

    def gate(self, limit: Limit | None = None) -> Gate:
        """By default, against the limit that the batch was logged under."""
        return judge(self.estimate, limit or Limit(self.metric, self.limit), self.actual)

    def charted_metrics(self) -> dict[str, float]:
        own = {"alert": float(self.gate().alert)}
        if self.actual:
            own |= self.actual.figures(self.metric)
        return self.metrics | {f"{self.lead}/{key}": value for key, value in own.items()}


@dataclass(frozen=True)
class Timeline:
    """The entries in date order."""

    entries: Sequence[Entry]

    @classmethod
    def of(cls, entries: Sequence[Entry], cut: Cut) -> "Timeline":
        """`entries` are in the order of logging. One with no date follows all that came before."""
        places = []
        latest = pd.Timestamp.min
        for period in cut.periods([entry.batch for entry in entries]):
            places.append(latest if period is None else period.start_time)
            latest = max(latest, places[-1])
        return cls([entries[i] for i in sorted(range(len(entries)), key=places.__getitem__)])

    def refuting_labels(self, limit: Limit | None = None) -> Entry | None:
        """The newest batch that labels decided, if they refute an estimate that had passed."""
        for entry in reversed(self.entries):
            if (gate := entry.gate(limit)).by_labels:
                looked_fine = (
                    gate.limit.status(entry.estimate.lower, entry.estimate.upper) == "pass"
                )
                return entry if gate.alert and gate.labels_disagree and looked_fine else None
        return None

    def status(self, limit: Limit | None = None) -> str:
        """The latest batch's gate. An estimate cannot pass while the newest labels refute one."""
        latest = self.entries[-1].gate(limit).status
        return "inconclusive" if latest == "pass" and self.refuting_labels(limit) else latest

    def table(self, metric: Metric) -> pd.DataFrame:
        """One row for each batch, with the leading evaluator's figures."""
        actual = f"actual_{metric.name}"
        columns = [
            "step", "batch", "rows", *metric.keys, f"reference_{metric.name}", actual, "limit",
            "gate", "extrapolating", "alert", f"{actual}_lower", f"{actual}_upper", "labels",
        ]  # fmt: skip
        table = pd.DataFrame([_record(entry) for entry in self.entries], columns=columns)
        return table.astype({"extrapolating": bool, "alert": bool, "labels": int})


def step_for(batch: str, logged: Sequence[Entry], cut: Cut) -> int:
    """Steps count periods, so that a batch that comes late has its place on MLflow's chart."""
    if not logged:
        return 0
    steps = {entry.step for entry in logged}
    latest = Timeline.of(logged, cut).entries[-1]
    *known, own = cut.periods([*(entry.batch for entry in logged), batch])
    anchor = known[logged.index(latest)]
    if own is None or anchor is None:
        return max(steps) + 1
    distance = (own.asfreq(anchor.freq, "start") - anchor).n
    if own.start_time >= anchor.start_time:
        return max(latest.step + distance, max(steps) + 1)
    return min(steps) - 1 if latest.step + distance in steps else latest.step + distance


def _record(entry: Entry) -> dict[str, object]:
    gate = entry.gate()
    return {
        "step": entry.step,
        "batch": entry.batch,
        "rows": entry.rows,
        **entry.estimate.figures(entry.metric),
        f"reference_{entry.metric.name}": entry.reference,
        "extrapolating": entry.figure("extrapolating"),
        **(entry.actual.figures(entry.metric) if entry.actual else {"labels": 0}),
        "limit": entry.limit,
        "gate": gate.status,
        "alert": gate.alert,
    }
