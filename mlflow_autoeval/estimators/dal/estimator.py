"""`dal` as an estimator."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mlflow_autoeval.data.outputs import EMBEDDING, FEATURES, LOG_PROBS, SAMPLED_VIEWS
from mlflow_autoeval.estimators.dal import inference, settings, training
from mlflow_autoeval.estimators.dal.calibration import calibration_for
from mlflow_autoeval.estimators.dal.evidence import gather
from mlflow_autoeval.estimators.dal.state import DalState
from mlflow_autoeval.estimators.estimator import Estimate, Estimator, FitData, Validation
from mlflow_autoeval.estimators.row_statistics import is_correct
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.tasks.task import Task


@dataclass(frozen=True)
class Dal(Estimator):
    needs = frozenset({LOG_PROBS})
    uses = SAMPLED_VIEWS | {FEATURES, EMBEDDING}

    state: DalState
    held_out: Validation

    @classmethod
    def fit(cls, data: FitData, without: Collection[str] = ()) -> Self:
        """On most of the meta-sets; the others measure it. `without` is for the ablation."""
        meta_sets = data.measured.meta_sets
        sets = training.own_fold_sets(data)
        trained, tested = _split(np.flatnonzero([len(each) for each in sets]))
        state = training.train(
            data, [meta_sets[i] for i in trained], [sets[i] for i in trained], without
        )

        def unseen_estimate(number: int) -> float:
            by_other_fold = replace(state, folds=(state.folds[1 - meta_sets[number].fold],))
            outputs = sets[number].outputs
            facts = gather(by_other_fold, outputs, outputs, None).facts
            return calibration_for(data.modality.format.kind).value(facts)

        estimates = np.array([unseen_estimate(number) for number in tested])
        truths = np.array([is_correct(sets[number]).mean() for number in tested])
        return cls(state, Validation(estimates, truths))

    def estimate(self, batch: Observed, task: Task, level: float) -> Estimate:
        return inference.estimate(self.state, batch, task, level)

    def validation(self) -> Validation:
        return self.held_out


def _split(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In pairs, which have a meta-set from each fold."""
    every = settings.VALIDATION_EVERY
    tested = numbers[numbers // 2 % every == every // 2]
    if not len(tested):
        tested = numbers[-1:]
    return np.setdiff1d(numbers, tested), tested
