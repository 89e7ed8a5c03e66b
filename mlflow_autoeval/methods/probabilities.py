"""Row statistics of class probabilities that several methods share."""

import numpy as np
from scipy.optimize import minimize_scalar

from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.methods.method import Labelled

_TEMPERATURE_VALUES = 2_000_000


def confidence(outputs: Outputs) -> np.ndarray:
    return np.exp(outputs.log_probs.max(axis=1).astype(float))


def entropy(outputs: Outputs) -> np.ndarray:
    log_probs = outputs.log_probs.astype(float)
    return -(np.exp(log_probs) * log_probs).sum(axis=1)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Row-wise, and never subnormal: arithmetic on subnormal numbers is many times slower."""
    shares = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    return shares / (shares @ np.ones(shares.shape[1], shares.dtype))[:, None]


def fit_temperature(reference: Labelled) -> float:
    """The temperature from 0.05 to 20 under which the labels are most likely."""
    rows = slice(_TEMPERATURE_VALUES // reference.outputs.log_probs.shape[1])
    sample = Labelled(reference.outputs.only([]), reference.labels).take(rows).in_classes
    logits, labels = sample.outputs.log_probs.astype(float), sample.labels

    def loss(log_temperature: float) -> float:
        shares = softmax(logits / np.exp(log_temperature))
        return -np.log(shares[np.arange(len(labels)), labels]).mean()

    return float(np.exp(minimize_scalar(loss, bounds=np.log([0.05, 20]), method="bounded").x))


def error_threshold(signal: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """The value that as many rows fall below as are wrong."""
    return np.append(np.sort(signal), np.inf)[[np.count_nonzero(~correct)]]
