"""With no model to run, shifts act on log-probabilities, as damaged inputs would."""

import numpy as np

from mlflow_autoeval.metasets.meta_set import Draw, Shift


def _centred(log_probs: np.ndarray) -> np.ndarray:
    return log_probs - log_probs.mean(axis=1, keepdims=True)


def fading(log_probs: np.ndarray, severity: float, draw: Draw) -> np.ndarray:
    """The evidence weakens, and noise takes part of its place."""
    logits, lost = _centred(log_probs), severity * draw.per_set.uniform(0.3, 0.9)
    noise = draw.per_row.normal(0, logits.std(), logits.shape)
    return (1 - severity) * logits + np.sqrt(severity) * 0.6 * lost * noise


def class_bias(log_probs: np.ndarray, severity: float, draw: Draw) -> np.ndarray:
    logits = _centred(log_probs)
    return logits + draw.per_set.normal(0, 2 * severity * logits.std(), logits.shape[1])


def noise(log_probs: np.ndarray, severity: float, draw: Draw) -> np.ndarray:
    logits = _centred(log_probs)
    return logits + draw.per_row.normal(0, 1.5 * severity * logits.std(), logits.shape)


SHIFTS: dict[str, Shift] = {"fading": fading, "class_bias": class_bias, "noise": noise}
