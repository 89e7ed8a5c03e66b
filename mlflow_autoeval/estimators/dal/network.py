"""Small neural classifiers, trained several at a time by AdamW.

docs/performance.md gives what scikit-learn's MLP costs in their place.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from mlflow_autoeval.estimators.row_statistics import softmax

BATCH_ROWS = 256
LEARNING_RATE = 0.01
_WARM_UP_STEPS = 20
_MOMENTUM = 0.9
_SQUARES_MOMENTUM = 0.99


@dataclass(frozen=True)
class Architecture:
    hidden: int
    steps: int
    decay: float


@dataclass(frozen=True)
class Network:
    """One hidden layer for each member. One output is a sigmoid, and more are a softmax."""

    hidden_weights: np.ndarray  # (members, inputs, hidden)
    hidden_bias: np.ndarray
    output_weights: np.ndarray  # (members, hidden, outputs)
    output_bias: np.ndarray

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        """(members, N, outputs)"""
        return self._forward(inputs.astype(np.float32, copy=False))[1]

    def gradients(self, batch: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
        """Of the cross-entropy, in the order of the fields. Each member has a batch of its own."""
        hidden, error = self._forward(batch)
        members, rows, outputs = error.shape
        if outputs == 1:
            error -= targets[..., None]
        else:
            error[np.arange(members)[:, None], np.arange(rows), targets] -= 1
        error /= rows
        backward = self.output_weights.mT
        hidden_error = error * backward if outputs == 1 else error @ backward
        hidden_error *= np.sign(hidden)  # the slope of ReLU
        ones = np.ones((1, rows), np.float32)
        return [batch.mT @ hidden_error, ones @ hidden_error, hidden.mT @ error, ones @ error]

    def _forward(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden = np.maximum(batch @ self.hidden_weights + self.hidden_bias, 0)
        logits = hidden @ self.output_weights + self.output_bias
        if logits.shape[2] == 1:
            return hidden, expit(logits.clip(-30, 30))
        return hidden, softmax(logits.reshape(-1, logits.shape[2])).reshape(logits.shape)


def train(
    inputs: np.ndarray,
    targets: np.ndarray,
    outputs: int,
    architecture: Architecture,
    rng: np.random.Generator,
    *,
    row_weights: np.ndarray | None = None,
    input_scales: np.ndarray | None = None,
    input_noise: np.ndarray | None = None,
) -> Network:
    """`row_weights` (members, N) says how often each member sees each row.

    `input_scales` (members, D) damps or hides inputs, and `input_noise` (D,) blurs them.
    """
    weights = np.ones((1, len(inputs))) if row_weights is None else row_weights
    members = len(weights)
    width = inputs.shape[1]
    mean = inputs.mean(axis=0)
    spread = inputs.std(axis=0)
    spread += 0.05 * spread.mean() + 1e-6
    standard = ((inputs - mean) / spread).astype(np.float32)
    scales = np.ones((members, width), np.float32) if input_scales is None else input_scales
    network = Network(
        *_layer(members, width, architecture.hidden, rng),
        *_layer(members, architecture.hidden, outputs, rng),
    )
    optimiser = _AdamW(network, architecture)
    shape = (architecture.steps, BATCH_ROWS)
    for rows in np.stack([rng.choice(len(w), shape, p=w / w.sum()) for w in weights], axis=1):
        batch = standard[rows]
        if input_noise is not None:
            batch += rng.standard_normal(batch.shape[1:], np.float32) * input_noise
        batch *= scales[:, None]
        optimiser.step(network.gradients(batch, targets[rows]))
    # The standardising goes into the first layer.
    hidden_weights = network.hidden_weights * (scales / spread)[..., None].astype(np.float32)
    hidden_bias = network.hidden_bias - mean.astype(np.float32)[None] @ hidden_weights
    return Network(hidden_weights, hidden_bias, network.output_weights, network.output_bias)


class _AdamW:
    """The rate rises for a few steps, and then falls to zero."""

    def __init__(self, network: Network, architecture: Architecture) -> None:
        self._network = network
        self._architecture = architecture
        self._parameters = list(vars(network).values())
        self._means = [np.zeros_like(values) for values in self._parameters]
        self._squares = [np.zeros_like(values) for values in self._parameters]
        self._step = 0

    def step(self, gradients: list[np.ndarray]) -> None:
        remaining = 1 - self._step / self._architecture.steps
        self._step += 1
        rate = LEARNING_RATE * min(self._step / _WARM_UP_STEPS, remaining)
        debiasing = (1 - _SQUARES_MOMENTUM**self._step) ** 0.5 / (1 - _MOMENTUM**self._step)
        for weights in (self._network.hidden_weights, self._network.output_weights):
            weights *= 1 - rate * self._architecture.decay
        parts = zip(self._parameters, gradients, self._means, self._squares, strict=True)
        for values, gradient, mean, square in parts:
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _SQUARES_MOMENTUM) * (gradient * gradient + 1e-16 - square)
            values -= rate * debiasing * mean / np.sqrt(square)


def _layer(
    members: int, inputs: int, outputs: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    weights = rng.standard_normal((members, inputs, outputs), np.float32) / np.float32(inputs**0.5)
    return weights, np.zeros((members, 1, outputs), np.float32)
