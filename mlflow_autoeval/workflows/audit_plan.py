"""What an audit remembers between choosing its rows and reading their labels, as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from typing import Any

import numpy as np

from mlflow_autoeval.data.outputs import PREDICTIONS, Labelled, Outputs
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.options import Options
from mlflow_autoeval.storage.typed import from_json
from mlflow_autoeval.tasks.chosen_metrics import by_name, chosen_metrics
from mlflow_autoeval.tasks.classification.cost import Cost
from mlflow_autoeval.tasks.classification.distribution import ClassDistribution
from mlflow_autoeval.tasks.classification.task import Classification
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.metric_spec import Interval
from mlflow_autoeval.tasks.registry import task_named
from mlflow_autoeval.tasks.task import Task
from mlflow_autoeval.workflows.actual import Actual
from mlflow_autoeval.workflows.assessment import Assessment
from mlflow_autoeval.workflows.assessor import Assessor
from mlflow_autoeval.workflows.spot_check import (
    DRAWS,
    Sample,
    choose_rows,
    combine,
    corrected,
    draw_rows,
)

_SAMPLE_KEYS = ("rows", "right", "inclusion", "batch_rows", "batch_estimate")  # as it is stored


@dataclass(frozen=True)
class AuditPlan:
    """A classifier's has a `sample`. One of format 1 has nothing else but the predictions.

    `asked` holds the options that reading the labels repeats.
    """

    task: Task
    outputs: Outputs
    asked: Mapping[str, Any]
    sample: Sample | None = None
    inclusion: np.ndarray | None = None
    draws: np.ndarray | None = None

    @classmethod
    def choose(
        cls, assessor: Assessor, assessment: Assessment, count: int
    ) -> tuple[Rows, "AuditPlan"]:
        options = assessment.options[assessment.lead]
        observed = assessment.observed
        distribution = assessment.estimates[assessment.lead].distribution
        assert distribution is not None
        sample = None
        if isinstance(distribution, ClassDistribution):
            sample = choose_rows(distribution.proba_correct.astype(float), count, options.seed)
            chosen, inclusion = sample.rows, sample.inclusion
        else:
            deviations = distribution.loss_deviations()
            chosen, inclusion = draw_rows(deviations, deviations, count, options.seed)
        rows = observed.rows.subset(chosen)
        outputs = assessor.passes.exact_outputs(
            rows, observed.outputs.take(chosen), assessor.chosen
        )
        rng = np.random.default_rng(options.seed)
        own = distribution.take(chosen)
        draws = np.array([own.draw(rng) for _ in range(DRAWS)])
        asked = _storable(options, assessor.chosen)
        return rows, cls(assessor.regressor.task, outputs, asked, sample, inclusion, draws)

    @classmethod
    def of_json(cls, stored: Mapping[str, Any]) -> "AuditPlan":
        sample = None
        if "sample" in stored:
            parts: list[Any] = [np.array(stored["sample"][key]) for key in _SAMPLE_KEYS]
            sample = Sample(*parts)
        if "task" not in stored:
            outputs = Outputs({PREDICTIONS: np.array(stored["predicted"])})
            return cls(Classification(stored["classes"]), outputs, {}, sample)
        fields = dict(stored["task"])
        return cls(
            task=from_json(task_named(fields.pop("name")), fields),
            outputs=Outputs({view: np.array(values) for view, values in stored["outputs"].items()}),
            asked=stored["asked"],
            sample=sample,
            inclusion=np.array(stored["inclusion"]),
            draws=np.array(stored["draws"]),
        )

    def as_json(self) -> dict[str, Any]:
        task: Any = self.task
        stored = {
            "task": {"name": task.name, **asdict(task)},
            "outputs": {view: values.tolist() for view, values in self.outputs.arrays.items()},
            "asked": self.asked,
            "inclusion": np.asarray(self.inclusion).tolist(),
            "draws": np.asarray(self.draws).tolist(),
        }
        if self.sample is not None:
            values = (np.asarray(each).tolist() for each in astuple(self.sample))
            stored["sample"] = dict(zip(_SAMPLE_KEYS, values, strict=True))
        return stored

    def completed(self, options: Options) -> Options:
        """With what was asked when the rows were chosen. Limits given now replace those."""
        asked = dict(self.asked)
        if options.sets_a_gate:
            asked |= {"limits": options.limits, "max_drop": options.max_drop}
        asked["metrics"] = asked.get("metrics", {}) | by_name(options.metrics)
        return replace(options, **asked)

    def metrics(self, options: Options) -> list[Metric]:
        metrics = chosen_metrics(self.task, options)
        if self.draws is None and set(options.named_limits) - {metrics[0].name}:
            raise AutoEvalError(
                "This sheet is from a release that knew only accuracy. Draw another."
            )
        return metrics if self.draws is not None else metrics[:1]

    def result(
        self,
        labels: np.ndarray,
        metrics: Sequence[Metric],
        label_free: Mapping[str, float],
        level: float,
    ) -> Actual:
        labelled = Labelled(self.outputs, self.task.read_targets(labels))
        intervals = {}
        if self.sample is not None:
            found = combine(self.sample, labelled.targets == self.outputs.predictions, level)
            intervals[self.task.metric.name] = Interval(found.value, found.lower, found.upper)
        for metric in (each for each in metrics if each.name not in intervals):
            assert self.inclusion is not None and self.draws is not None
            estimate = label_free.get(metric.name, np.nan)
            intervals[metric.name] = corrected(
                metric, estimate, labelled, self.inclusion, self.draws, level
            )
        return Actual.of(intervals, len(labelled))


def _storable(options: Options, metrics: Sequence[Metric]) -> dict[str, Any]:
    """Functions are left out, and must be given again."""
    asked = {
        "limits": options.named_limits,
        "max_drop": options.max_drop,
        "metrics": {k: v for k, v in by_name(options.metrics).items() if isinstance(v, str)},
    }
    costs = [each.by_class() for each in metrics if isinstance(each, Cost)]
    return asked | ({"costs": costs[0]} if costs else {})
