"""A regressor with its model: run the model on a batch, and assess it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.outputs import EMBEDDING
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.errors import AutoEvalError, listing, warn
from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.modalities.registry import runner_for
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.behaviour import behaves_alike, observe_behaviour
from mlflow_autoeval.pipeline.encoding import open_encoder
from mlflow_autoeval.pipeline.engines import Worker
from mlflow_autoeval.pipeline.passes import Observed, Passes
from mlflow_autoeval.workflows.actual import Actual
from mlflow_autoeval.workflows.assessment import Assessment, Segment
from mlflow_autoeval.workflows.gate import Limit

MOST_SEGMENTS = 200


@dataclass(frozen=True)
class Assessor:
    """A regressor with the model that it was fitted for, and each evaluator's options."""

    regressor: Regressor
    passes: Passes
    options: Mapping[str, Options]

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
        return cls(regressor, passes, options)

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
        estimates = {
            name: self.regressor.estimate(name, observed, options.confidence_level)
            for name, options in self.options.items()
        }
        for name, estimate in estimates.items():
            if estimate.unfamiliar:
                warn(
                    f"{name} is extrapolating, so its interval is widened. The batch is unlike "
                    f"every meta-set: {estimate.unfamiliar}. Check it with `mlflow-autoeval audit`."
                )
        actual = self._actual(observed, next(iter(estimates.values())), labels)
        parts = None if segments is None else self._by_segment(observed, segments, labels)
        limits = {
            name: Limit.of(self.regressor.task.metric, self.regressor.reference_value, options)
            for name, options in self.options.items()
        }
        return Assessment(self.regressor, observed, self.options, estimates, limits, actual, parts)

    def _actual(self, observed: Observed, estimate: Estimate, labels: Any) -> Actual | None:
        if labels is None:
            return None
        task = self.regressor.task
        targets = labels[observed.rows.positions]
        labelled = task.is_labelled(targets)
        if not labelled.any():
            return None
        outputs = self.passes.exact_outputs(observed.rows, observed.outputs)
        if labelled.all():
            others = task.measure(targets, outputs)
            value = others.pop(task.metric.name)
            return Actual(value, value, value, len(targets), others)
        value = task.metric(targets[labelled], outputs.take(labelled))
        gap = task.selection_gap(outputs, estimate.distribution, labelled)
        level = next(iter(self.options.values())).confidence_level
        return Actual.of_part(task.metric, value, int(labelled.sum()), len(targets), level, gap)

    def _by_segment(self, observed: Observed, segments: np.ndarray, labels: Any) -> list[Segment]:
        lead, options = next(iter(self.options.items()))
        names = pd.Series(segments[observed.rows.positions], dtype=object).fillna("").map(str)
        found = []
        for name, rows in names.groupby(names).indices.items():
            part = self.passes.narrowed(observed, rows, self.views)
            estimate = self.regressor.estimate(lead, part, options.confidence_level)
            actual = self._actual(part, estimate, labels)
            figures = Estimate(estimate.value, estimate.lower, estimate.upper, estimate.unfamiliar)
            found.append(Segment(name, len(rows), figures, actual))
        return sorted(found, key=lambda each: self.regressor.task.metric.as_gain(each.value))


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
