"""Rotation prediction (Deng, Gould and Zheng, 2021): how often a head tells the turn."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from mlflow_autoeval.classifiers.outputs import OWN_ROTATION, ROTATED, Outputs
from mlflow_autoeval.methods.method import Evidence, Method, State, by_row

_TRAINING_ROWS = 5000
_TURN_ORDERS = np.array([[0, 1, 2, 3], [0, 3, 2, 1]])  # anticlockwise, and clockwise


def summarise(evidence: Evidence) -> State:
    outputs = evidence.reference.outputs.take(slice(_TRAINING_ROWS))
    if OWN_ROTATION in outputs:
        # Four columns may as well be a bounding box, so the head must prove itself.
        states = [{"own_order": order} for order in _TURN_ORDERS]
        best = max(states, key=lambda state: score(state, outputs))
        if score(best, outputs) > 0.5:
            return best
    features = outputs.arrays[ROTATED].reshape(4 * len(outputs), -1)
    mean, scale = features.mean(axis=0), features.std() + 1e-12
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        turns = np.tile(np.arange(4), len(outputs))
        head = LogisticRegression(C=0.1, max_iter=200).fit((features - mean) / scale, turns)
    weights = head.coef_.T / scale
    return {"weights": weights, "bias": head.intercept_ - mean @ weights}


def score(state: State, outputs: Outputs) -> float:
    def hits(chunk: Outputs) -> np.ndarray:
        if "own_order" in state:
            return chunk.arrays[OWN_ROTATION].argmax(axis=2) == state["own_order"]
        logits = chunk.arrays[ROTATED] @ state["weights"] + state["bias"]
        return logits.argmax(axis=2) == np.arange(4)

    return float(by_row(hits, outputs).mean())


METHOD = Method(score, summarise, frozenset({ROTATED}), row_mean=True)
