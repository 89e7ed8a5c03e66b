"""A second opinion on each row's class, from a linear probe on its embedding or its columns.

On a new source the model is confidently wrong, and so is all that was learnt from its features.
The probe's mistakes are its own, so agreement with the model still tells of accuracy.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import normalize

from mlflow_autoeval.data.outputs import LOG_PROBS, Labelled, Outputs
from mlflow_autoeval.data.privacy import FEWEST_SHARING_ROWS
from mlflow_autoeval.estimators.dal.class_mix import PRIOR_ROWS
from mlflow_autoeval.estimators.dal.drift import newness
from mlflow_autoeval.estimators.row_statistics import fit_temperature, softmax
from mlflow_autoeval.tasks.classification.labels import OTHER

_PENALTIES = (0.3, 1, 3)
_SCORE_SCALE = 10  # brings least-squares scores within reach of a temperature
_MIX_STEPS = 6
# A new source can look like a new class mix. So on one, the mix is held towards the reference's,
# and moves the probabilities less.
_REFERENCE_MIX_WEIGHT = 0.2
_MIX_DAMPING = 0.5


@dataclass(frozen=True)
class Agreement:
    """An opinion's mean probability for the predictions, and what unrelated ones would get."""

    observed: float
    by_chance: float

    @classmethod
    def of(cls, probabilities: np.ndarray, predictions: np.ndarray) -> "Agreement":
        observed = probabilities[np.arange(len(predictions)), predictions].mean()
        return cls(float(observed), float(probabilities.mean(axis=0)[predictions].mean()))

    @property
    def excess(self) -> float:
        """Above zero, so that it can be divided by."""
        return max(self.observed - self.by_chance, 0) + 0.005


@dataclass(frozen=True)
class Probe:
    """It works on embeddings less `centre`, over `length`. Rows of no class are a last class.

    The probe errs too, so excess agreement understates excess accuracy: on the reference, by
    `gain`. `excess`, `resolution` and `spread` are also the reference's.
    """

    centre: np.ndarray
    length: float
    class_means: np.ndarray
    class_span: np.ndarray
    prior: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    rows: int
    gain: float
    excess: float
    resolution: float
    spread: float

    @classmethod
    def fit(cls, embeddings: np.ndarray, labelled: Labelled, accuracy: float) -> "Probe":
        """`accuracy` is that of the whole reference, of which `labelled` is a sample."""
        classes = labelled.outputs.log_probs.shape[1]
        targets = np.where(labelled.targets == OTHER, classes, labelled.targets)
        members = np.eye(max(classes, targets.max() + 1), dtype=np.float32)[targets]
        centre = embeddings.mean(axis=0)
        length = float(embeddings.var(axis=0).sum() ** 0.5) + 1e-9
        points = (embeddings - centre) / length
        counts = members.sum(axis=0)
        class_means = members.T @ points / np.maximum(counts, 1)[:, None]
        class_means[counts < FEWEST_SHARING_ROWS] = 0

        directions = normalize(points)
        head = RidgeCV(_PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
        head.fit(directions, _SCORE_SCALE * members)
        held_out = head.cv_results_[:, :, _PENALTIES.index(head.alpha_)]
        temperature = fit_temperature(Labelled(Outputs({LOG_PROBS: held_out}), targets))
        probabilities = softmax(held_out / temperature)
        agreement = Agreement.of(probabilities, labelled.outputs.predictions)
        excess = max(agreement.observed - agreement.by_chance, 1e-4)
        class_span = orth(class_means.T, rcond=1e-3)
        return cls(
            centre=centre,
            length=length,
            class_means=class_means,
            class_span=class_span,
            prior=(counts + 0.1) / np.sum(counts + 0.1),
            weights=head.coef_.T / temperature,
            bias=head.intercept_ / temperature,
            rows=len(points),
            gain=max(accuracy - agreement.by_chance, 0) / excess,
            excess=agreement.excess,
            resolution=resolution(probabilities),
            spread=_share_within(class_span, points),
        )

    def newness(self, embeddings: np.ndarray) -> float:
        """By the part of the batch's offset that no class mix explains."""
        points = self._points(embeddings)
        outside = self.outside_classes(points.mean(axis=0))
        by_chance = max(points.var(axis=0).sum(), 1) * (1 / len(points) + 1 / self.rows)
        return newness(outside @ outside - by_chance)

    def outside_classes(self, offset: np.ndarray) -> np.ndarray:
        return offset - self.class_span @ (offset @ self.class_span)

    def probabilities(self, embeddings: np.ndarray) -> np.ndarray:
        """With the source's offset taken out. That and the class mix are found in turn."""
        points = self._points(embeddings)
        share = self.newness(embeddings)
        held = _REFERENCE_MIX_WEIGHT * share + PRIOR_ROWS / len(points)
        mix = self.prior
        for _ in range(_MIX_STEPS):
            offset = points.mean(axis=0) - mix @ self.class_means
            scores = self._scores(points - share * offset)
            probabilities = softmax(scores + (1 - _MIX_DAMPING * share) * np.log(mix / self.prior))
            mix = probabilities.mean(axis=0) + held * self.prior
            mix /= mix.sum()
        return probabilities

    def batch_resolution(self, embeddings: np.ndarray) -> float:
        """With the source's whole offset out, so that a collapse onto one class cannot hide it."""
        points = self._points(embeddings)
        centred = points - self.newness(embeddings) * points.mean(axis=0)
        return resolution(softmax(self._scores(centred)))

    def class_spread(self, embeddings: np.ndarray) -> float:
        """How much of some rows' variety lies between the classes, with the reference's as 1."""
        return _share_within(self.class_span, self._points(embeddings)) / (self.spread + 1e-9)

    def centred_scores(self, embeddings: np.ndarray) -> np.ndarray:
        """Of some rows as a source of their own, with the reference's class mix."""
        return self._scores(embeddings - embeddings.mean(axis=0))

    def accuracy(self, probabilities: np.ndarray, predictions: np.ndarray) -> float:
        """A probe that is surer here than on the reference needs less of its gain."""
        agreement = Agreement.of(probabilities, predictions)
        gain = self.gain * min(self.resolution / resolution(probabilities), 1)
        excess = agreement.observed - agreement.by_chance
        return agreement.by_chance + max(gain, min(self.gain, 1)) * excess

    def _points(self, embeddings: np.ndarray) -> np.ndarray:
        return (embeddings - self.centre) / self.length

    def _scores(self, points: np.ndarray) -> np.ndarray:
        return normalize(points) @ self.weights + self.bias


def resolution(probabilities: np.ndarray) -> float:
    """The share of the classes' variance that an opinion claims to explain."""
    explained = probabilities.var(axis=0).sum()
    return float((explained + 1e-3) / (1 - np.sum(probabilities.mean(axis=0) ** 2) + 1e-3))


def _share_within(span: np.ndarray, points: np.ndarray) -> float:
    return float((points @ span).var(axis=0).sum() / (points.var(axis=0).sum() + 1e-9))
