"""Whatever a model returns, read as log-probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.data.outputs import SCORE_NAMES, RawOutputs, find_scores
from mlflow_autoeval.errors import MULTILABEL, AutoEvalError, listing

DECISION_NAMES = (
    "decision", "decisions", "label", "labels", "output_label", "predicted_label",
    "predicted_class", "predicted", "prediction", "predictions", "class", "y_pred",
)  # fmt: skip
ROUNDING = 1e-4  # by which a probability may leave the range of 0 to 1
_LOWEST_LOG_PROBABILITY = -80.0  # about where a single-precision softmax underflows
_ONLY_LABELS = (
    "The model returns only labels, or is no classifier: {found}. It must return a score for "
    "each class, such as logits or probabilities. If it predicts a quantity, pass "
    "task='regression'."
)


def scores_and_decisions(raw: RawOutputs) -> RawOutputs:
    """With an (N, columns) matrix for what was returned, and any decisions that were in it."""
    returned = raw.returned
    if raw.decided_flags is not None:
        raise AutoEvalError(MULTILABEL.format(sign="The model decides several labels a row"))
    if isinstance(returned, list) and isinstance(returned[0], Mapping):
        returned = pd.DataFrame(returned)
    name = decision_name(returned)
    if name is None:
        return replace(raw, returned=score_matrix(returned, raw.rows))
    scores: Any = {key: returned[key] for key in returned if key != name}
    if isinstance(returned, pd.DataFrame):
        named = [key for key in SCORE_NAMES if key in scores]
        scores = returned[named[:1] or list(scores)]
    matrix = score_matrix(scores, raw.rows)
    return RawOutputs(matrix, raw.rows, decided_names=as_array(returned[name]))


def decision_name(output: Any) -> str | None:
    """The key of a dict or DataFrame that holds classes, beside others that hold scores."""
    if not isinstance(output, Mapping | pd.DataFrame) or len(output.keys()) < 2:
        return None
    for name in (name for name in DECISION_NAMES if name in output):
        values = as_array(output[name])
        single = values.size == len(values) and np.ndim(values.flat[0]) == 0
        if single and (values.dtype.kind != "f" or not (values % 1).any()):
            return name
    return None


def score_matrix(output: Any, rows: int) -> np.ndarray:
    scores = find_scores(output)
    is_sequence = isinstance(scores, list | np.ndarray | pd.Series)
    if is_sequence and isinstance(next(iter(scores)), Mapping):
        scores = pd.DataFrame(list(scores))
    scores = as_array(scores)
    if scores.dtype == object and np.ndim(scores.flat[0]):
        scores = np.stack(list(scores.flat))
    if scores.dtype.kind != "f" and (scores.size == rows or scores.dtype.kind not in "iu"):
        raise AutoEvalError(_ONLY_LABELS.format(found=f"its first output is {scores.flat[0]!r}"))
    if scores.shape[:1] != (rows,) or len([n for n in scores.shape[1:] if n > 1]) > 1:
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
        check_finite(scores)
        if scores.shape[1] == 1 and not (scores % 1).any():
            found = f"its outputs are all whole numbers ({listing(np.unique(scores), 4)})"
            raise AutoEvalError(_ONLY_LABELS.format(found=found))
        reading = cls(scale_of(scores), scores.shape[1])
        if reading.scale == "logits" and are_independent_chances(scores):
            sign = "The scores lie between 0 and 1 but do not add up to 1"
            remedy = " If each row has one class, return logits, or divide the scores by their sum."
            raise AutoEvalError(MULTILABEL.format(sign=sign) + remedy)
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
        return np.maximum(self.exact_log_probabilities(scores), self.floor).astype(np.float32)

    def exact_log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """With no floor, and in the scores' own precision."""
        check_finite(scores)
        if scores.shape[1] != self.columns:
            raise AutoEvalError(
                f"There are {scores.shape[1]} scores a row, but the reference has {self.columns}."
            )
        if self.scale == "logits":
            return log_softmax(self.logits(scores), axis=1)
        with np.errstate(divide="ignore"):
            return np.log(self._probabilities(scores))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Scores in that scale, with one for each class."""
        return np.hstack([np.zeros_like(scores), scores]) if self.columns == 1 else scores

    def check_scale(self, scores: np.ndarray) -> None:
        """Refuse logged scores that are in another scale than the reference's."""
        check_finite(scores)
        found = scale_of(scores)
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


def scale_of(scores: np.ndarray) -> str:
    if scores.min() < -ROUNDING:
        return "logits"
    totals = scores.sum(axis=1)
    for scale, whole in (("probabilities", 1), ("percentages", 100)):
        excess = totals / whole - 1
        within = excess <= ROUNDING if scores.shape[1] == 1 else abs(excess) < 0.06
        if within.all():
            return scale
    return "logits"


def are_independent_chances(scores: np.ndarray) -> bool:
    return scores.shape[1] > 1 and scores.min() >= -ROUNDING and scores.max() <= 1 + ROUNDING


def check_finite(scores: np.ndarray) -> None:
    """Minus infinity is a log-probability of zero, where another class has a finite one."""
    if not np.isfinite(scores).all() and (bad := ~np.isfinite(scores.max(axis=1))).any():
        raise AutoEvalError(
            f"The model's outputs are NaN or infinite for {bad.sum()} of {len(scores)} rows in a "
            "batch. Check the inputs and the model's weights."
        )
