"""K-means clustering based feature consistency alignment (Miao et al., 2023).

One k-means centre for each class, in the source and in the batch; the score is the Fréchet
distance between the two sets of centres.
"""

import warnings
from typing import Self

import numpy as np
from scipy.cluster.vq import kmeans2
from sklearn.metrics import euclidean_distances

from mlflow_autoeval.data.outputs import FEATURES, Outputs
from mlflow_autoeval.data.privacy import FEWEST_SHARING_ROWS
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.published.fid import Fid

_CLUSTERED_ROWS = 10_000


class Kcfca(Fid):
    @classmethod
    def summarise(cls, data: FitData) -> Self:
        found = centres(data.measured.source).features
        features = data.measured.source.take(slice(_CLUSTERED_ROWS)).features.astype(float)
        distances = euclidean_distances(found, features)
        # The centre of a cluster of one is a row, which must not be stored.
        sizes = np.bincount(distances.argmin(axis=0), minlength=len(found))
        for cluster in np.flatnonzero(sizes < 2):
            nearest = np.argsort(distances[cluster])[:FEWEST_SHARING_ROWS]
            found[cluster] = features[nearest].mean(axis=0)
        return cls.of(Outputs({FEATURES: found}))

    def score(self, outputs: Outputs) -> float:
        return super().score(centres(outputs))


def centres(outputs: Outputs) -> Outputs:
    """Starting from the predicted classes' means makes the result independent of any seed."""
    sample = outputs.take(slice(_CLUSTERED_ROWS))
    features = sample.features.astype(float)
    predicted = sample.predictions
    start = np.array([features[predicted == k].mean(axis=0) for k in np.unique(predicted)])
    spare = min(sample.log_probs.shape[1], len(features)) - len(start)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an empty cluster keeps its centre
        found, _ = kmeans2(features, np.vstack([start, features[:spare]]), 10, minit="matrix")
    return Outputs({FEATURES: found})
