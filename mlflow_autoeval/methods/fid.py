"""The Fréchet distance between Gaussians fitted to two sets of features (Deng and Zheng, 2021)."""

import numpy as np

from mlflow_autoeval.classifiers.outputs import FEATURES, Outputs
from mlflow_autoeval.methods.method import Evidence, Method, State


def covariance_factor(outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
    """The features' mean, and a matrix F of at most D rows for which FᵀF is their covariance."""
    mean, divisor = outputs.features.mean(axis=0, dtype=float), max(len(outputs) - 1, 1)
    if len(outputs) <= len(mean):
        return mean, (outputs.features - mean) / np.sqrt(divisor)
    scatter = np.zeros((len(mean), len(mean)))
    for chunk in outputs.chunks():
        centred = chunk.features - mean
        scatter += centred.T @ centred
    values, vectors = np.linalg.eigh(scatter / divisor)
    return mean, np.sqrt(values.clip(0))[:, None] * vectors.T


def summarise(evidence: Evidence) -> State:
    mean, factor = covariance_factor(evidence.source)
    if len(evidence.source) <= len(mean):  # the factor is then the rows themselves
        _, lengths, axes = np.linalg.svd(factor, full_matrices=False)
        factor = lengths[:, None] * axes
    return {"mean": mean, "factor": factor}


def score(state: State, outputs: Outputs) -> float:
    """tr √(Σ₁Σ₂) is the sum of the singular values of F₁F₂ᵀ, even where either is singular."""
    mean, factor = covariance_factor(outputs)
    traces = (factor**2).sum() + (state["factor"] ** 2).sum()
    overlap = nuclear_norm(state["factor"] @ factor.T)
    return float(max(((mean - state["mean"]) ** 2).sum() + traces - 2 * overlap, 0))


def nuclear_norm(matrix: np.ndarray) -> float:
    gram = matrix.T @ matrix if matrix.shape[0] >= matrix.shape[1] else matrix @ matrix.T
    return root_trace(gram)


def root_trace(gram: np.ndarray) -> float:
    return float(np.sqrt(np.linalg.eigvalsh(gram).clip(0)).sum())


METHOD = Method(score, summarise, frozenset({FEATURES}))
