"""Small neural classifiers in NumPy, trained several at a time.

scikit-learn's MLP cannot anneal its step size under Adam, which leaves about a point of noise in
an estimate; and torch must stay out of table and text jobs.
"""

import numpy as np
from scipy.special import expit

from mlflow_autoeval.methods.method import State
from mlflow_autoeval.methods.probabilities import softmax

_BATCH_ROWS = 256


def train(
    inputs: np.ndarray,
    targets: np.ndarray,
    *,
    outputs: int,
    hidden: int,
    steps: int,
    decay: float,
    rng: np.random.Generator,
    row_weights: np.ndarray | None = None,
    input_scales: np.ndarray | None = None,
    jitter: np.ndarray | None = None,
) -> State:
    """One hidden layer for each member, by AdamW. One output is a sigmoid, and more a softmax.

    `row_weights` (members, N) says how often each member sees each row. `input_scales`
    (members, D) damps or hides inputs. `jitter` (D,) is noise added to standardised inputs.
    """
    weights = np.ones((1, len(inputs))) if row_weights is None else row_weights
    members, width = len(weights), inputs.shape[1]
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0)
    spread = spread + 0.05 * spread.mean() + 1e-6
    standard = ((inputs - mean) / spread).astype(np.float32)
    scales = np.ones((members, width), np.float32) if input_scales is None else input_scales
    shapes = [(width, hidden), (1, hidden), (hidden, outputs), (1, outputs)]
    parameters = [
        rng.standard_normal((members, *shape), np.float32)
        * (shape[0] > 1)
        / np.float32(shape[0] ** 0.5)
        for shape in shapes
    ]
    moments = [(np.zeros_like(values), np.zeros_like(values)) for values in parameters]
    schedule = np.stack(
        [rng.choice(len(w), (steps, _BATCH_ROWS), p=w / w.sum()) for w in weights], 1
    )
    for step, rows in enumerate(schedule, 1):
        batch = standard[rows]
        if jitter is not None:
            batch += rng.standard_normal(batch.shape[1:], np.float32) * jitter
        batch *= scales[:, None]
        rate = 0.01 * min(step / 20, 1 - (step - 1) / steps)
        gradients = _gradients(parameters, batch, targets[rows])
        for values, gradient, (first, second) in zip(parameters, gradients, moments, strict=True):
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient * gradient + 1e-16 - second)
            values *= 1 - rate * decay * (values.shape[1] > 1)
            values -= rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step) * first / np.sqrt(second)
    first_layer = parameters[0] * (scales / spread)[..., None].astype(np.float32)
    first_bias = parameters[1] - mean.astype(np.float32)[None] @ first_layer
    return {"w1": first_layer, "b1": first_bias, "w2": parameters[2], "b2": parameters[3]}


def predict(state: State, inputs: np.ndarray) -> np.ndarray:
    """Probabilities of shape (members, N, outputs)."""
    parameters = [state[name] for name in ("w1", "b1", "w2", "b2")]
    return _forward(parameters, inputs.astype(np.float32, copy=False))[1]


def _forward(parameters: list[np.ndarray], batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    hidden = np.maximum(batch @ parameters[0] + parameters[1], 0)
    logits = hidden @ parameters[2] + parameters[3]
    if logits.shape[2] == 1:
        return hidden, expit(logits.clip(-30, 30))
    return hidden, softmax(logits.reshape(-1, logits.shape[2])).reshape(logits.shape)


def _gradients(
    parameters: list[np.ndarray], batch: np.ndarray, targets: np.ndarray
) -> list[np.ndarray]:
    hidden, error = _forward(parameters, batch)
    if error.shape[2] == 1:
        error -= targets[..., None]
    else:
        error[np.arange(len(error))[:, None], np.arange(error.shape[1]), targets] -= 1
    error /= error.shape[1]
    second_layer = parameters[2].transpose(0, 2, 1)
    hidden_error = (error * second_layer if error.shape[2] == 1 else error @ second_layer) * (
        hidden > 0
    )
    ones = np.ones((1, error.shape[1]), np.float32)
    return [
        batch.transpose(0, 2, 1) @ hidden_error,
        ones @ hidden_error,
        hidden.transpose(0, 2, 1) @ error,
        ones @ error,
    ]
