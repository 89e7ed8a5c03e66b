"""K-means clustering based feature consistency alignment (Miao et al., 2023).

One k-means centre for each class, in the source and in the batch; the score is the Fréchet
distance between the two sets of centres.
"""

import warnings
from dataclasses import replace

import numpy as np
from scipy.cluster.vq import kmeans2
from sklearn.metrics import euclidean_distances

from mlflow_autoeval.classifiers.outputs import FEATURES, Outputs
from mlflow_autoeval.data.columns import FEWEST_SHARING_ROWS
from mlflow_autoeval.methods import fid
from mlflow_autoeval.methods.method import Evidence, Method, State

_CLUSTERED_ROWS = 10_000


def centres(outputs: Outputs) -> Outputs:
    """Starting from the predicted classes' means makes the result independent of any seed."""
    sample = outputs.take(slice(_CLUSTERED_ROWS))
    features, predicted = sample.features.astype(float), sample.predicted
    start = np.array([features[predicted == k].mean(axis=0) for k in np.unique(predicted)])
    spare = min(sample.log_probs.shape[1], len(features)) - len(start)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an empty cluster keeps its centre
        found, _ = kmeans2(features, np.vstack([start, features[:spare]]), 10, minit="matrix")
    return Outputs({FEATURES: found})


def summarise(evidence: Evidence) -> State:
    found = centres(evidence.source).features
    features = evidence.source.take(slice(_CLUSTERED_ROWS)).features.astype(float)
    distances = euclidean_distances(found, features)
    # The centre of a cluster of one is a row, which must not be stored.
    sizes = np.bincount(distances.argmin(axis=0), minlength=len(found))
    for cluster in np.flatnonzero(sizes < 2):
        found[cluster] = features[np.argsort(distances[cluster])[:FEWEST_SHARING_ROWS]].mean(axis=0)
    return fid.summarise(replace(evidence, source=Outputs({FEATURES: found})))


def score(state: State, outputs: Outputs) -> float:
    return fid.score(state, centres(outputs))


METHOD = Method(score, summarise, frozenset({FEATURES}))
