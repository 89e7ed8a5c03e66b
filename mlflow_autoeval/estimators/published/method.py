"""From a published score to an accuracy: a line over the meta-sets."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from sklearn.linear_model import RidgeCV

from mlflow_autoeval.data.outputs import LOG_PROBS, Outputs
from mlflow_autoeval.estimators.estimator import Estimate, Estimator, FitData, Validation
from mlflow_autoeval.estimators.intervals import accuracy_interval, beyond_noise
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.tasks.task import Task

_MOST_PIECES = 8


@dataclass(frozen=True)
class ScoredSets:
    """Each meta-set's accuracy, and its score on its first rows, at each of some `sizes`."""

    sizes: np.ndarray = field(default_factory=lambda: np.empty(0))
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))
    accuracies: np.ndarray = field(default_factory=lambda: np.empty(0))

    def scores_at(self, rows: int) -> np.ndarray:
        """Their scores had they this many rows. Bias is close to linear in 1 / rows."""
        unit = np.eye(len(self.sizes))
        weights = [np.interp(1 / rows, 1 / self.sizes, column) for column in unit]
        return np.array(weights) @ self.scores

    def pieces_of(self, outputs: Outputs) -> list[Outputs]:
        """A large batch is scored in pieces of their size, so that both are biased alike."""
        size = self.sizes[0]
        if len(self.sizes) == 1 or len(outputs) <= size:
            return [outputs]
        count = min(-(-len(outputs) // size), _MOST_PIECES)
        starts = np.linspace(0, len(outputs) - size, count).astype(int)
        return [outputs.take(slice(start, start + size)) for start in starts]


@dataclass(frozen=True)
class PublishedMethod(Estimator):
    """A subclass gives a `score`. `is_row_mean` marks one that the number of rows does not bias."""

    gives_distribution: ClassVar[bool] = False
    needs: ClassVar[frozenset[str]] = frozenset({LOG_PROBS})
    is_row_mean: ClassVar[bool] = False

    sets: ScoredSets = field(default_factory=ScoredSets, kw_only=True)

    @abstractmethod
    def score(self, outputs: Outputs) -> float: ...

    @classmethod
    def summarise(cls, data: FitData) -> Self:
        """What the score needs to remember of the reference."""
        return cls()

    @classmethod
    def fit(cls, data: FitData) -> Self:
        method = cls.summarise(data)
        sets = data.measured.sets
        sizes = [len(sets[0])]
        if not cls.is_row_mean and data.options.recipe != "paper":
            sizes += [sizes[0] // 3, max(sizes[0] // 9, 1)]
        scores = [[method.score(each.outputs.take(slice(n))) for each in sets] for n in sizes]
        scored = ScoredSets(np.array(sizes), np.array(scores), data.set_values)
        return replace(method, sets=scored)

    def estimate(self, batch: Observed, task: Task, level: float) -> Estimate:
        return self.estimate_outputs(batch.outputs, level)

    def estimate_outputs(self, outputs: Outputs, level: float) -> Estimate:
        score = self.score(outputs)
        pieces = self.sets.pieces_of(outputs)
        scores = np.array([score if piece is outputs else self.score(piece) for piece in pieces])
        set_scores = self.sets.scores_at(len(pieces[0]))
        accuracy, held_out = self.regress(pieces, scores, set_scores)
        accuracy = float(np.clip(accuracy, 0, 1))
        truths = self.sets.accuracies
        sampling_variance = truths * (1 - truths) / self.sets.sizes[0]
        variance = beyond_noise(held_out - truths, sampling_variance, np.ones(len(truths)))
        low = set_scores.min()
        high = set_scores.max()
        own = scores.mean()
        overshoot = max(low - own, own - high, 0) / (high - low + 1e-12)
        unfamiliar = None
        if overshoot > 0.05:
            unfamiliar = f"its score ({own:.3g}) is outside their range ({low:.3g} to {high:.3g})"
            variance = 2 * variance + min(overshoot, 0.3) ** 2
        variance += accuracy * (1 - accuracy) / len(outputs)
        bounds = accuracy_interval(accuracy, variance, len(outputs), level)
        return Estimate(accuracy, *bounds, unfamiliar, {"score": score})

    def regress(
        self, pieces: list[Outputs], scores: np.ndarray, set_scores: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The batch's accuracy from its pieces' scores, and each meta-set's held-out estimate."""
        return _line(set_scores, self.sets.accuracies, scores.mean())

    def validation(self) -> Validation:
        _, held_out = _line(self.sets.scores[0], self.sets.accuracies, 0)
        return Validation(held_out, self.sets.accuracies, self.sets.scores[0])


def _line(scores: np.ndarray, accuracies: np.ndarray, at: float) -> tuple[float, np.ndarray]:
    """The least-squares line at one score, and each set's estimate by a line through the others."""
    spread = scores.std() if np.ptp(scores) > 1e-12 else np.inf
    standard = (np.append(scores, at)[:, None] - scores.mean()) / spread
    # With next to no penalty, for its leave-one-out predictions in closed form.
    line = RidgeCV([1e-6], scoring="neg_mean_squared_error", store_cv_results=True)
    line.fit(standard[:-1], accuracies)
    return float(line.predict(standard[-1:])[0]), line.cv_results_[:, 0].clip(0, 1)
