"""What a fold of the reference says of the model's features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.neighbors import NearestNeighbors

from mlflow_autoeval.data.outputs import Labelled
from mlflow_autoeval.estimators.buckets import Buckets
from mlflow_autoeval.estimators.dal import network, settings
from mlflow_autoeval.estimators.dal.network import Network
from mlflow_autoeval.estimators.dal.prototypes import prototypes
from mlflow_autoeval.estimators.projection import Projection, unit_length
from mlflow_autoeval.estimators.row_statistics import feature_summary
from mlflow_autoeval.options import Options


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
        means, mean_classes = prototypes(
            projection.directions(members.outputs.features), members.targets
        )
        head = None
        if examples:
            directions = np.vstack(
                [projection.directions(each.outputs.features) for each in examples]
            )
            targets = np.concatenate([each.targets for each in examples])
            head = network.train(directions, targets, classes, settings.FEATURE_HEAD, rng)
        return cls(
            projection,
            unit_length(means),
            mean_classes,
            settings.NEIGHBOURS,
            Buckets.fit(feature_summary(sample), options),
            head,
        )

    def votes(self, points: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share of the nearest prototypes in the predicted class, and the last one's cosine."""
        directions = unit_length(points).astype(self.prototypes.dtype)
        nearest = self._index.kneighbors(directions, return_distance=False)
        agreeing = self.prototype_classes[nearest] == predictions[:, None]
        return agreeing.mean(axis=1), np.vecdot(directions, self.prototypes[nearest[:, -1]])

    @cached_property
    def _index(self) -> NearestNeighbors:
        count = min(self.neighbours, len(self.prototypes))
        return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(self.prototypes)
