"""With no model to run, shifts act on log-probabilities, as damaged inputs would."""

from dataclasses import replace

import numpy as np

from mlflow_autoeval.modalities.scores.runner import LoggedRows
from mlflow_autoeval.modalities.shift import Draw, keeping_targets


def _centred(log_probs: np.ndarray) -> np.ndarray:
    return log_probs - log_probs.mean(axis=1, keepdims=True)


def fading(rows: LoggedRows, severity: float, draw: Draw) -> LoggedRows:
    """The evidence weakens, and noise takes some or all of its place."""
    logits = _centred(rows.log_probs)
    kept = 1 - severity
    noise = draw.per_row.normal(0, logits.std(), logits.shape)
    faded = kept * logits + np.sqrt(1 - kept**2) * draw.per_set.uniform(0.2, 0.8) * noise
    return replace(rows, log_probs=faded)


def class_bias(rows: LoggedRows, severity: float, draw: Draw) -> LoggedRows:
    logits = _centred(rows.log_probs)
    bias = draw.per_set.normal(0, 2 * severity * logits.std(), logits.shape[1])
    return replace(rows, log_probs=logits + bias)


SHIFTS = {change.__name__: keeping_targets(change) for change in (fading, class_bias)}
