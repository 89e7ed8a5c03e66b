"""Means of a few similar reference rows, which stand in for them so that no row is stored."""

import numpy as np

from mlflow_autoeval.data.privacy import FEWEST_SHARING_ROWS
from mlflow_autoeval.tasks.classification.labels import OTHER

_FEWEST_ROWS = 3  # for a class that cannot fill one group


def prototypes(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean and class. Groups hold distinct rows of one class, and never overlap."""
    means = []
    classes = []
    for label in np.unique(labels):
        members = np.unique(points[labels == label], axis=0)
        if len(members) >= _FEWEST_ROWS:
            found = [group.mean(axis=0) for group in _groups(members)]
            means += found
            classes += [label] * len(found)
    if not means:  # a search needs something to find
        return np.zeros_like(points[:1]), np.array([OTHER])
    return np.array(means), np.array(classes)


def _groups(points: np.ndarray) -> list[np.ndarray]:
    """Halve the points along their longest extent, until another cut would leave too few."""
    count = len(points) // FEWEST_SHARING_ROWS
    if count < 2:
        return [points]
    centred = points - points.mean(axis=0)
    direction = centred[np.einsum("nd,nd->n", centred, centred).argmax()]
    for _ in range(4):  # power iteration, towards the first principal axis
        direction = centred.T @ (centred @ direction)
        direction /= np.linalg.norm(direction) + 1e-30
    order = np.argsort(centred @ direction, kind="stable")
    cut = count // 2 * FEWEST_SHARING_ROWS
    return _groups(points[order[:cut]]) + _groups(points[order[cut:]])
