"""Confidence optimal transport with thresholding (Lu et al., 2023). The score is an error rate."""

import os
import sys
from functools import cache
from typing import Any

import numpy as np

from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.methods.method import Evidence, Method, State
from mlflow_autoeval.methods.probabilities import error_threshold, fit_temperature, softmax

_BATCH_ROWS = 10_000


def matched_costs(log_probs: np.ndarray, temperature: float, shares: np.ndarray) -> np.ndarray:
    """Each row's cost, 1 - p, under the cheapest assignment of labels in the given shares."""
    costs = []
    for batch in np.array_split(log_probs, -(-len(log_probs) // _BATCH_ROWS)):
        cost = 1 - softmax(batch.astype(float) / temperature)
        labels = np.diff(np.rint(np.cumsum(shares) * len(cost)), prepend=0)
        plan = _exact_transport()(np.ones(len(cost)), labels, cost, numItermax=10**8)
        costs.append((plan * cost).sum(axis=1))
    return np.concatenate(costs)


def summarise(evidence: Evidence) -> State:
    reference, shares = evidence.reference, evidence.reference.class_shares
    temperature = fit_temperature(reference)
    costs = matched_costs(reference.outputs.log_probs, temperature, shares)
    threshold = -error_threshold(-costs, reference.correct)
    return {"temperature": np.array([temperature]), "shares": shares, "threshold": threshold}


def score(state: State, outputs: Outputs) -> float:
    costs = matched_costs(outputs.log_probs, state["temperature"][0], state["shares"])
    return float((costs > state["threshold"]).mean())


@cache
def _exact_transport() -> Any:
    if "torch" not in sys.modules:  # POT would import it just to offer a backend
        os.environ.setdefault("POT_BACKEND_DISABLE_PYTORCH", "1")
    import ot

    return ot.emd


METHOD = Method(score, summarise)
