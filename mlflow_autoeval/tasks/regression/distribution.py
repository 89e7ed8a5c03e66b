"""Each row's target, as its prediction plus an error of an expected size."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mlflow_autoeval.data.privacy import FEWEST_SHARING_ROWS
from mlflow_autoeval.tasks.distribution import (
    TALLY_DRAWS,
    Forecast,
    ReportSection,
    TargetDistribution,
)
from mlflow_autoeval.tasks.regression.metrics import MeanAbsoluteError, Moments

_MOST_BLOCKS = 200
_BANDS = 8
_BANDED_ROWS = 20_000
_NORMAL_SQUARE = np.pi / 2  # the mean square of a normal error whose mean size is 1


@dataclass(frozen=True)
class ErrorShape:
    """What a reference says of errors, in units of their expected size.

    `blocks` are the means of runs of sorted errors, so that none is a single row's. `square` is
    their mean square, and `square_noise` its relative spread among rows. `explained` is the share
    of the predictions' variance that the targets have too, beside the error's.
    """

    blocks: np.ndarray
    square: float
    square_noise: float
    explained: float
    target_variance: float

    @classmethod
    def fit(cls, targets: np.ndarray, predictions: np.ndarray, sizes: np.ndarray) -> "ErrorShape":
        """`sizes` are the rows' expected errors."""
        errors = targets - predictions
        tiny = np.finfo(float).tiny
        scaled = np.sort(errors / (sizes + tiny))
        count = int(np.clip(len(scaled) // FEWEST_SHARING_ROWS, 1, _MOST_BLOCKS))
        blocks = np.array([block.mean() for block in np.array_split(scaled, count)])
        squares = errors**2
        explained = (targets.var() - squares.mean()) / (predictions.var() + tiny)
        return cls(
            blocks=blocks / (np.abs(blocks).mean() + tiny),
            square=float(squares.mean() / (np.mean(sizes**2) + tiny)),
            square_noise=float(squares.std() / (squares.mean() + tiny)),
            explained=float(np.clip(explained, 0, 4)),
            target_variance=float(targets.var()),
        )


@dataclass(frozen=True)
class ErrorDistribution(TargetDistribution):
    """A row has a `usual` error like the reference's, and an `added` normal one from shift.

    Both are mean sizes. Its doubt is in the logarithm of the error.
    """

    per_row = ("predictions", "usual", "added")

    predictions: np.ndarray
    usual: np.ndarray
    added: np.ndarray
    shape: ErrorShape

    @cached_property
    def expected_errors(self) -> np.ndarray:
        return np.sqrt(self.usual**2 + self.added**2)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        rows = len(self.predictions)
        usual = self.usual * rng.choice(self.shape.blocks, rows)
        return self.predictions + usual + self.added * rng.normal(0, _NORMAL_SQUARE**0.5, rows)

    def shifted(self, shift: float, rng: np.random.Generator) -> Self:
        return replace(self, usual=self.usual * np.exp(-shift), added=self.added * np.exp(-shift))

    def forecast(self, kind: type) -> Forecast | None:
        return self._moments if kind is Moments else None

    def loss_deviations(self) -> np.ndarray:
        return self.expected_errors

    def row_columns(self) -> dict[str, Any]:
        return {"predicted": self.predictions, "expected_error": self.expected_errors}

    def most_doubtful(self, count: int) -> dict[int, list[str]]:
        shown = MeanAbsoluteError().format
        return {
            int(row): [
                f"predicted {shown(self.predictions[row])}",
                f"expected error {shown(error)}",
            ]
            for row, error in pd.Series(self.expected_errors).nlargest(count).items()
        }

    def report_section(self, level: float) -> ReportSection:
        first = self.take(slice(_BANDED_ROWS))
        rows = pd.DataFrame(first.row_columns()).assign(usual=first.usual)
        ranks = rows.predicted.rank(method="min") - 1
        bands = rows.groupby(ranks * _BANDS // len(rows)).agg(
            low=("predicted", "min"),
            high=("predicted", "max"),
            share=("predicted", lambda band: len(band) / len(rows)),
            error=("expected_error", "mean"),
            usual=("usual", "mean"),
        )
        values = {"bands": bands.to_dict("records"), "shown": MeanAbsoluteError().format}
        return ReportSection("tasks/regression/report.html", values)

    @cached_property
    def _moments(self) -> Forecast:
        shape = self.shape
        tiny = np.finfo(float).tiny
        usual = shape.square * np.mean(self.usual**2)
        added = _NORMAL_SQUARE * np.mean(self.added**2)
        # As far as shift makes the error, the predictions say little of how the targets vary.
        from_shift = added / (usual + added + tiny)
        by_predictions = shape.explained * self.predictions.var() + usual
        variance = (1 - from_shift) * by_predictions + from_shift * shape.target_variance
        if len(self.predictions) == 1:
            variance = 0.0
        expected = Moments(self.expected_errors.mean(), usual + added, variance)

        rng = np.random.default_rng(0)
        rows = min(self.doubt.rows, len(self.predictions))
        luck, target_luck, tilts, target_tilts = rng.normal(size=(4, TALLY_DRAWS))
        absolute_noise = np.sqrt(max(expected.squared / (expected.absolute**2 + tiny) - 1, 0))
        growth = -self.doubt.shifts(rng, TALLY_DRAWS)
        square_growth = 2 * growth + self.doubt.tilt * tilts + luck * shape.square_noise / rows**0.5
        target_growth = self.doubt.tilt * target_tilts + target_luck * (2 / rows) ** 0.5
        plausible = Moments(
            expected.absolute * np.exp(growth + luck * absolute_noise / rows**0.5),
            expected.squared * np.exp(square_growth),
            variance * np.exp(target_growth),
        )
        return Forecast(expected, expected, plausible)
