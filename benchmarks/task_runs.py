"""A case with its fitted evaluators, and each batch's estimates beside the truth."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.outputs import Labelled
from mlflow_autoeval.data.targets import split_labels
from mlflow_autoeval.estimators.fitting import fit
from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.models.registry import adapt
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.pipeline.reference import prepare_reference
from mlflow_autoeval.tasks.distribution import TargetDistribution
from mlflow_autoeval.tasks.metric_spec import Interval
from mlflow_autoeval.workflows.assessor import Assessor

LEVEL = 0.9
TILTS = (0, 1, 2, 3, 4, 5, 6, 8)
_SLACK = 0.02


@dataclass(frozen=True)
class Batch:
    """`about` names it in the results."""

    about: dict[str, Any]
    regressor: Regressor
    observed: Observed
    targets: np.ndarray

    @property
    def labelled(self) -> Labelled:
        return Labelled(self.observed.outputs, self.targets)

    def records(self, method: str, distribution: TargetDistribution) -> Iterator[dict[str, Any]]:
        """One for each default metric that is defined here."""
        outputs = self.observed.outputs
        for metric in self.regressor.task.default_metrics:
            found: Interval = metric.estimate(distribution, outputs, LEVEL)
            truth = metric(self.targets, outputs)
            if found.is_defined and not np.isnan(truth):
                figures = {"estimate": found.value, "lower": found.lower, "upper": found.upper}
                yield (
                    self.about | {"method": method, "metric": metric.name, "truth": truth} | figures
                )

    def of_evaluator(self, name: str) -> Iterator[dict[str, Any]]:
        return self.records(name, self.regressor.estimate(name, self.observed, LEVEL).distribution)

    def for_each_tilt(
        self, distribution: TargetDistribution, scale: float = 1
    ) -> Iterator[dict[str, Any]]:
        doubt = distribution.doubt
        for tilt in scale * np.array(TILTS):
            tilted = replace(doubt, tilt=tilt * np.hypot(doubt.below, doubt.above))
            records = self.records("dal", replace(distribution, doubt=tilted))
            yield from (record | {"tilt": tilt} for record in records)


def run_batches(
    model: Any,
    reference: pd.DataFrame,
    batches: Iterable[tuple[dict[str, Any], pd.DataFrame]],
    evaluators: Sequence[str],
    **settings: Any,
) -> Iterator[Batch]:
    """With no model, the frames hold logged predictions."""
    options = Options(**settings)
    adapted = Model() if model is None else adapt(model)
    regressor = fit(adapted, prepare_reference(adapted, reference, options), evaluators, options)
    for about, frame in batches:
        collection, labels = split_labels(collect(frame), None)
        rows = regressor.format.read(collection)
        assessor = Assessor.of(regressor, adapted, rows, dict.fromkeys(evaluators, options))
        observed = assessor.observe(rows)
        targets = regressor.task.read_targets(labels)[observed.rows.positions]
        yield Batch(about, regressor, observed, targets)


def best_tilt(results: pd.DataFrame) -> float:
    """The least at which every metric's interval holds about as often as it should, or can."""
    holds = results.truth.between(results.lower, results.upper)
    worst = holds.groupby([results.tilt, results.metric]).mean().groupby("tilt").min()
    return float((worst >= min(LEVEL, worst.max()) - _SLACK).idxmax())


def with_held_out_tilts(results: pd.DataFrame) -> pd.DataFrame:
    """`dal`'s rows at the tilt that the other groups choose, and the rivals' rows."""
    ours = results[results.method == "dal"]
    kept = [
        own[own.tilt == best_tilt(ours[(ours.group != group) & (ours.case == case)])]
        for (group, case), own in ours.groupby(["group", "case"])
    ]
    return pd.concat([*kept, results[results.method != "dal"]])
