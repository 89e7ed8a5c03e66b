"""A metric, defined once on targets and outputs. Every other use of it follows from that."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.tasks.distribution import TargetDistribution, margins_of
from mlflow_autoeval.tasks.metric_spec import UNDEFINED, Interval, MetricSpec

_PLAUSIBLE_DRAWS = 160
_EXPECTED_DRAWS = (3, 100)
_DRAWN_TARGETS = 500_000  # in all, so that a large batch gets few draws
_MOST_PLAUSIBLE_ROWS = 50_000


class Metric(MetricSpec, ABC):
    """`uses_scores` marks one that looks past the decisions, and so needs full precision."""

    uses_scores: bool = False
    undefined_when: str = "its function gives no value"

    @abstractmethod
    def __call__(self, targets: np.ndarray, outputs: Outputs) -> float:
        """Its value on labelled rows, or NaN where it has none."""

    def expected(self, distribution: TargetDistribution, outputs: Outputs) -> float:
        """Its mean over targets drawn from the distribution, if most of them give it a value."""
        rng = np.random.default_rng(0)
        draws = np.clip(_DRAWN_TARGETS // len(outputs), *_EXPECTED_DRAWS)
        values = np.array([self(distribution.draw(rng), outputs) for _ in range(draws)])
        return float(np.nanmean(values)) if np.isnan(values).mean() < 0.5 else np.nan

    def deviations(self, distribution: TargetDistribution, outputs: Outputs) -> np.ndarray:
        """Plausible values less the expected one. Rows are as few as the doubt says."""
        rng = np.random.default_rng(1)
        rows = slice(int(np.ceil(min(distribution.doubt.rows, _MOST_PLAUSIBLE_ROWS))))
        distribution = distribution.take(rows)
        outputs = outputs.take(rows)
        values = [
            self(distribution.shifted(shift, rng).draw(rng), outputs)
            for shift in distribution.doubt.shifts(rng, _PLAUSIBLE_DRAWS)
        ]
        return np.array(values) - self.expected(distribution, outputs)

    def estimate(
        self, distribution: TargetDistribution, outputs: Outputs, level: float
    ) -> Interval:
        value = self.expected(distribution, outputs)
        if np.isnan(value):
            return UNDEFINED
        deviations = self.deviations(distribution, outputs)
        if np.isnan(deviations).all():
            return Interval(value, *self.bounds)
        return self.around(value, *margins_of(deviations, level))

    def around(self, value: float, down: Any, up: Any) -> Interval:
        return Interval(*np.clip([value, value + down, value + up], *self.bounds).tolist())

    def batch_bounds(
        self, value: float, labelled: int, rows: int, level: float, selection_gap: float
    ) -> tuple[float, float] | None:
        """What its value on some rows says of the whole batch, where there is a closed form.

        `selection_gap` is by how much the whole batch is expected to exceed that value.
        """
        return None


class TalliedMetric(Metric):
    """A function of a few sums over the rows, such as a confusion matrix.

    The same function takes the labels' tally, the expected one, and a stack of plausible ones.
    """

    kind: ClassVar[Any]  # of tally. Its `of` makes one from targets and outputs

    @abstractmethod
    def of(self, tally: Any) -> Any: ...

    def __call__(self, targets: np.ndarray, outputs: Outputs) -> float:
        return float(self.of(self.kind.of(targets, outputs)))

    def expected(self, distribution: TargetDistribution, outputs: Outputs) -> float:
        if (forecast := distribution.forecast(self.kind)) is None:
            return super().expected(distribution, outputs)
        return float(self.of(forecast.expected))

    def deviations(self, distribution: TargetDistribution, outputs: Outputs) -> np.ndarray:
        if (forecast := distribution.forecast(self.kind)) is None:
            return super().deviations(distribution, outputs)
        return self.of(forecast.plausible) - self.of(forecast.centre)


def ratio(numerator: Any, denominator: Any, least: float = 0.5) -> np.ndarray:
    """NaN where the denominator is below `least`: by default, less than half a row."""
    return numerator / np.where(denominator >= least, denominator, np.nan)


def mean_of_defined(values: np.ndarray) -> np.ndarray:
    return ratio(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1))
