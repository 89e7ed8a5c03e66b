"""What a fold of the reference says of the model's features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import randomized_svd

from mlflow_autoeval.data.outputs import Labelled, Outputs
from mlflow_autoeval.estimators.buckets import Buckets
from mlflow_autoeval.estimators.dal import network, settings
from mlflow_autoeval.estimators.dal.network import Network
from mlflow_autoeval.estimators.dal.prototypes import prototypes
from mlflow_autoeval.estimators.row_statistics import feature_summary
from mlflow_autoeval.options import Options


@dataclass(frozen=True)
class Projection:
    """Centred features, on their principal axes if there are many."""

    centre: np.ndarray
    axes: np.ndarray | None = None

    @classmethod
    def fit(cls, features: np.ndarray, width: int) -> "Projection":
        centre = features.mean(axis=0)
        if features.shape[1] <= width:
            return cls(centre)
        count = min(width, len(features))
        _, _, axes = randomized_svd(features - centre, count, n_iter=2, random_state=0)
        return cls(centre, axes.T)

    def transform(self, outputs: Outputs) -> np.ndarray:
        centred = outputs.features - self.centre
        return centred if self.axes is None else centred @ self.axes

    def directions(self, outputs: Outputs) -> np.ndarray:
        return _unit_length(self.transform(outputs))


@dataclass(frozen=True)
class FeatureSpace:
    projection: Projection
    prototypes: np.ndarray
    prototype_classes: np.ndarray
    neighbours: int
    buckets: Buckets
    head: Network | None

    @classmethod
    def fit(
        cls,
        fold: Labelled,
        examples: Sequence[Labelled],
        options: Options,
        rng: np.random.Generator,
    ) -> "FeatureSpace":
        """`examples` are the clean and shifted rows that train the head, if it is to have one."""
        classes = fold.outputs.log_probs.shape[1]
        sample = fold.take(slice(max(1500, 5 * classes))).outputs
        projection = Projection.fit(sample.features, 128 if classes <= 100 else 256)
        members = fold.take(slice(max(settings.PROTOTYPE_ROWS, 10 * classes)))
        means, mean_classes = prototypes(projection.directions(members.outputs), members.targets)
        head = None
        if examples:
            directions = np.vstack([projection.directions(each.outputs) for each in examples])
            targets = np.concatenate([each.targets for each in examples])
            head = network.train(directions, targets, classes, settings.FEATURE_HEAD, rng)
        return cls(
            projection,
            _unit_length(means),
            mean_classes,
            settings.NEIGHBOURS,
            Buckets.fit(feature_summary(sample), options),
            head,
        )

    def votes(self, points: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share of the nearest prototypes in the predicted class, and the last one's cosine."""
        directions = _unit_length(points).astype(self.prototypes.dtype)
        nearest = self._index.kneighbors(directions, return_distance=False)
        agreeing = self.prototype_classes[nearest] == predictions[:, None]
        return agreeing.mean(axis=1), np.vecdot(directions, self.prototypes[nearest[:, -1]])

    @cached_property
    def _index(self) -> NearestNeighbors:
        count = min(self.neighbours, len(self.prototypes))
        return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(self.prototypes)


def _unit_length(points: np.ndarray) -> np.ndarray:
    return points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)
