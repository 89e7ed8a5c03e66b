"""Everything there is to say about one batch: estimates, gates, segments and actual accuracy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.classifiers.model import Model
from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.labels import class_indices
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.errors import AutoEvalError, listing, warn
from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.engines import Worker
from mlflow_autoeval.regressor.estimate import Estimate
from mlflow_autoeval.regressor.passes import Observed, Passes
from mlflow_autoeval.regressor.regressor import Regressor
from mlflow_autoeval.workflows.gate import Gate, judge

MOST_SEGMENTS = 200


@dataclass(frozen=True)
class Assessment:
    regressor: Regressor
    observed: Observed
    options: Mapping[str, Options]
    estimates: Mapping[str, Estimate]
    actual: float | None = None
    segments: pd.DataFrame | None = None

    @property
    def lead(self) -> str:
        """The evaluator that the verdict goes by: `dal`, if it ran."""
        return next(iter(self.estimates))

    def gate(self, evaluator: str) -> Gate:
        return judge(
            self.estimates[evaluator], self.regressor.reference_accuracy, self.options[evaluator]
        )

    def metrics(self, evaluator: str) -> dict[str, float]:
        estimate = self.estimates[evaluator]
        values = {
            "estimated_accuracy": estimate.accuracy,
            "accuracy_lower": estimate.lower,
            "accuracy_upper": estimate.upper,
            "reference_accuracy": self.regressor.reference_accuracy,
            "extrapolating": estimate.unfamiliar is not None,
            **estimate.statistics,
            **({} if self.actual is None else {"actual_accuracy": self.actual}),
        }
        return {f"{evaluator}/{key}": float(value) for key, value in values.items()}

    def row_table(self) -> pd.DataFrame:
        """`dal`'s chance that each row is right, in the order that the rows came in."""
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

    def observe(self, rows: Rows) -> Observed:
        return self.passes.over_batch(rows, self.views)

    def reusable_pass(self, earlier: Iterable[Assessment]) -> Observed | None:
        """An earlier pass over the same rows, if it ran the model as we would and saw enough."""

        def manner(regressor: Regressor) -> tuple[Any, ...]:
            setup = regressor.setup
            return (
                regressor.format,
                setup.reading,
                setup.reduced_precision,
                regressor.options["feature_layer"],
            )

        alike = (
            each.observed for each in earlier if manner(each.regressor) == manner(self.regressor)
        )
        return next((each for each in alike if self.views <= each.outputs.arrays.keys()), None)

    def assess(self, observed: Observed, targets: Any = None, segments: Any = None) -> Assessment:
        """`targets` and `segments` have an entry for each row of the collection that was read."""
        estimates = self._estimates(observed)
        for name, estimate in estimates.items():
            if estimate.unfamiliar:
                warn(
                    f"{name} is extrapolating, so its interval is widened. The batch is unlike "
                    f"every meta-set: {estimate.unfamiliar}. Check it with `mlflow-autoeval audit`."
                )
        actual = None if targets is None else self.actual_accuracy(observed, targets)
        table = None if segments is None else self._by_segment(observed, segments)
        return Assessment(self.regressor, observed, self.options, estimates, actual, table)

    def actual_accuracy(self, observed: Observed, targets: Any) -> float:
        labels = class_indices(np.asarray(targets)[observed.rows.positions], self.regressor.classes)
        return float(
            np.mean(self.passes.exact_predictions(observed.rows, observed.outputs) == labels)
        )

    def _estimates(self, observed: Observed) -> dict[str, Estimate]:
        return {
            name: self.regressor.estimate(name, observed, options.confidence_level)
            for name, options in self.options.items()
        }

    def _by_segment(self, observed: Observed, segments: np.ndarray) -> pd.DataFrame:
        lead, options = next(iter(self.options.items()))
        names = pd.Series(segments[observed.rows.positions], dtype=object).fillna("").map(str)
        records = []
        for name, rows in names.groupby(names).indices.items():
            part = self.passes.narrowed(observed, rows, self.views)
            found = self.regressor.estimate(lead, part, options.confidence_level)
            records.append(
                (name, len(rows), found.accuracy, found.lower, found.upper, bool(found.unfamiliar))
            )
        columns = [
            "segment",
            "rows",
            "estimated_accuracy",
            "accuracy_lower",
            "accuracy_upper",
            "extrapolating",
        ]
        return pd.DataFrame(records, columns=columns).sort_values(
            "estimated_accuracy", ignore_index=True
        )


def checked_segments(collection: Collection, options: Options) -> np.ndarray | None:
    if options.segment_by is None:
        return None
    values = collection.column(options.segment_by)
    if (count := pd.Series(values).nunique()) > MOST_SEGMENTS:
        raise AutoEvalError(
            f"segment_by={options.segment_by!r} gives {count} segments; the limit is "
            f"{MOST_SEGMENTS}. Choose a coarser column."
        )
    return values
