"""What a series remembers of each batch, and the batches in date order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.metric_spec import UNDEFINED, Interval, MetricSpec
from mlflow_autoeval.tasks.registry import leading_metric
from mlflow_autoeval.workflows.actual import Actual
from mlflow_autoeval.workflows.cuts import Cut
from mlflow_autoeval.workflows.gate import Gate, Limit, judge

_FIGURE = re.compile(r"(estimated|reference)_.*|.*_(lower|upper)|extrapolating")


@dataclass(frozen=True)
class Entry:
    """Figures only. `content`, `ends` and `labelling` are hashes that tell what has changed.

    `limit` is the leading metric's, if it has one. `other_limits` are pairs of a metric's record
    and its limit.
    """

    batch: str
    step: int
    time: int
    rows: int
    ends: str
    lead: str
    limit: float | None
    metrics: dict[str, float]
    content: str | None = None
    actual: Actual | None = None
    labelling: str | None = None
    weak_segments: list[str] = field(default_factory=list)
    revision: int = 0
    other_limits: list[tuple[dict[str, Any], float]] = field(default_factory=list)

    def figure(self, name: str) -> float:
        return self.metrics.get(f"{self.lead}/{name}", np.nan)

    @property
    def metric(self) -> Metric:
        return leading_metric(self.metrics, self.lead)

    @property
    def reference(self) -> float:
        return self.figure(f"reference_{self.metric.name}")

    @property
    def estimate(self) -> Estimate:
        unfamiliar = "so it was when it was logged" if self.figure("extrapolating") else None
        lead = self._interval(self.metric.name)
        prefix = f"{self.lead}/estimated_"
        names = (key.removeprefix(prefix) for key in self.metrics if key.startswith(prefix))
        others = {name: self._interval(name) for name in names if name != self.metric.name}
        return Estimate(lead.value, lead.lower, lead.upper, unfamiliar, others=others)

    @property
    def limits(self) -> list[Limit]:
        own = [] if self.limit is None else [Limit(self.metric, self.limit)]
        others = self.other_limits
        return own + [Limit(MetricSpec.of_record(m), value, leads=False) for m, value in others]

    def gate(self, limits: Sequence[Limit] | None = None) -> Gate:
        """By default, against the limits that the batch was logged under."""
        return judge(self.estimate, limits or self.limits, self.actual)

    def _interval(self, name: str) -> Interval:
        value = self.figure(f"estimated_{name}")
        if np.isnan(value):
            return UNDEFINED
        lower = self.metrics.get(f"{self.lead}/{name}_lower", -np.inf)
        return Interval(value, lower, self.metrics.get(f"{self.lead}/{name}_upper", np.inf))

    def charted_metrics(self) -> dict[str, float]:
        own = {"alert": float(self.gate().alert)}
        if self.actual:
            own |= self.actual.figures(self.metric.name)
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

    def refuting_labels(self, limits: Sequence[Limit] | None = None) -> Entry | None:
        """The newest batch that labels decided, if they refute an estimate that had passed."""
        for entry in reversed(self.entries):
            if (gate := entry.gate(limits)).by_labels:
                looked_fine = gate.limit.status(gate.limit.interval_in(entry.estimate)) == "pass"
                return entry if gate.alert and gate.labels_disagree and looked_fine else None
        return None

    def status(self, limits: Sequence[Limit] | None = None) -> str:
        """The latest batch's gate. An estimate cannot pass while the newest labels refute one."""
        latest = self.entries[-1].gate(limits).status
        return "inconclusive" if latest == "pass" and self.refuting_labels(limits) else latest

    def table(self, metrics: Sequence[MetricSpec]) -> pd.DataFrame:
        """One row for each batch, with the leading evaluator's figures. The first metric leads."""
        lead, *others = map(_columns_of, metrics)
        records = pd.DataFrame(list(map(_record, self.entries)))
        columns = [
            "step", "batch", "rows", *lead[:-2], "limit", "gate", "extrapolating", "alert",
            *lead[-2:], "labels", *(column for own in others for column in own),
        ]  # fmt: skip
        table = records.reindex(columns=list(dict.fromkeys([*columns, *records])))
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


def _columns_of(metric: MetricSpec) -> list[str]:
    actual = f"actual_{metric.name}"
    return [*metric.keys, f"reference_{metric.name}", actual, f"{actual}_lower", f"{actual}_upper"]


def _record(entry: Entry) -> dict[str, object]:
    gate = entry.gate()
    prefix = f"{entry.lead}/"
    own = {k.removeprefix(prefix): v for k, v in entry.metrics.items() if k.startswith(prefix)}
    return {
        "step": entry.step,
        "batch": entry.batch,
        "rows": entry.rows,
        **{key: value for key, value in own.items() if _FIGURE.fullmatch(key)},
        **(entry.actual.figures(entry.metric.name) if entry.actual else {"labels": 0}),
        "limit": np.nan if entry.limit is None else entry.limit,
        **{f"{record['name']}_limit": value for record, value in entry.other_limits},
        "gate": gate.status,
        "alert": gate.alert,
    }
