"""A metric, defined once on targets and outputs. Every other use of it follows from that."""

from abc import ABC, abstractmethod

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.tasks.distribution import TargetDistribution

_DRAWS = 20


class Metric(ABC):
    """`name` goes into the logged keys, and `title` into sentences."""

    name: str
    title: str
    greater_is_better: bool = True
    bounds: tuple[float, float] = (0.0, 1.0)

    @abstractmethod
    def __call__(self, targets: np.ndarray, outputs: Outputs) -> float:
        """Its value on labelled rows."""

    def expected(self, distribution: TargetDistribution, outputs: Outputs) -> float:
        """Its mean over targets drawn from the distribution. Override it with any closed form."""
        rng = np.random.default_rng(0)
        return float(np.mean([self(distribution.draw(rng), outputs) for _ in range(_DRAWS)]))

    def batch_bounds(
        self, value: float, labelled: int, rows: int, level: float, selection_gap: float
    ) -> tuple[float, float]:
        """What its value on some rows says of the whole batch. By default, nothing.

        `selection_gap` is by how much the other rows are expected to exceed that value.
        """
        return self.bounds

    def tolerance(self, reference: float) -> float:
        """How much worse than the reference is still fine, where the user set no limit."""
        return 0.05 if self.is_fraction else 0.1 * abs(reference)

    @property
    def keys(self) -> tuple[str, str, str]:
        """Under which its estimate, lower bound and upper bound are logged."""
        return f"estimated_{self.name}", f"{self.name}_lower", f"{self.name}_upper"

    def as_gain(self, value: float) -> float:
        """With the sign that makes more better."""
        return value if self.greater_is_better else -value

    @property
    def is_fraction(self) -> bool:
        return self.bounds == (0, 1)

    def format(self, value: float) -> str:
        if self.is_fraction:
            return f"{value:.1%}"
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"

    def format_difference(self, difference: float) -> str:
        return f"{100 * difference:.1f} points" if self.is_fraction else self.format(difference)
