"""Each label's chance as the reference gives it, from its own score and those of its rivals."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from mlflow_autoeval.data.outputs import LABEL_LOGITS, Labelled, Outputs

_MOST_CELLS = 400_000
_LARGEST_LOGIT = 10
_OWN_SCALE = 0.5  # holds each label's own line towards the shared one
_EM_STEPS = 15
_PRIOR_POSITIVES = 2  # by which the reference's rate steadies a rare label's


@dataclass(frozen=True)
class LabelCalibration:
    """A logistic regression that all labels share, with a slope and an offset for each."""

    rates: np.ndarray
    weights: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, reference: Labelled) -> "LabelCalibration":
        count = reference.targets.shape[1]
        rows = reference.take(slice(max(_MOST_CELLS // count, 1000)))
        rates = (rows.targets.sum(axis=0) + 0.5) / (len(rows) + 1)
        shared = np.stack(np.broadcast_arrays(*_cues(rows.outputs, rates)), axis=-1)
        shared = shared.reshape(rows.targets.size, -1)
        own = _OWN_SCALE * sparse.kron(np.ones((len(rows), 1)), sparse.eye(count), "csr")
        cells = sparse.hstack([shared, own.multiply(shared[:, :1] / 4), own], "csr")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            found = LogisticRegression(solver="newton-cg", tol=1e-6, max_iter=30)
            found.fit(cells, rows.targets.ravel())
        weights, slopes, offsets = np.split(found.coef_[0], [shared.shape[1], -count])
        return cls(rates, weights, _OWN_SCALE * slopes / 4, _OWN_SCALE * offsets + found.intercept_)

    def log_odds(self, outputs: Outputs) -> np.ndarray:
        cues = _cues(outputs, self.rates)
        shared = sum(
            np.float32(weight) * cue for weight, cue in zip(self.weights, cues, strict=True)
        )
        return shared + self.slopes.astype(np.float32) * cues[0] + self.offsets.astype(np.float32)

    def rate_change(self, log_odds: np.ndarray) -> np.ndarray:
        """Each label's log-odds in the batch against the reference, by expectation maximisation."""
        prior_rows = _PRIOR_POSITIVES / np.minimum(self.rates, 1 - self.rates)
        change = np.zeros_like(self.rates)
        for _ in range(_EM_STEPS):
            totals = expit(log_odds + change).sum(axis=0) + prior_rows * self.rates
            change = logit(totals / (len(log_odds) + prior_rows)) - logit(self.rates)
        return change


def _cues(outputs: Outputs, rates: np.ndarray) -> list[Any]:
    logits = outputs.arrays[LABEL_LOGITS].clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    scores = expit(logits)
    second, best = np.partition(logits, -2, axis=1)[:, -2:].T[..., None]
    best_rival = np.where(logits < best, best, second)
    return [
        logits,
        scores,
        best_rival,
        expit(best_rival),
        np.log(scores.sum(axis=1, keepdims=True) - scores + 0.01),
        logits > best_rival,
        logit(rates).astype(np.float32),
    ]
