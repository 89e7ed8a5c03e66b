"""Neural regression (Deng and Zheng, 2021) on the Fréchet distance, mean and covariance.

The covariance enters as a weighted sum of its rows, and the weights are learnt with the network.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.methods import fid
from mlflow_autoeval.methods.method import State

_HIDDEN = 32
_DECAY = 1e-4


class Moments:
    """The network's raw inputs for several sets, scaled by the source's overall spread."""

    def __init__(self, state: State, sets: Sequence[Outputs], distances: np.ndarray) -> None:
        width = len(state["mean"])
        variance = max((state["factor"] ** 2).sum(), 1e-12)
        means, factors = zip(*map(fid.covariance_factor, sets), strict=True)
        offsets = (np.array(means) - state["mean"]) * np.sqrt(width / variance)
        self.fixed = np.column_stack([np.sqrt(distances / variance * width), offsets])
        self.fixed /= np.sqrt(width)
        self.factors = np.array(factors, np.float32) / np.float32(np.sqrt(variance))

    def weighted_rows(self, weights: np.ndarray) -> np.ndarray:
        """Σw for each set, without forming Σ. `weights` is (D,), or (sets, D)."""
        projected = self.factors @ weights.astype(np.float32)[..., None]
        return (projected.transpose(0, 2, 1) @ self.factors)[:, 0]


def predict(parameters: np.ndarray, moments: Moments) -> np.ndarray:
    return _forward(parameters, moments)[2]


def train(moments: Moments, accuracies: np.ndarray, used: np.ndarray, seed: int) -> np.ndarray:
    """Least squares with weight decay, on the sets that `used` marks."""
    width = moments.factors.shape[2]
    start = np.random.default_rng(seed).normal(0, 0.2, width + (2 * width + 3) * _HIDDEN + 1)
    arguments = (moments, accuracies, used / used.sum())
    return minimize(loss, start, arguments, "L-BFGS-B", jac=True, options={"maxiter": 100}).x


def loss(
    parameters: np.ndarray, moments: Moments, accuracies: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    _, first, _, second, _ = _unpack(parameters, moments)
    inputs, hidden, estimates = _forward(parameters, moments)
    errors = estimates - accuracies
    d_output = 2 * weights * errors * estimates * (1 - estimates)
    d_hidden = np.outer(d_output, second) * (hidden > 0)
    d_rows = moments.weighted_rows(d_hidden @ first[moments.fixed.shape[1] :].T).sum(axis=0)
    parts = (d_rows, inputs.T @ d_hidden, d_hidden.sum(axis=0), hidden.T @ d_output, d_output.sum())
    gradient = np.concatenate([np.ravel(part) for part in parts]) + 2 * _DECAY * parameters
    return weights @ errors**2 + _DECAY * parameters @ parameters, gradient


def _forward(parameters: np.ndarray, moments: Moments) -> tuple[np.ndarray, ...]:
    rows, first, first_bias, second, second_bias = _unpack(parameters, moments)
    inputs = np.hstack([moments.fixed, moments.weighted_rows(rows)])
    hidden = np.maximum(inputs @ first + first_bias, 0)
    return inputs, hidden, expit(hidden @ second + second_bias)


def _unpack(parameters: np.ndarray, moments: Moments) -> list[np.ndarray]:
    width = moments.factors.shape[2]
    parts = np.split(parameters, np.cumsum([width, (2 * width + 1) * _HIDDEN, _HIDDEN, _HIDDEN]))
    parts[1] = parts[1].reshape(-1, _HIDDEN)
    return parts


METHOD = fid.METHOD
