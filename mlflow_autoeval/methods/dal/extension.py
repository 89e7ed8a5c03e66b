"""Carry what was found on a batch's sample over to all its rows and classes."""

import numpy as np

from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.methods.dal import network
from mlflow_autoeval.methods.dal.opinions import row_opinions
from mlflow_autoeval.methods.dal.signals import row_signals
from mlflow_autoeval.methods.method import State, by_row


def extend_to_batch(half: State, outputs: Outputs, right: np.ndarray) -> tuple[np.ndarray, float]:
    """Every row's chance of being right, and the variance that this step adds to their mean.

    `right` covers the first rows. A small network learns it from the signals that cost little.
    """
    known = len(right)
    if known == len(outputs):
        return right, 0.0
    sample, classes = outputs.take(slice(known)), len(half["prior"])
    totals, counts = (np.bincount(sample.predicted, w, classes) for w in (right, None))
    by_class = (totals + 5 * right.mean()) / (counts + 5)

    def inputs(chunk: Outputs) -> np.ndarray:
        columns = row_signals(half, chunk, row_opinions(half, chunk))
        return np.column_stack([*columns.values(), by_class[chunk.predicted]])

    rng = np.random.default_rng(0)
    student = network.train(
        inputs(sample), right, outputs=1, hidden=8, steps=300, decay=0.1, rng=rng
    )
    guessed = by_row(lambda chunk: network.predict(student, inputs(chunk))[0, :, 0], outputs)
    misses = right - guessed[:known]
    extended = np.concatenate([right, (guessed[known:] + misses.mean()).clip(0, 1)])
    return extended, float(misses.var() / known * (1 - known / len(outputs)))


def expected_confusion(predicted: np.ndarray, right: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Rows by true and predicted class. `classes` holds class probabilities for the first rows."""
    known, count = classes.shape
    others = classes.astype(float) + 1e-9
    others[np.arange(known), predicted[:known]] = 0
    others *= ((1 - right[:known]) / others.sum(axis=1))[:, None]
    sources = 1e-9 * (1 - np.eye(count))
    np.add.at(sources, predicted[:known], others)
    mistakes = np.bincount(predicted, 1 - right, count)
    return sources.T / sources.sum(axis=1) * mistakes + np.diag(
        np.bincount(predicted, right, count)
    )
