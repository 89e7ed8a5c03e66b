"""Each row's chance of each label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mlflow_autoeval.tasks.classification.counts import Counts, by_class
from mlflow_autoeval.tasks.classification.perturbation import (
    class_factors,
    sampled_shares,
    with_odds,
)
from mlflow_autoeval.tasks.distribution import (
    TALLY_DRAWS,
    Forecast,
    ReportSection,
    TargetDistribution,
)
from mlflow_autoeval.tasks.multilabel.metrics import MicroF1

_SHOWN_LABELS = 30


@dataclass(frozen=True)
class LabelDistribution(TargetDistribution):
    """Labels go together, so a row's chance of being wholly right is given apart.

    Its doubt is in points of micro F1.
    """

    per_row = ("predictions", "probabilities", "proba_correct")

    labels: Sequence[str]
    predictions: np.ndarray  # (N, L)
    probabilities: np.ndarray  # (N, L)
    proba_correct: np.ndarray  # (N,)

    @classmethod
    def of_independent(
        cls, labels: Sequence[str], predictions: np.ndarray, probabilities: np.ndarray
    ) -> "LabelDistribution":
        proba_correct = np.where(predictions, probabilities, 1 - probabilities).prod(axis=1)
        return cls(labels, predictions, probabilities, proba_correct)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        drawn = rng.random(self.probabilities.shape, np.float32) < self.probabilities
        return drawn.astype(np.int8)

    def shifted(self, shift: float, rng: np.random.Generator) -> Self:
        before = self.expected_counts
        hits, missed = self._doubted(np.array(shift), rng)
        scales = np.where(
            self.predictions,
            hits / (before.hits + 1e-9),
            missed / (before.true - before.hits + 1e-9),
        )
        return replace(self, probabilities=(self.probabilities * scales).clip(0, 1))

    def forecast(self, kind: type) -> Forecast | None:
        return self._counts if kind is Counts else None

    def loss_deviations(self) -> np.ndarray:
        return np.sqrt(np.vecdot(self.probabilities, 1 - self.probabilities)).astype(float)

    def row_columns(self) -> dict[str, Any]:
        return {"predicted": self._predicted_names(), "probability_right": self.proba_correct}

    def tables(self, level: float) -> dict[str, pd.DataFrame]:
        per_label = by_class(self.labels, self._counts, level)
        return {"per_label": per_label.rename(columns={"class": "label"})}

    def most_doubtful(self, count: int) -> dict[int, list[str]]:
        rows = pd.Series(self.proba_correct).nsmallest(count).index.to_numpy()
        return {
            int(row): [f"predicted {names}", f"{self.proba_correct[row]:.0%} chance wholly right"]
            for row, names in zip(rows, self.take(rows)._predicted_names(), strict=True)
        }

    def report_section(self, level: float) -> ReportSection:
        counts = self.expected_counts
        mistakes = counts.true + counts.predicted - 2 * counts.hits
        shown = np.argsort(-mistakes, kind="stable")[:_SHOWN_LABELS]
        values = {
            "label_count": len(self.labels),
            "per_label": by_class(self.labels, self._counts, level).iloc[shown].to_dict("records"),
            "predicted": counts.predicted.sum() / counts.rows,
            "true": counts.true.sum() / counts.rows,
        }
        return ReportSection("tasks/multilabel/report.html", values)

    def _predicted_names(self) -> pd.Categorical:
        packed = pd.DataFrame(np.packbits(self.predictions, axis=1))
        codes, _ = pd.factorize(pd.util.hash_pandas_object(packed, index=False))
        first = pd.Series(codes).drop_duplicates().index
        names = np.array(self.labels, object)
        sets = ["; ".join(names[row == 1]) or "none" for row in self.predictions[first]]
        return pd.Categorical(sets)[codes]

    @cached_property
    def expected_counts(self) -> Counts:
        return Counts(
            hits=(self.probabilities * self.predictions).sum(axis=0, dtype=float),
            predicted=self.predictions.sum(axis=0),
            true=self.probabilities.sum(axis=0, dtype=float),
            correct=self.proba_correct.sum(dtype=float),
            rows=len(self.predictions),
        )

    def _scale_of_hits(self, shifts: np.ndarray) -> np.ndarray:
        return (1 + shifts / np.fmax(MicroF1().of(self.expected_counts), 0.05)).clip(0)

    def _doubted(self, shifts: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
        """Each label's hits and misses. The hits that a shift takes away become misses."""
        counts = self.expected_counts
        hits = np.minimum(counts.hits * self._scale_of_hits(shifts)[..., None], counts.predicted)
        hits = np.minimum(hits, counts.true)
        shared = class_factors(self.doubt, rng, (*shifts.shape, 1))
        factors = shared * class_factors(self.doubt, rng, hits.shape)
        precision = with_odds((hits / (counts.predicted + 1e-9)).clip(0, 1), factors)
        missed = np.minimum((counts.true - hits) * factors, counts.rows - counts.predicted)
        return precision * counts.predicted, missed

    @cached_property
    def _counts(self) -> Forecast:
        rng = np.random.default_rng(0)
        counts = self.expected_counts
        thinning = min(self.doubt.rows / counts.rows, 1)
        shifts = self.doubt.shifts(rng, TALLY_DRAWS)

        def sampled(expected: np.ndarray, among: Any) -> np.ndarray:
            return among * sampled_shares(expected / (among + 1e-9), among, thinning, rng)

        hits, missed = self._doubted(shifts, rng)
        hits = sampled(hits, counts.predicted)
        true = hits + sampled(missed, counts.rows - counts.predicted)
        correct = sampled(counts.correct * self._scale_of_hits(shifts), np.array(counts.rows))
        return Forecast(counts, counts, replace(counts, hits=hits, true=true, correct=correct))
