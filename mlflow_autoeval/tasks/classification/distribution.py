"""Each row's chance of each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.tasks.classification.counts import Counts, Ranking, by_class, log_odds
from mlflow_autoeval.tasks.classification.labels import OTHER
from mlflow_autoeval.tasks.classification.perturbation import (
    class_factors,
    sampled_shares,
    with_mean,
    with_odds,
)
from mlflow_autoeval.tasks.distribution import (
    TALLY_DRAWS,
    Doubt,
    Forecast,
    ReportSection,
    TargetDistribution,
)

_SHOWN_CLASSES = 20
_MOST_POOLS = 40
_POOLED_ROWS = 50_000


@dataclass(frozen=True)
class _Pools:
    """Rows that are alike: their number, their prediction, and their share that is right.

    `plausible` stacks shares as they may turn out, each under its `factors` for the classes.
    """

    rows: np.ndarray
    predictions: np.ndarray
    proba_correct: np.ndarray
    plausible: np.ndarray
    factors: np.ndarray


@dataclass(frozen=True)
class ClassDistribution(TargetDistribution):
    """A row is of its predicted class with `proba_correct`, and else follows `alternatives`.

    Rows with one prediction share their alternatives, so a million rows of a thousand classes
    need no table of a billion numbers.
    """

    per_row = ("predictions", "proba_correct", "scores")

    classes: Sequence[str]
    predictions: np.ndarray  # (N,)
    proba_correct: np.ndarray  # (N,)
    scores: np.ndarray  # (N,): of two classes, the model's log-odds for the second
    alternatives: np.ndarray  # (K, K): for each prediction, the chance of each class if it is wrong
    unknown_share: float = 0  # of all rows: they are among the wrong, and of no class

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        outputs: Outputs,
        proba_correct: np.ndarray,
        class_proba: np.ndarray,
        unknown_share: float = 0,
        doubt: Doubt | None = None,
    ) -> "ClassDistribution":
        """`class_proba` covers the first rows, and gives the alternatives."""
        predictions = outputs.predictions
        known, count = class_proba.shape
        others = class_proba.astype(float) + 1e-9
        others[np.arange(known), predictions[:known]] = 0
        others *= ((1 - proba_correct[:known]) / others.sum(axis=1))[:, None]
        mistakes = 1e-9 * (1 - np.eye(count))
        np.add.at(mistakes, predictions[:known], others)
        alternatives = mistakes / mistakes.sum(axis=1)[:, None]
        scores = log_odds(outputs)
        return cls(
            classes,
            predictions,
            proba_correct,
            scores,
            alternatives,
            unknown_share,
            doubt=doubt or Doubt(),
        )

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        targets = np.array(self.predictions)
        wrong = np.flatnonzero(rng.random(len(targets)) >= self.proba_correct)
        # Each prediction's cumulative chances lie between its number and the next.
        count = len(self.classes)
        marks = targets[wrong] + rng.random(len(wrong))
        targets[wrong] = np.searchsorted(self._cumulative, marks, side="right") % count
        if self.unknown_share:
            targets[wrong[rng.random(len(wrong)) < self._unknown_among_wrong]] = OTHER
        return targets

    def shifted(self, shift: float, rng: np.random.Generator) -> Self:
        factors = class_factors(self.doubt, rng, (len(self.classes),))
        chances = self._doubted(self.proba_correct, self.predictions, np.array(shift), factors)
        return replace(self, proba_correct=chances)

    def forecast(self, kind: type) -> Forecast | None:
        if kind is Ranking:
            return self._rankings
        return self._counts if kind is Counts else None

    def loss_deviations(self) -> np.ndarray:
        proba_correct = self.proba_correct.astype(float)
        return np.sqrt(proba_correct * (1 - proba_correct))

    @cached_property
    def confusion(self) -> np.ndarray:
        """Expected rows, by true class and predicted class. Those of no class are left out."""
        predicted, hits = self._by_prediction
        mistakes = (predicted - hits) * (1 - self._unknown_among_wrong)
        return self.alternatives.T * mistakes + np.diag(hits)

    def per_class(self, level: float = 0.9) -> pd.DataFrame:
        return by_class(self.classes, self._counts, level)

    def row_columns(self) -> dict[str, Any]:
        predicted = pd.Categorical.from_codes(self.predictions, self.classes)
        return {"predicted": predicted, "probability_right": self.proba_correct}

    def tables(self, level: float) -> dict[str, pd.DataFrame]:
        classes = pd.Index(self.classes)
        confusion = pd.DataFrame(
            self.confusion.round(2), classes.rename("true \\ predicted"), classes
        )
        return {
            "per_class": self.per_class(level),
            "confusion_matrix": confusion.reset_index(),
        }

    def most_doubtful(self, count: int) -> dict[int, list[str]]:
        return {
            int(row): [
                f"predicted {self.classes[self.predictions[row]]}",
                f"{self.proba_correct[row]:.0%} chance right",
            ]
            for row in pd.Series(self.proba_correct).nsmallest(count).index
        }

    def report_section(self, level: float) -> ReportSection:
        classes = np.array(self.classes, object)
        per_class = self.per_class(level)
        mistakes = self.confusion.sum(0) + self.confusion.sum(1) - 2 * self.confusion.diagonal()
        shown = np.sort(np.argsort(-mistakes, kind="stable")[:_SHOWN_CLASSES])
        values = {
            "class_count": len(classes),
            "per_class": per_class.iloc[shown].sort_values("f1").to_dict("records"),
            "classes": list(classes[shown]),
            "confusion": self.confusion[np.ix_(shown, shown)].tolist(),
        }
        return ReportSection("tasks/classification/report.html", values)

    @cached_property
    def _cumulative(self) -> np.ndarray:
        within = self.alternatives.cumsum(axis=1).clip(max=1)
        return (within + np.arange(len(self.classes))[:, None]).ravel()

    @cached_property
    def _by_prediction(self) -> tuple[np.ndarray, np.ndarray]:
        """Each class's rows, and how many of them are expected to be right."""
        count = len(self.classes)
        hits = np.bincount(self.predictions, self.proba_correct, count)
        return np.bincount(self.predictions, minlength=count), hits

    @cached_property
    def _accuracy(self) -> float:
        return float(self._by_prediction[1].sum() / len(self.predictions))

    @property
    def _unknown_among_wrong(self) -> float:
        return min(self.unknown_share / max(1 - self._accuracy, 1e-12), 1)

    def _doubted(
        self, chances: np.ndarray, predictions: np.ndarray, shifts: np.ndarray, factors: np.ndarray
    ) -> np.ndarray:
        accuracy = np.array(self._accuracy)
        shifted = with_mean(chances, accuracy, np.clip(accuracy + shifts[..., None], 0, 1))
        against_rivals = factors / (factors @ self.alternatives.T)
        return with_odds(shifted, against_rivals[..., predictions])

    @cached_property
    def _pools(self) -> _Pools:
        """Two classes are pooled by score, highest first, and more by their prediction alone."""
        rng = np.random.default_rng(0)
        count = len(self.classes)
        effective_rows = min(self.doubt.rows, len(self.predictions))
        part = self
        pools = self.predictions
        if count == 2:
            part = self.take(slice(max(_POOLED_ROWS, int(effective_rows))))
            pools = count * part._score_bins(min(effective_rows / 4, _MOST_POOLS))
            pools += 1 - part.predictions
        rows = np.bincount(pools)
        present = np.flatnonzero(rows)
        predictions = present if count > 2 else 1 - present % 2
        chances = np.bincount(pools, part.proba_correct)[present] / rows[present]
        factors = class_factors(self.doubt, rng, (TALLY_DRAWS, count))
        doubted = self._doubted(chances, predictions, self.doubt.shifts(rng, TALLY_DRAWS), factors)
        plausible = sampled_shares(doubted, rows[present], effective_rows / len(pools), rng)
        return _Pools(rows[present], predictions, chances, plausible, factors)

    def _score_bins(self, count: float) -> np.ndarray:
        """Each holds as much of either class, so that a rare one's rows do not share a bin."""
        second = np.where(self.predictions == 1, self.proba_correct, 1 - self.proba_correct)
        mass = second / (second.sum() + 1e-9) + (1 - second) / ((1 - second).sum() + 1e-9)
        _, ranks = np.unique(-self.scores, return_inverse=True)
        return (np.cumsum(np.bincount(ranks, mass)) * count / 2).astype(int)[ranks]

    @cached_property
    def _counts(self) -> Forecast:
        pools = self._pools
        members = pools.rows[:, None] * (pools.predictions[:, None] == range(len(self.classes)))
        members = members.astype(float)
        predicted = members.sum(axis=0)
        plausible = self._counts_of(predicted, pools.plausible @ members)
        if len(self.classes) > 2:
            plausible = self._with_doubt_in_alternatives(plausible)
        centre = self._counts_of(predicted, pools.proba_correct @ members)
        return Forecast(self._counts_of(*self._by_prediction), centre, plausible)

    def _counts_of(self, predicted: np.ndarray, hits: np.ndarray) -> Counts:
        missed = (predicted - hits) @ self.alternatives * (1 - self._unknown_among_wrong)
        return Counts(hits, predicted, hits + missed, hits.sum(axis=-1), round(predicted.sum()))

    def _with_doubt_in_alternatives(self, counts: Counts) -> Counts:
        """Of more than two classes, it is also open which of them the mistakes belong to."""
        thinning = min(self.doubt.rows / counts.rows, 1)
        missed = (counts.true - counts.hits).clip(0)
        tilted = missed * self._pools.factors
        tilted *= missed.sum(axis=1, keepdims=True) / (tilted.sum(axis=1, keepdims=True) + 1e-12)
        drawn = np.random.default_rng(1).poisson(tilted * thinning) / thinning
        return replace(counts, true=counts.hits + drawn)

    @cached_property
    def _rankings(self) -> Forecast:
        pools = self._pools
        centre, plausible = (
            Ranking(pools.rows, *(pools.rows * each for each in self._chances(pools, shares)))
            for shares in (pools.proba_correct, pools.plausible)
        )
        expected = Ranking.by_score(self.scores, *self._chances(self, self.proba_correct))
        return Forecast(expected, centre, plausible)

    def _chances(self, rows: "_Pools | Self", correct: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the first class and of the second."""
        wrong = (1 - correct) * (1 - self._unknown_among_wrong)
        is_second = rows.predictions == 1
        return np.where(is_second, wrong, correct), np.where(is_second, correct, wrong)
