"""Each row's chance of each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.tasks.classification.labels import OTHER
from mlflow_autoeval.tasks.distribution import ReportSection, TargetDistribution

_SHOWN_CLASSES = 20


@dataclass(frozen=True)
class ClassDistribution(TargetDistribution):
    """A row is of its predicted class with `proba_correct`, and else follows `alternatives`.

    Rows with one prediction share their alternatives, so a million rows of a thousand classes
    need no table of a billion numbers.
    """

    classes: Sequence[str]
    predictions: np.ndarray  # (N,)
    proba_correct: np.ndarray  # (N,)
    alternatives: np.ndarray  # (K, K): for each prediction, the chance of each class if it is wrong
    unknown_share: float = 0  # of all rows: they are among the wrong, and of no class

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        predictions: np.ndarray,
        proba_correct: np.ndarray,
        class_proba: np.ndarray,
        unknown_share: float = 0,
    ) -> "ClassDistribution":
        """`class_proba` covers the first rows, and gives the alternatives."""
        known, count = class_proba.shape
        others = class_proba.astype(float) + 1e-9
        others[np.arange(known), predictions[:known]] = 0
        others *= ((1 - proba_correct[:known]) / others.sum(axis=1))[:, None]
        mistakes = 1e-9 * (1 - np.eye(count))
        np.add.at(mistakes, predictions[:known], others)
        alternatives = mistakes / mistakes.sum(axis=1)[:, None]
        return cls(classes, predictions, proba_correct, alternatives, unknown_share)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        targets = np.array(self.predictions)
        wrong = np.flatnonzero(rng.random(len(targets)) >= self.proba_correct)
        for predicted, rows in pd.Series(wrong).groupby(targets[wrong]):
            chances = self.alternatives[predicted]
            targets[rows] = rng.choice(len(chances), len(rows), p=chances)
        if self.unknown_share:
            targets[wrong[rng.random(len(wrong)) < self._unknown_among_wrong]] = OTHER
        return targets

    @cached_property
    def confusion(self) -> np.ndarray:
        """Expected rows, by true class and predicted class. Those of no class are left out."""
        hits = np.bincount(self.predictions, self.proba_correct, len(self.classes))
        mistakes = np.bincount(self.predictions, 1 - self.proba_correct, len(self.classes))
        return self.alternatives.T * mistakes * (1 - self._unknown_among_wrong) + np.diag(hits)

    @property
    def _unknown_among_wrong(self) -> float:
        wrong = 1 - self.proba_correct.mean(dtype=float)
        return min(self.unknown_share / max(wrong, 1e-12), 1)

    def per_class(self) -> pd.DataFrame:
        hits = self.confusion.diagonal()
        true = self.confusion.sum(axis=1)
        predicted = np.bincount(self.predictions, minlength=len(self.classes))
        with np.errstate(invalid="ignore", divide="ignore"):
            columns = {
                "share": true / len(self.predictions),
                "precision": hits / predicted,
                "recall": np.where(true >= 0.5, hits / true, np.nan),
                "f1": np.where(true + predicted >= 0.5, 2 * hits / (true + predicted), np.nan),
            }
        return pd.DataFrame(columns)

    def row_columns(self) -> dict[str, Any]:
        predicted = pd.Categorical.from_codes(self.predictions, self.classes)
        return {"predicted": predicted, "probability_right": self.proba_correct}

    def tables(self) -> dict[str, pd.DataFrame]:
        classes = pd.Index(self.classes)
        confusion = pd.DataFrame(
            self.confusion.round(2), classes.rename("true \\ predicted"), classes
        )
        return {
            "per_class": self.per_class().set_axis(classes.rename("class")).reset_index(),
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

    def report_section(self) -> ReportSection:
        classes = np.array(self.classes, object)
        per_class = self.per_class().assign(name=classes)
        mistakes = self.confusion.sum(0) + self.confusion.sum(1) - 2 * self.confusion.diagonal()
        shown = np.sort(np.argsort(-mistakes, kind="stable")[:_SHOWN_CLASSES])
        values = {
            "class_count": len(classes),
            "per_class": per_class.iloc[shown].sort_values("f1").to_dict("records"),
            "classes": list(classes[shown]),
            "confusion": self.confusion[np.ix_(shown, shown)].tolist(),
        }
        return ReportSection("tasks/classification/report.html", values)
