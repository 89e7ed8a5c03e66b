"""Statistics of class scores, features and labels that several methods share."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from mlflow_autoeval.data.outputs import KEYS, LOG_PROBS, Labelled, Outputs
from mlflow_autoeval.tasks.classification.labels import OTHER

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


def feature_summary(outputs: Outputs) -> np.ndarray:
    """Mean + max + min of each row's features, z-scored within the set. Dead features are 0."""
    mean = outputs.features.mean(axis=0, dtype=float)
    squares = sum(((chunk.features - mean) ** 2).sum(axis=0) for chunk in outputs.chunks())
    deviation = np.sqrt(squares / len(outputs))
    alive = deviation > 1e-6 * np.abs(mean)
    inverse = np.divide(1, deviation, where=alive, out=np.zeros_like(mean))

    def summary(chunk: Outputs) -> np.ndarray:
        z = (chunk.features - mean) * inverse
        return z.mean(axis=1) + z.max(axis=1) + z.min(axis=1)

    return outputs.map_chunks(summary)


def mean_copies(outputs: Outputs) -> float:
    """How often a row typically occurs, itself included."""
    if KEYS not in outputs:
        return 1.0
    counts = pd.Series(outputs.arrays[KEYS]).value_counts(sort=False).to_numpy(float)
    return float(counts @ counts / len(outputs))


def is_correct(labelled: Labelled) -> np.ndarray:
    return labelled.outputs.predictions == labelled.targets


def in_classes(labelled: Labelled) -> Labelled:
    """Without the rows that belong to none of the model's classes."""
    known = labelled.targets != OTHER
    return labelled if known.all() else labelled.take(np.flatnonzero(known))


def class_counts(labelled: Labelled) -> np.ndarray:
    known = labelled.targets[labelled.targets != OTHER]
    return np.bincount(known, minlength=labelled.outputs.log_probs.shape[1])


def fit_temperature(reference: Labelled) -> float:
    """The temperature from 0.05 to 20 under which the labels are most likely."""
    rows = slice(_TEMPERATURE_VALUES // reference.outputs.log_probs.shape[1])
    sample = in_classes(Labelled(reference.outputs.only([LOG_PROBS]), reference.targets).take(rows))
    logits = sample.outputs.log_probs.astype(float)
    labels = sample.targets

    def loss(log_temperature: float) -> float:
        shares = softmax(logits / np.exp(log_temperature))
        return -np.log(shares[np.arange(len(labels)), labels]).mean()

    return float(np.exp(minimize_scalar(loss, bounds=np.log([0.05, 20]), method="bounded").x))


def error_threshold(signal: np.ndarray, correct: np.ndarray) -> float:
    """The value that as many rows fall below as are wrong."""
    return float(np.append(np.sort(signal), np.inf)[np.count_nonzero(~correct)])
