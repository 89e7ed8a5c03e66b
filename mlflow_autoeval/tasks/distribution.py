"""What an estimator believes of each row's true target. Metrics are computed from it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class ReportSection:
    """A Jinja template, by its path in this package, and the values that it gets as `section`."""

    template: str
    values: Mapping[str, Any]


class TargetDistribution(ABC):
    """Rows are in the order of the batch's outputs. Only `draw` is needed for an estimate."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """A possible target for each row."""

    def row_columns(self) -> dict[str, Any]:
        """What to log of each row."""
        return {}

    def tables(self) -> dict[str, pd.DataFrame]:
        """Further tables to log, by name."""
        return {}

    def most_doubtful(self, count: int) -> dict[int, list[str]]:
        """The rows that the model most likely got wrong, each with a few lines about it."""
        return {}

    def report_section(self) -> ReportSection | None:
        return None
