"""Neural regression (Deng and Zheng, 2021) on the Fréchet distance, mean and covariance.

The covariance enters as a weighted sum of its rows, and the weights are learnt with the network.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.estimator import FitData, Validation
from mlflow_autoeval.estimators.published.fid import Fid, covariance_factor

_HIDDEN = 32
_DECAY = 1e-4
_FOLDS = 3


@dataclass(frozen=True)
class FidNet(Fid):
    """One network for each fold of the meta-sets, trained on the others."""

    networks: np.ndarray
    held_out: np.ndarray

    @classmethod
    def fit(cls, data: FitData) -> Self:
        fid = data.fitted(Fid)
        moments = Moments(fid, [each.outputs for each in data.measured.sets], fid.sets.scores[0])
        folds = np.arange(len(data.measured.sets)) % _FOLDS
        networks = [
            train(moments, fid.sets.accuracies, folds != fold, data.options.seed)
            for fold in range(_FOLDS)
        ]
        held_out = np.choose(folds, [predict(network, moments) for network in networks])
        return cls(fid.mean, fid.factor, np.array(networks), held_out, sets=fid.sets)

    def regress(
        self, pieces: list[Outputs], scores: np.ndarray, set_scores: np.ndarray
    ) -> tuple[float, np.ndarray]:
        # The networks know only distances at the meta-sets' own size.
        size_bias = set_scores.mean() - self.sets.scores[0].mean()
        moments = Moments(self, pieces, (scores - size_bias).clip(0))
        return float(np.mean([predict(each, moments) for each in self.networks])), self.held_out

    def validation(self) -> Validation:
        return Validation(self.held_out, self.sets.accuracies, self.sets.scores[0])


class Moments:
    """The network's raw inputs for several sets, scaled by the source's overall spread."""

    def __init__(self, source: Fid, sets: Sequence[Outputs], distances: np.ndarray) -> None:
        width = len(source.mean)
        variance = max((source.factor**2).sum(), 1e-12)
        means, factors = zip(*map(covariance_factor, sets), strict=True)
        offsets = (np.array(means) - source.mean) * np.sqrt(width / variance)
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
    arguments = (moments, accuracies, np.where(used, 1 / np.count_nonzero(used), 0))
    return minimize(loss, start, arguments, "L-BFGS-B", jac=True, options={"maxiter": 100}).x


def loss(
    parameters: np.ndarray, moments: Moments, accuracies: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    _, first, _, second, _ = _unpack(parameters, moments)
    inputs, hidden, estimates = _forward(parameters, moments)
    errors = estimates - accuracies
    d_output = 2 * weights * errors * estimates * (1 - estimates)
    d_hidden = np.where(hidden > 0, np.outer(d_output, second), 0)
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
