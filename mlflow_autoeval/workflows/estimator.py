"""A regressor with its classifier: run the model on a batch, and assess it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.classifiers.behaviour import behaves_alike, observe_behaviour
from mlflow_autoeval.classifiers.model import Model
from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.labels import UNLABELLED
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.errors import AutoEvalError, listing, warn
from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.engines import Worker
from mlflow_autoeval.regressor.estimate import Estimate
from mlflow_autoeval.regressor.passes import Observed, Passes
from mlflow_autoeval.regressor.regressor import Regressor
from mlflow_autoeval.workflows.actual import Actual
from mlflow_autoeval.workflows.assessment import Assessment, Segment

MOST_SEGMENTS = 200


@dataclass(frozen=True)
class Estimator:
    """A regressor with the classifier that it was fitted for, and each evaluator's options."""

    regressor: Regressor
    passes: Passes
    options: Mapping[str, Options]

    @classmethod
    def of(
        cls, regressor: Regressor, model: Model, rows: Rows, options: Mapping[str, Options]
    ) -> "Estimator":
        shared = replace(
            next(iter(options.values())), feature_layer=regressor.options["feature_layer"]
        )
        classifier = model.classifier(rows, shared)
        if lacking := regressor.views_for(options) - classifier.views:
            raise AutoEvalError(
                f"The regressor was fitted with the model's {listing(lacking)}, which it does not "
                "give here. Use the same torch version and env_manager='local', or fit again."
            )
        return cls(regressor, Passes(Worker(classifier, regressor.setup), shared.engine), options)

    @property
    def views(self) -> frozenset[str]:
        return self.regressor.views_for(self.options)

    def model_is_unchanged(self) -> bool:
        """Whether it answers as at the fit, as far as the regressor kept a record of that."""
        recorded, worker = self.regressor.behaviour, self.passes.worker
        return recorded is None or behaves_alike(
            recorded, observe_behaviour(worker.classifier, worker.setup)
        )

    def observe(self, rows: Rows) -> Observed:
        observed = self.passes.over_batch(rows, self.views)
        outputs = observed.outputs
        if (
            not self.regressor.follows_decisions
            and (outputs.predicted != outputs.log_probs.argmax(axis=1)).any()
        ):
            raise AutoEvalError(
                "This model's decisions differ from its top scores, and the regressor is from a "
                "release that went by those. Fit a new one with fit_regressor, and use that."
            )
        return observed

    def reusable_pass(self, earlier: Iterable[Assessment]) -> Observed | None:
        """An earlier pass over the same rows, if it ran the model as we would and saw enough."""

        def manner(regressor: Regressor) -> tuple[Any, ...]:
            setup = regressor.setup
            return (
                regressor.format,
                setup.reading,
                setup.rule,
                setup.reduced_precision,
                regressor.options["feature_layer"],
            )

        alike = (
            each.observed for each in earlier if manner(each.regressor) == manner(self.regressor)
        )
        return next((each for each in alike if self.views <= each.outputs.arrays.keys()), None)

    def assess(self, observed: Observed, labels: Any = None, segments: Any = None) -> Assessment:
        """`labels` (class indices) and `segments` have an entry for each row of the collection."""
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
        return Assessment(self.regressor, observed, self.options, estimates, actual, parts)

    def _actual(self, observed: Observed, estimate: Estimate, labels: Any) -> Actual | None:
        if labels is None:
            return None
        truth = labels[observed.rows.positions]
        known = truth != UNLABELLED
        if not known.any():
            return None
        predicted, gap = self.passes.exact_predictions(observed.rows, observed.outputs), 0.0
        if not known.all():
            if estimate.breakdown is not None:
                expected = estimate.breakdown.right
            else:
                expected = np.exp(observed.outputs.log_probs[np.arange(len(truth)), predicted])
            gap = float(expected[~known].mean() - expected[known].mean())
        level = next(iter(self.options.values())).confidence_level
        return Actual.of(int((predicted == truth).sum()), int(known.sum()), len(truth), level, gap)

    def _by_segment(self, observed: Observed, segments: np.ndarray, labels: Any) -> list[Segment]:
        lead, options = next(iter(self.options.items()))
        names = pd.Series(segments[observed.rows.positions], dtype=object).fillna("").map(str)
        found = []
        for name, rows in names.groupby(names).indices.items():
            part = self.passes.narrowed(observed, rows, self.views)
            estimate = self.regressor.estimate(lead, part, options.confidence_level)
            actual = self._actual(part, estimate, labels)
            found.append(Segment(name, len(rows), replace(estimate, breakdown=None), actual))
        return sorted(found, key=lambda segment: segment.accuracy)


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
