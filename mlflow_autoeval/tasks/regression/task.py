"""Regression: one predicted number, and one true number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from mlflow_autoeval.data.cells import not_finite, read_numbers
from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.data.names import label_name
from mlflow_autoeval.data.outputs import PREDICTIONS, Outputs, RawOutputs, find_scores
from mlflow_autoeval.errors import AutoEvalError, listing
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.regression.metrics import (
    MeanAbsoluteError,
    RootMeanSquaredError,
    RSquared,
)
from mlflow_autoeval.tasks.task import ModelSample, Task, check_reference_size

_MOST_RANKS = 20  # so few whole numbers may as well be classes
_STRATA = 4
_WORST_AGAINST_A_CONSTANT = 2
_LEAST_SPREAD = 0.1  # of the predictions against the targets', where they lie apart


@dataclass(frozen=True)
class Regression(Task):
    """`centre` and `spread` are the mean and standard deviation of the reference's targets."""

    name: ClassVar[str] = "regression"
    metrics: ClassVar[Sequence[Metric]] = (MeanAbsoluteError(), RootMeanSquaredError(), RSquared())
    allows_reduced_precision: ClassVar[bool] = False  # bfloat16 has under three digits

    centre: float = 0.0
    spread: float = 0.0

    @classmethod
    def accepts(cls, targets: np.ndarray, sample: ModelSample) -> bool:
        is_regressor = sample.task == cls.name
        try:
            predictions = cls().read_outputs(sample.outputs).predictions
            numbers = cls._sized_by(sample).read_targets(targets, partial=True)
        except ValueError:
            return is_regressor  # and then it says what is wrong
        distinct = np.unique(numbers[~np.isnan(numbers)])
        if len(distinct) > 2:
            are_many = len(distinct) > _MOST_RANKS and (predictions % 1).any()
            if is_regressor or are_many or (distinct % 1).any():
                return True
        # A regressor may serve as a classifier, if what it gives can pass for probabilities.
        elif not is_regressor or 0 <= predictions.min() <= predictions.max() <= 1:
            return False
        raise AutoEvalError(
            f"The targets are {listing(map(label_name, distinct), 4)}, and the model "
            "gives one number for each row, so the task is open. If it predicts a quantity, pass "
            "task='regression'. If it is a classifier that returns only labels, have it return a "
            "score for each class."
        )

    @classmethod
    def infer(cls, targets: np.ndarray, sample: ModelSample, options: Options) -> Self:
        if options.classes is not None:
            raise AutoEvalError("classes does not apply to a regression. Leave it out.")
        # Sorted, so that order cannot round sums.
        numbers = np.sort(cls._sized_by(sample).read_targets(targets))
        return cls(float(numbers.mean()), float(numbers.std()) or 1.0)

    def matched(
        self, targets: np.ndarray, sample: ModelSample, options: Options
    ) -> tuple[Self, np.ndarray]:
        for name in ("threshold", "pos_label"):
            if getattr(options, name) is not None:
                raise AutoEvalError(f"{name} does not apply to a regression. Leave it out.")
        check_reference_size(len(targets))
        predictions = self.read_outputs(sample.outputs).predictions
        _check_same_unit(targets[: len(predictions)], predictions)
        return self, targets

    def mismatch(self, options: Options) -> str | None:
        return None if (options.threshold, options.pos_label) == (None, None) else "regression"

    @property
    def typical_output(self) -> float:
        return float(np.hypot(self.centre, self.spread))

    def read_outputs(self, raw: Sequence[RawOutputs]) -> Outputs:
        return Outputs({PREDICTIONS: np.concatenate([_predictions(part) for part in raw])})

    def read_targets(self, raw: Any, *, partial: bool = False) -> np.ndarray:
        values = as_array(raw)
        if values.size != len(values) or values.dtype.names:
            raise AutoEvalError("A regression needs one target for each row, and these have more.")
        cells = pd.Series(values.ravel(), name="targets").infer_objects()
        if cells.dtype.kind not in "biuf":
            text = cells.astype(str).mask(cells.isna()).to_frame()
            try:  # with a delimiter that favours neither decimal mark
                cells = read_numbers(text, "\t", {"targets": self.typical_output}).targets
            except AutoEvalError as error:
                raise AutoEvalError(f"The model is a regression, no classifier. {error}") from error
        numbers = cells.to_numpy(float)
        if np.isinf(numbers).any():
            raise not_finite(cells, np.isinf(numbers))
        if not partial and np.isnan(numbers).any():
            raise AutoEvalError(
                f"Row {np.isnan(numbers).argmax()} has no target. Fill it in or leave the row out."
            )
        return numbers

    @classmethod
    def target_keys(cls, raw: np.ndarray) -> np.ndarray:
        if raw.dtype.kind != "f":
            return super().target_keys(raw)
        # Single precision, so that a trip through CSV gives the same keys.
        return pd.util.hash_array(raw.astype(np.float32).ravel())

    def strata(self, targets: np.ndarray) -> np.ndarray:
        ranks = pd.Series(targets).rank(method="first").to_numpy(int) - 1
        return ranks * _STRATA // len(targets)

    def comparable_scores(self, outputs: Outputs) -> np.ndarray:
        return (outputs.predictions[:, None] - self.centre) / self.spread

    @classmethod
    def _sized_by(cls, sample: ModelSample) -> Self:
        """A model's predictions tell 1,234 from 1.234. Those in a log may be misread themselves."""
        predictions = cls().read_outputs(sample.outputs).predictions
        return cls() if sample.are_logged else cls(predictions.mean(), predictions.std())


def _predictions(raw: RawOutputs) -> np.ndarray:
    returned = find_scores(raw.returned)
    if isinstance(returned, list) and isinstance(returned[0], Mapping):
        returned = [find_scores(row) for row in returned]
    values = as_array(returned)
    if values.size != raw.rows or values.dtype.kind not in "iuf":
        raise AutoEvalError(
            f"A regression must predict one number for each row. For {raw.rows} rows the model "
            f"gives {values.dtype} of the shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise AutoEvalError(
            f"The predictions are NaN or infinite for {np.count_nonzero(~np.isfinite(values))} of "
            f"{raw.rows} rows in a batch. Check the inputs and the model's weights."
        )
    return values.astype(float).ravel()


def _check_same_unit(targets: np.ndarray, predictions: np.ndarray) -> None:
    """As where the model was trained on logarithms or standardised targets."""
    error = np.abs(targets - predictions).mean()
    by_a_constant = np.abs(targets - np.median(targets)).mean()
    is_shrunk = predictions.std() < _LEAST_SPREAD * targets.std()
    lies_apart = np.mean(predictions.mean() < targets) > 0.95
    is_worse = error > _WORST_AGAINST_A_CONSTANT * by_a_constant > 0
    if is_worse or (is_shrunk and lies_apart and error > by_a_constant):
        raise AutoEvalError(
            f"On the reference the model errs by {error:.3g}, where always predicting the median "
            f"errs by {by_a_constant:.3g}. Its predictions average {predictions.mean():.3g}, and "
            f"the targets {targets.mean():.3g}. Check that both are in one unit, and preprocess."
        )
