"""Whatever a model returns, read as log-probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.errors import AutoEvalError, listing

_SCORE_NAMES = ("logits", "probabilities", "scores", "probs", "output_probability", "out", "output")
_LOWEST_LOG_PROBABILITY = -80.0  # about where a single-precision softmax underflows
_ONLY_LABELS = (
    "The model returns only labels, or is no classifier: {found}. It must return a score for "
    "each class, such as logits or probabilities."
)


def find_scores(output: Any) -> Any:
    """The class scores within a tuple or dict of outputs."""
    if isinstance(output, Mapping):
        name = next((name for name in _SCORE_NAMES if name in output), None)
        name = name or next((key for key in output if "logit" in str(key).lower()), None)
        if name is None and len(output) != 1:
            raise AutoEvalError(
                f"The model returns {listing(output)}. Name the class scores 'logits'."
            )
        return find_scores(output[name or next(iter(output))])
    if isinstance(output, tuple) or (isinstance(output, list) and np.ndim(output[0]) >= 2):
        return find_scores(output[0])
    return output


def score_matrix(output: Any, rows: int) -> np.ndarray:
    scores = find_scores(output)
    if isinstance(scores, list) and isinstance(scores[0], Mapping):
        scores = pd.DataFrame(scores)
    scores = as_array(scores)
    if scores.dtype == object and np.ndim(scores.flat[0]):
        scores = np.stack(list(scores.flat))
    if scores.dtype.kind != "f" and (scores.size == rows or scores.dtype.kind not in "iu"):
        raise AutoEvalError(_ONLY_LABELS.format(found=f"its first output is {scores.flat[0]!r}"))
    if scores.shape[:1] != (rows,) or sum(size > 1 for size in scores.shape[1:]) > 1:
        raise AutoEvalError(
            f"The model is no classifier: for {rows} rows its output has the shape {scores.shape}. "
            "It must return one row of class scores for each."
        )
    return scores.reshape(rows, -1)


@dataclass(frozen=True)
class ScoreReading:
    """How to read a model's scores. It is decided once, on the reference.

    `floor` is the lowest log-probability. It stands in for the exact zeros of tree models.
    """

    scale: str
    columns: int
    floor: float = _LOWEST_LOG_PROBABILITY

    @classmethod
    def infer(cls, scores: np.ndarray) -> "ScoreReading":
        _check_finite(scores)
        if scores.shape[1] == 1 and not (scores % 1).any():
            found = f"its outputs are all whole numbers ({listing(np.unique(scores), 4)})"
            raise AutoEvalError(_ONLY_LABELS.format(found=found))
        reading = cls(_scale_of(scores), scores.shape[1])
        if reading.scale == "logits":
            return reading
        probabilities = reading._probabilities(scores)
        if probabilities.min() > 0:
            return reading
        floor = np.log(probabilities[probabilities > 0].min() / 4)
        return cls(reading.scale, reading.columns, max(float(floor), _LOWEST_LOG_PROBABILITY))

    @property
    def class_count(self) -> int:
        return max(self.columns, 2)

    def log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        _check_finite(scores)
        if scores.shape[1] != self.columns:
            raise AutoEvalError(
                f"There are {scores.shape[1]} scores a row, but the reference has {self.columns}."
            )
        if self.scale == "logits":
            logits = np.hstack([np.zeros_like(scores), scores]) if self.columns == 1 else scores
            log_probs = log_softmax(logits, axis=1)
        else:
            with np.errstate(divide="ignore"):
                log_probs = np.log(self._probabilities(scores))
        return np.maximum(log_probs, self.floor).astype(np.float32)

    def check_scale(self, scores: np.ndarray) -> None:
        """Refuse logged scores that are in another scale than the reference's."""
        _check_finite(scores)
        found = _scale_of(scores)
        # A few one-column logits can look like anything, and small percentages like fractions.
        lookalike = self.columns == 1 and self.scale != "probabilities" and found != "logits"
        if found != self.scale and not (lookalike and len(scores) < 30):
            raise AutoEvalError(
                f"The scores are in another scale: they look like {found} (from {scores.min():.3g} "
                f"to {scores.max():.3g}), but the reference's are {self.scale}. Convert them."
            )

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        shares = scores.astype(float) / (100 if self.scale == "percentages" else 1)
        shares = (np.hstack([1 - shares, shares]) if self.columns == 1 else shares).clip(0)
        return shares / shares.sum(axis=1, keepdims=True)


def _scale_of(scores: np.ndarray) -> str:
    if scores.min() < 0:
        return "logits"
    totals = scores.sum(axis=1)
    for scale, whole in (("probabilities", 1), ("percentages", 100)):
        within = totals <= whole if scores.shape[1] == 1 else abs(totals / whole - 1) < 0.06
        if within.all():
            return scale
    return "logits"


def _check_finite(scores: np.ndarray) -> None:
    """Minus infinity is a log-probability of zero, where another class has a finite one."""
    if not np.isfinite(scores).all() and (bad := ~np.isfinite(scores.max(axis=1))).any():
        raise AutoEvalError(
            f"The model's outputs are NaN or infinite for {bad.sum()} of {len(scores)} rows in a "
            "batch. Check the inputs and the model's weights."
        )
