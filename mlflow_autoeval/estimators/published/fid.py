"""The Fréchet distance between Gaussians fitted to two sets of features (Deng and Zheng, 2021)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlflow_autoeval.data.outputs import FEATURES, LOG_PROBS, Outputs
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.published.method import PublishedMethod


@dataclass(frozen=True)
class Fid(PublishedMethod):
    needs = frozenset({LOG_PROBS, FEATURES})
    uses_training_rows = True

    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def summarise(cls, data: FitData) -> Self:
        return cls.of(data.measured.source)

    @classmethod
    def of(cls, source: Outputs) -> Self:
        mean, factor = covariance_factor(source)
        if len(source) <= len(mean):  # the factor is then the rows themselves
            _, lengths, axes = np.linalg.svd(factor, full_matrices=False)
            factor = lengths[:, None] * axes
        return cls(mean, factor)

    def score(self, outputs: Outputs) -> float:
        """tr √(Σ₁Σ₂) is the sum of the singular values of F₁F₂ᵀ, even where either is singular."""
        mean, factor = covariance_factor(outputs)
        traces = (factor**2).sum() + (self.factor**2).sum()
        overlap = nuclear_norm(self.factor @ factor.T)
        return float(max(((mean - self.mean) ** 2).sum() + traces - 2 * overlap, 0))


def covariance_factor(outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
    """The features' mean, and a matrix F of at most D rows for which FᵀF is their covariance."""
    mean = outputs.features.mean(axis=0, dtype=float)
    divisor = max(len(outputs) - 1, 1)
    if len(outputs) <= len(mean):
        return mean, (outputs.features - mean) / np.sqrt(divisor)
    scatter = np.zeros((len(mean), len(mean)))
    for chunk in outputs.chunks():
        centred = chunk.features - mean
        scatter += centred.T @ centred
    values, vectors = np.linalg.eigh(scatter / divisor)
    return mean, np.sqrt(values.clip(0))[:, None] * vectors.T


def nuclear_norm(matrix: np.ndarray) -> float:
    gram = matrix.T @ matrix if matrix.shape[0] >= matrix.shape[1] else matrix @ matrix.T
    return root_trace(gram)


def root_trace(gram: np.ndarray) -> float:
    return float(np.sqrt(np.linalg.eigvalsh(gram).clip(0)).sum())
