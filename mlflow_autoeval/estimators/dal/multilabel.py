"""`dal` for multilabel models. It weighs two readings of a batch by how far its inputs have moved.

By the first, only the labels' rates have changed. By the second, the inputs are damaged, and an
ensemble that was trained on the meta-sets corrects each label's chance.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from mlflow_autoeval.data.outputs import REALIGNED, Labelled, Outputs
from mlflow_autoeval.estimators.dal import settings
from mlflow_autoeval.estimators.dal.label_calibration import LabelCalibration
from mlflow_autoeval.estimators.dal.label_damage import LabelDamage
from mlflow_autoeval.estimators.estimator import Estimate, Estimator, FitData, Validation
from mlflow_autoeval.estimators.projection import INPUT_VIEWS
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.tasks.classification.perturbation import with_mean
from mlflow_autoeval.tasks.distribution import Doubt
from mlflow_autoeval.tasks.multilabel.distribution import LabelDistribution
from mlflow_autoeval.tasks.multilabel.metrics import MicroF1
from mlflow_autoeval.tasks.multilabel.task import Multilabel
from mlflow_autoeval.tasks.task import Task

_SAMPLE_CELLS = 200_000
_RATE_DAMPING = 0.5  # a change in the scores is as often one of topic as one of rates alone


@dataclass(frozen=True)
class MultilabelDal(Estimator):
    """`exact` is the line from a row's log-odds of being wholly right, were its labels independent,
    to the true ones.
    """

    task_name = Multilabel.name
    uses = INPUT_VIEWS | {REALIGNED}

    damage: LabelDamage
    exact: np.ndarray
    reference_rows: int
    held_out: Validation

    @classmethod
    def fit(cls, data: FitData) -> Self:
        reference = data.measured.reference
        sets = data.measured.sets
        tested = slice(None, None, settings.VALIDATION_EVERY)
        trained = [each for number, each in enumerate(sets) if number % settings.VALIDATION_EVERY]
        damage = LabelDamage.fit(reference, trained, data.options.seed)
        estimates = [_micro_f1(each.outputs, damage.chances(each.outputs)) for each in sets[tested]]
        exact = _fit_exact(damage.calibration, reference.take(slice(2 * settings.MOST_FOLD_ROWS)))
        held_out = Validation.of_defined(estimates, data.set_values[tested])
        return cls(damage, exact, len(reference), held_out)

    @property
    def calibration(self) -> LabelCalibration:
        return self.damage.calibration

    def estimate(self, batch: Observed, task: Task, level: float) -> Estimate:
        assert isinstance(task, Multilabel)
        outputs = batch.outputs
        sample = batch.sample_with(self.uses, settings.SAMPLE_ROWS)
        sample = sample.take(slice(max(_SAMPLE_CELLS // len(task.labels), 500)))
        drift = self.damage.drift(sample)
        as_before = self.calibration.log_odds(sample)
        change = _RATE_DAMPING * self.calibration.rate_change(as_before)
        by_rates = expit(as_before + change)
        damaged = self.damage.chances(sample)
        chances = (1 - drift) * by_rates + drift * damaged
        probabilities = self._on_all_rows(outputs, chances, as_before)

        readings = [_micro_f1(sample, each) for each in (expit(as_before), by_rates, damaged)]
        unchanged, of_rates, of_damage = np.nan_to_num(readings)
        set_error = self.held_out.quality()["heldout_rmse"]
        doubts = [
            of_rates - unchanged,
            drift * set_error,
            drift * (1 - drift) * (of_damage - of_rates),
        ]
        deviation = float(np.linalg.norm(doubts))
        tilt = float(np.sqrt(np.average(change**2, weights=self.calibration.rates))) / 2
        rows = Doubt.of_sampling(len(outputs), self.reference_rows).rows
        found = LabelDistribution.of_independent(task.labels, outputs.predictions, probabilities)
        found = replace(
            found,
            proba_correct=expit(np.polyval(self.exact, _log_odds(found.proba_correct))),
            doubt=Doubt(rows, deviation, deviation, tilt),
        )
        return Estimate.by(found, outputs, task, level)

    def validation(self) -> Validation:
        return self.held_out

    def _on_all_rows(self, outputs: Outputs, known: np.ndarray, before: np.ndarray) -> np.ndarray:
        """The others move as the first rows did, for each label and decision."""
        rest = outputs.take(slice(len(known), None))
        if not len(rest):
            return known.astype(np.float32)
        decided = outputs.predictions[: len(known)]
        present = _means_by_decision(expit(before), decided)
        wanted = _means_by_decision(known, decided)
        labels = np.arange(known.shape[1])

        def moved(chunk: Outputs) -> np.ndarray:
            cells = (chunk.predictions, labels)
            return with_mean(expit(self.calibration.log_odds(chunk)), present[cells], wanted[cells])

        return np.concatenate([known, rest.map_chunks(moved)], dtype=np.float32)


def _means_by_decision(chances: np.ndarray, decided: np.ndarray) -> np.ndarray:
    """(2, labels): of the rows that were not given each label, and of those that were."""
    masks = np.stack([1 - decided, decided])
    return ((chances * masks).sum(axis=1) / (masks.sum(axis=1) + 1e-9)).astype(np.float32)


def _micro_f1(outputs: Outputs, chances: np.ndarray) -> float:
    distribution = LabelDistribution.of_independent((), outputs.predictions, chances)
    return float(MicroF1().of(distribution.expected_counts))


def _fit_exact(calibration: LabelCalibration, rows: Labelled) -> np.ndarray:
    predictions = rows.outputs.predictions
    chances = expit(calibration.log_odds(rows.outputs))
    independent = LabelDistribution.of_independent((), predictions, chances).proba_correct
    correct = (predictions == rows.targets).all(axis=1)
    if correct.all() or not correct.any():
        return np.array([1.0, 0.0])
    found = LogisticRegression().fit(_log_odds(independent)[:, None], correct)
    return np.array([found.coef_[0, 0], found.intercept_[0]])


def _log_odds(chances: np.ndarray) -> np.ndarray:
    return logit(chances.clip(1e-4, 1 - 1e-4))
