"""Confidence optimal transport with thresholding (Lu et al., 2023). The score is an error rate."""

import os
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.published.method import PublishedMethod
from mlflow_autoeval.estimators.row_statistics import (
    class_counts,
    error_threshold,
    fit_temperature,
    is_correct,
    softmax,
)

_BATCH_ROWS = 10_000


@dataclass(frozen=True)
class Cott(PublishedMethod):
    temperature: float
    shares: np.ndarray
    threshold: float

    @classmethod
    def summarise(cls, data: FitData) -> Self:
        reference = data.measured.reference
        counts = class_counts(reference)
        shares = counts / counts.sum()
        temperature = fit_temperature(reference)
        costs = matched_costs(reference.outputs.log_probs, temperature, shares)
        return cls(temperature, shares, -error_threshold(-costs, is_correct(reference)))

    def score(self, outputs: Outputs) -> float:
        costs = matched_costs(outputs.log_probs, self.temperature, self.shares)
        return float(np.mean(costs > self.threshold))


def matched_costs(log_probs: np.ndarray, temperature: float, shares: np.ndarray) -> np.ndarray:
    """Each row's cost, 1 - p, under the cheapest assignment of labels in the given shares."""
    costs = []
    for batch in np.array_split(log_probs, -(-len(log_probs) // _BATCH_ROWS)):
        cost = 1 - softmax(batch.astype(float) / temperature)
        labels = np.diff(np.rint(np.cumsum(shares) * len(cost)), prepend=0)
        plan = _exact_transport()(np.ones(len(cost)), labels, cost, numItermax=10**8)
        costs.append((plan * cost).sum(axis=1))
    return np.concatenate(costs)


@cache
def _exact_transport() -> Any:
    for module, backend in (("torch", "PYTORCH"), ("tensorflow", "TENSORFLOW"), ("jax", "JAX")):
        if module not in sys.modules:  # POT would import it just to offer a backend
            os.environ.setdefault(f"POT_BACKEND_DISABLE_{backend}", "1")
    import ot

    return ot.emd
