"""DAL-f (Miao, 2024): the bucket shift of a summary of the features, against the training data."""

import numpy as np

from mlflow_autoeval.classifiers.outputs import FEATURES, Outputs
from mlflow_autoeval.methods.buckets import shift_from, summarise_buckets
from mlflow_autoeval.methods.method import Evidence, Method, State, by_row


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

    return by_row(summary, outputs)


def summarise(evidence: Evidence) -> State:
    values = feature_summary(evidence.source)
    return summarise_buckets(values, evidence.options.buckets, evidence.options.binning)


def score(state: State, outputs: Outputs) -> float:
    return shift_from(state, feature_summary(outputs))


METHOD = Method(score, summarise, frozenset({FEATURES}))
