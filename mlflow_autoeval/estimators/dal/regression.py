"""`dal` for regression: the error that such rows have in the reference, and what shift adds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import nnls

from mlflow_autoeval.data.outputs import REALIGNED, Labelled, Outputs
from mlflow_autoeval.estimators.dal import settings
from mlflow_autoeval.estimators.dal.calibration import Calibration, regression_calibration
from mlflow_autoeval.estimators.dal.drift import HALF_NEW, remote_share
from mlflow_autoeval.estimators.dal.error_signs import SIGNS, ErrorEvidence, ErrorModel
from mlflow_autoeval.estimators.dal.training import fold_numbers, own_fold_sets
from mlflow_autoeval.estimators.estimator import Estimate, Estimator, FitData, Validation
from mlflow_autoeval.estimators.projection import INPUT_VIEWS
from mlflow_autoeval.estimators.trees import extended
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.tasks.distribution import Doubt
from mlflow_autoeval.tasks.regression.distribution import ErrorDistribution, ErrorShape
from mlflow_autoeval.tasks.regression.task import Regression
from mlflow_autoeval.tasks.task import Task

_TINY = 1e-300


@dataclass(frozen=True)
class RegressionDal(Estimator):
    """One model for each fold of the reference.

    `factors` weigh the SIGNS as the meta-sets do. They serve where none are shipped for the kind of
    input, and then `set_error` is their error in the logarithm.
    """

    task_name = Regression.name
    uses = INPUT_VIEWS | {REALIGNED}

    models: tuple[ErrorModel, ...]
    shape: ErrorShape
    reference_rows: int
    factors: np.ndarray
    set_error: float
    held_out: Validation

    @classmethod
    def fit(cls, data: FitData) -> Self:
        reference = data.measured.reference
        folds = fold_numbers(data)
        halves = [
            reference.take(np.flatnonzero(folds == fold)[: settings.MOST_FOLD_ROWS])
            for fold in (0, 1)
        ]
        models = tuple(ErrorModel.fit(halves[n], halves[1 - n], data.options.seed) for n in (0, 1))
        sizes = np.concatenate([models[1 - n].evidence(halves[n].outputs).usual for n in (0, 1)])
        targets = np.concatenate([half.targets for half in halves])
        predictions = np.concatenate([half.outputs.predictions for half in halves])

        judged = [
            (models[1 - drawn.fold].evidence(each.outputs), each)
            for drawn, each in zip(data.measured.meta_sets, own_fold_sets(data), strict=True)
            if len(each)
        ]
        factors, held_out = _fit_factors(*zip(*judged, strict=True))
        log_errors = np.log((held_out.estimates + _TINY) / (held_out.truths + _TINY))
        shape = ErrorShape.fit(targets, predictions, sizes)
        return cls(models, shape, len(reference), factors, float(log_errors.std()), held_out)

    def evidence(self, batch: Observed) -> ErrorEvidence:
        sample = batch.sample_with(self.uses, settings.SAMPLE_ROWS)
        return ErrorEvidence.mean([model.evidence(sample) for model in self.models])

    def estimate(self, batch: Observed, task: Task, level: float) -> Estimate:
        evidence = self.evidence(batch)
        calibration = regression_calibration(batch.rows.format.kind)
        distribution = self.distribution(evidence, batch.outputs, calibration)
        remarks = []
        if remote_share(evidence.remoteness) > HALF_NEW:
            remarks.append("Many rows lie beyond those of the reference.")
        return replace(Estimate.by(distribution, batch.outputs, task, level), remarks=remarks)

    def distribution(
        self, evidence: ErrorEvidence, outputs: Outputs, calibration: Calibration
    ) -> ErrorDistribution:
        factors = calibration.added or dict(zip(SIGNS, self.factors, strict=True))
        usual, added = extended(evidence.by_row(factors), outputs).T
        doubts = error_doubts(evidence.facts)
        deviations = np.array(calibration.deviations(doubts))
        if not calibration.added:
            deviations = np.hypot(deviations, self.set_error * doubts["remote"])
        below, above = deviations
        rows = Doubt.of_sampling(len(outputs), self.reference_rows).rows
        doubt = Doubt(rows, below, above, calibration.tilt * np.hypot(below, above))
        return ErrorDistribution(outputs.predictions, usual, added, self.shape, doubt=doubt)

    def validation(self) -> Validation:
        return self.held_out


def expected_error(facts: Mapping[str, Any], factors: Mapping[str, float]) -> Any:
    """The facts may be columns, so that the shipped factors are fitted on this very formula."""
    added = sum((factor * facts[name]) ** 2 for name, factor in factors.items())
    return np.sqrt(facts["usual"] ** 2 + added)


def error_doubts(facts: Mapping[str, Any]) -> dict[str, Any]:
    remote = remote_share(facts["remoteness"]) ** 0.5
    drift = facts["prediction drift"]
    return {"constant": np.ones_like(remote), "remote": remote, "prediction drift": drift}


def _fit_factors(
    evidence: Sequence[ErrorEvidence], sets: Sequence[Labelled]
) -> tuple[np.ndarray, Validation]:
    """Squared errors add up, and each set counts by its relative error."""
    truths = np.array([np.abs(s.targets - s.outputs.predictions).mean() for s in sets])
    facts = {name: np.array([each.facts[name] for each in evidence]) for name in ("usual", *SIGNS)}
    scale = (truths + facts["usual"] + _TINY)[:, None]
    signs = (np.column_stack([facts[name] for name in SIGNS]) / scale) ** 2
    added = (truths / scale[:, 0]) ** 2 - (facts["usual"] / scale[:, 0]) ** 2

    def fitted(rows: np.ndarray) -> np.ndarray:
        return np.sqrt(nnls(signs[rows], added[rows])[0])

    parts = np.arange(len(sets)) % 3
    by_part = [dict(zip(SIGNS, fitted(parts != part), strict=True)) for part in range(3)]
    estimates = np.choose(parts, [expected_error(facts, factors) for factors in by_part])
    return fitted(parts >= 0), Validation(estimates, truths)
