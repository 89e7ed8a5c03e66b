"""A regressor with its model: run the model on a batch, and assess it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.outputs import EMBEDDING, Labelled
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.errors import AutoEvalError, listing, warn
from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.estimators.registry import estimator_named
from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.modalities.registry import runner_for
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.behaviour import behaves_alike, observe_behaviour
from mlflow_autoeval.pipeline.encoding import open_encoder
from mlflow_autoeval.pipeline.engines import Worker
from mlflow_autoeval.pipeline.passes import Observed, Passes
from mlflow_autoeval.tasks.chosen_metrics import chosen_metrics
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.task import Task
from mlflow_autoeval.workflows.actual import Actual, measured
from mlflow_autoeval.workflows.assessment import Assessment, Segment
from mlflow_autoeval.workflows.gate import limits_of

MOST_SEGMENTS = 200


@dataclass(frozen=True)
class Assessor:
    """A regressor with the model that it was fitted for, and each evaluator's options.

    `chosen` are the metrics of them all, and `reference_values` theirs as far as they are known.
    """

    regressor: Regressor
    passes: Passes
    options: Mapping[str, Options]
    chosen: Sequence[Metric]
    reference_values: Mapping[str, float]

    @classmethod
    def of(
        cls, regressor: Regressor, model: Model, rows: Rows, options: Mapping[str, Options]
    ) -> "Assessor":
        shared = replace(
            next(iter(options.values())), feature_layer=regressor.options["feature_layer"]
        )
        runner = runner_for(model, rows, shared)
        views = regressor.views_for(options)
        if lacking := views - runner.views - {EMBEDDING}:
            raise AutoEvalError(
                f"The regressor was fitted with the model's {listing(lacking)}, which it does not "
                "give here. Use the same torch version and env_manager='local', or fit again."
            )
        encoding = open_encoder(regressor.encoder if EMBEDDING in views else None, rows, shared)
        passes = Passes(Worker(runner, regressor.setup), shared.engine, encoding)
        chosen = checked_metrics(regressor.task, options)
        return cls(regressor, passes, options, chosen, regressor.reference_metrics)

    @property
    def views(self) -> frozenset[str]:
        return self.regressor.views_for(self.options)

    def model_is_unchanged(self) -> bool:
        """Whether it answers as at the fit, as far as the regressor kept a record of that."""
        if self.regressor.behaviour is None:
            return True
        present = observe_behaviour(self.passes.worker.runner, self.regressor.task)
        return behaves_alike(self.regressor.behaviour, present)

    def observe(self, rows: Rows) -> Observed:
        self.passes.encoding.warn_if_absent()
        return self.passes.over_batch(rows, self.views)

    def reusable_pass(self, earlier: Iterable[Assessment]) -> Observed | None:
        """An earlier pass over the same rows, if it ran the model as we would and saw enough."""
        for each in earlier:
            ran_alike = _pass_settings(each.regressor) == _pass_settings(self.regressor)
            if ran_alike and self.views <= each.observed.outputs.arrays.keys():
                return each.observed
        return None

    def assess(self, observed: Observed, labels: Any = None, segments: Any = None) -> Assessment:
        """`labels`, as the task reads them, and `segments` cover the whole collection."""
        estimates = {name: self._estimate(name, observed) for name in self.options}
        for name, estimate in estimates.items():
            if estimate.unfamiliar:
                warn(
                    f"{name} is extrapolating, so its interval is widened. The batch is unlike "
                    f"every meta-set: {estimate.unfamiliar}. Check it with `mlflow-autoeval audit`."
                )
        limits = {
            name: limits_of(self.metrics_of(name), self.regressor.reference_value, options)
            for name, options in self.options.items()
        }
        assessment = Assessment(
            regressor=self.regressor,
            observed=observed,
            options=self.options,
            chosen=self.chosen,
            reference_values=self.reference_values,
            estimates=estimates,
            limits=limits,
            actual=self._actual(observed, next(iter(estimates.values())), labels),
            segments=None if segments is None else self._by_segment(observed, segments, labels),
        )
        if undefined := assessment.undefined():
            warn(" ".join(undefined))
        return assessment

    def metrics_of(self, evaluator: str) -> Sequence[Metric]:
        estimates_all = self.regressor.estimators[evaluator].gives_distribution
        return self.chosen if estimates_all else self.chosen[:1]

    def _estimate(self, evaluator: str, observed: Observed) -> Estimate:
        level = self.options[evaluator].confidence_level
        estimate = self.regressor.estimate(evaluator, observed, level)
        if estimate.distribution is None:
            return estimate
        outputs = observed.outputs.only(self.regressor.task.views)
        others = {
            m.name: m.estimate(estimate.distribution, outputs, level) for m in self.chosen[1:]
        }
        return replace(estimate, others=others)

    def _actual(self, observed: Observed, estimate: Estimate, labels: Any) -> Actual | None:
        if labels is None:
            return None
        task = self.regressor.task
        targets = labels[observed.rows.positions]
        labelled = task.is_labelled(targets)
        if not labelled.any():
            return None
        options = next(iter(self.options.values()))
        metrics = max(map(self.metrics_of, self.options), key=len)
        outputs = self.passes.exact_outputs(observed.rows, observed.outputs, metrics)
        batch = Labelled(outputs, targets)
        distribution = estimate.distribution
        if distribution is None and not labelled.all():
            distribution = task.plain_distribution(outputs)
        intervals = {
            metric.name: measured(metric, batch, labelled, distribution, options.confidence_level)
            for metric in metrics
        }
        return Actual.of(intervals, int(labelled.sum()))

    def _by_segment(self, observed: Observed, segments: np.ndarray, labels: Any) -> list[Segment]:
        names = pd.Series(segments[observed.rows.positions], dtype=object).fillna("").map(str)
        found = []
        for name, rows in names.groupby(names).indices.items():
            part = self.passes.narrowed(observed, rows, self.views)
            estimate = self._estimate(next(iter(self.options)), part)
            actual = self._actual(part, estimate, labels)
            figures = replace(estimate, distribution=None, report_section=None)
            found.append(Segment(name, len(rows), figures, actual))
        return found


def checked_metrics(task: Task, options: Mapping[str, Options]) -> list[Metric]:
    """Those of all the evaluators. The first evaluator must be able to give what it is asked."""
    lead, own = next(iter(options.items()))
    asks_for_more = (
        own.metrics or own.costs is not None or set(own.named_limits) - {task.metric.name}
    )
    if asks_for_more and not estimator_named(lead, task).gives_distribution:
        raise AutoEvalError(
            f"The evaluator {lead!r} estimates {task.metric.title} only. Add 'dal' for other "
            "metrics, and for limits on them."
        )
    metrics: dict[str, Metric] = {}
    for each in options.values():
        metrics |= {m.name: metrics.get(m.name, m) for m in chosen_metrics(task, each)}
    return list(metrics.values())


def _pass_settings(regressor: Regressor) -> tuple[Any, ...]:
    feature_layer = regressor.options["feature_layer"]
    return regressor.format, regressor.task, regressor.setup.precision, feature_layer


def checked_segments(collection: Collection, options: Options) -> np.ndarray | None:
    if options.segment_by is None:
        return None
    values = collection.column(options.segment_by)
    if (count := values.nunique()) > MOST_SEGMENTS:
        raise AutoEvalError(
            f"segment_by={options.segment_by!r} gives {count} segments; the limit is "
            f"{MOST_SEGMENTS}. Choose a coarser column."
        )
    return values.to_numpy(object)
