"""Carry what was found on a batch's sample over to all its rows."""

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.dal import network, settings
from mlflow_autoeval.estimators.dal.opinions import Fold
from mlflow_autoeval.estimators.dal.signals import row_signals

_PRIOR_ROWS = 5  # by which the sample's mean steadies a rare class's


def extend_to_batch(
    fold: Fold, outputs: Outputs, proba_correct: np.ndarray
) -> tuple[np.ndarray, float]:
    """Every row's chance of being correct, and the variance that this step adds to their mean.

    `proba_correct` covers the first rows. A small network learns it from the cheap signals.
    """
    known = len(proba_correct)
    if known == len(outputs):
        return proba_correct, 0.0
    sample = outputs.take(slice(known))
    totals = np.bincount(sample.predictions, proba_correct, len(fold.prior))
    counts = np.bincount(sample.predictions, minlength=len(fold.prior))
    by_class = (totals + _PRIOR_ROWS * proba_correct.mean()) / (counts + _PRIOR_ROWS)

    def inputs(chunk: Outputs) -> np.ndarray:
        columns = row_signals(fold, chunk, fold.opinions(chunk))
        return np.column_stack([*columns.values(), by_class[chunk.predictions]])

    rng = np.random.default_rng(0)
    student = network.train(inputs(sample), proba_correct, 1, settings.STUDENT, rng)
    imitated = outputs.map_chunks(lambda chunk: student.predict_proba(inputs(chunk))[0, :, 0])
    residuals = proba_correct - imitated[:known]
    rest = (imitated[known:] + residuals.mean()).clip(0, 1)
    variance = residuals.var() / known * (1 - known / len(outputs))
    return np.concatenate([proba_correct, rest]), float(variance)
