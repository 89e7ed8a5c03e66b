"""With no model to run, shifts act on log-probabilities, as damaged inputs would."""

import numpy as np

from mlflow_autoeval.metasets.meta_set import Draw, Shift


def _centred(log_probs: np.ndarray) -> np.ndarray:
    return log_probs - log_probs.mean(axis=1, keepdims=True)


def fading(log_probs: np.ndarray, severity: float, draw: Draw) -> np.ndarray:
    """The evidence weakens, and noise takes some or all of its place."""
    logits, kept = _centred(log_probs), 1 - severity
    noise = draw.per_row.normal(0, logits.std(), logits.shape)
    return kept * logits + np.sqrt(1 - kept**2) * draw.per_set.uniform(0.2, 0.8) * noise


def class_bias(log_probs: np.ndarray, severity: float, draw: Draw) -> np.ndarray:
    logits = _centred(log_probs)
    return logits + draw.per_set.normal(0, 2 * severity * logits.std(), logits.shape[1])


SHIFTS: dict[str, Shift] = {"fading": fading, "class_bias": class_bias}
