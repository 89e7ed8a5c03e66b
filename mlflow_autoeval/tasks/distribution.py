"""What an estimator believes of each row's true target. Metrics are computed from it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

TALLY_DRAWS = 400
_HIGHEST_DRAWN_LEVEL = 0.96  # a few hundred draws say little of tails beyond it


@dataclass(frozen=True)
class ReportSection:
    """A Jinja template, by its path in this package, and the values that it gets as `section`."""

    template: str
    values: Mapping[str, Any]


@dataclass(frozen=True)
class Doubt:
    """How far a distribution may itself be wrong, as standard deviations.

    `below` and `above` are of the model's performance as a whole, and `tilt` of the balance within
    it. Sampling the batch and the reference together is as noisy as a batch of `rows`.
    """

    rows: float = np.inf
    below: float = 0
    above: float = 0
    tilt: float = 0

    @classmethod
    def of_sampling(cls, rows: float, reference_rows: float) -> "Doubt":
        return cls(1 / (1 / rows + 1 / reference_rows))

    def shifts(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Of the performance. They are stratified, so that few draws give steady quantiles."""
        normal = ndtri((rng.permutation(count) + rng.random(count)) / count)
        return normal * np.where(normal < 0, self.below, self.above)


@dataclass(frozen=True)
class Forecast:
    """A tally of the batch: as `expected`, and a stack of `plausible` ones about `centre`.

    Those two may be of rows that were pooled for speed, so only their difference counts.
    """

    expected: Any
    centre: Any
    plausible: Any


@dataclass(frozen=True)
class TargetDistribution(ABC):
    """Rows are in the order of the batch's outputs. `per_row` names the fields that follow them.

    Only `draw` is needed for an estimate.
    """

    per_row: ClassVar[tuple[str, ...]]
    doubt: Doubt = field(default=Doubt(), kw_only=True)

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """A possible target for each row."""

    def shifted(self, shift: float, rng: np.random.Generator) -> Self:
        """As it would be if its doubt came true, with one of `Doubt.shifts`."""
        return self

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in self.per_row})

    def forecast(self, kind: type) -> Forecast | None:
        """Where it has a closed form for this kind of tally, which spares the draws."""
        return None

    def loss_deviations(self) -> np.ndarray:
        """How much each row's label would tell. A spot check draws rows by it."""
        return np.ones(len(getattr(self, self.per_row[0])))

    def row_columns(self) -> dict[str, Any]:
        """What to log of each row."""
        return {}

    def tables(self, level: float) -> dict[str, pd.DataFrame]:
        """Further tables to log, by name."""
        return {}

    def most_doubtful(self, count: int) -> dict[int, list[str]]:
        """The rows that the model most likely got wrong, each with a few lines about it."""
        return {}

    def report_section(self, level: float) -> ReportSection | None:
        return None


def margins_of(deviations: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """How far down and up the draws along the first axis reach. Undefined ones count as 0."""
    drawn = min(level, _HIGHEST_DRAWN_LEVEL)
    known = np.nan_to_num(deviations, nan=0, posinf=0, neginf=0)
    low, high = np.quantile(known, [0.5 - drawn / 2, 0.5 + drawn / 2], axis=0)
    stretch = ndtri(0.5 + level / 2) / ndtri(0.5 + drawn / 2)
    return stretch * np.minimum(low, 0), stretch * np.maximum(high, 0)
