"""What a metric is called, which way is better, and how its values are shown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Interval:
    """All three are NaN where the metric is undefined."""

    value: float
    lower: float
    upper: float

    @property
    def is_defined(self) -> bool:
        return not np.isnan(self.value)

    @property
    def width(self) -> float:
        return self.upper - self.lower

    def excludes(self, other: "Interval") -> bool:
        return self.upper < other.lower or self.lower > other.upper


UNDEFINED = Interval(np.nan, np.nan, np.nan)


class MetricSpec:
    """`name` goes into the logged keys, and `title` into sentences."""

    name: str
    title: str
    greater_is_better: bool = True
    bounds: tuple[float, float] = (0.0, 1.0)

    @staticmethod
    def of_record(record: dict[str, Any]) -> "MetricSpec":
        spec = MetricSpec()
        vars(spec).update(record, bounds=tuple(record["bounds"]))
        return spec

    def record(self) -> dict[str, Any]:
        """Enough to judge logged values by, when a user's function is no longer at hand."""
        return {key: getattr(self, key) for key in ("name", "title", "greater_is_better", "bounds")}

    def worsening(self, reference: float, drop: float) -> float:
        """What `max_drop` allows: points of a fraction, and else a share of the reference."""
        return drop if self.is_fraction else drop * abs(reference)

    def tolerance(self, reference: float) -> float:
        """How much worse than the reference is still fine, where the user set no limit."""
        return self.worsening(reference, 0.05 if self.is_fraction else 0.2)

    @property
    def keys(self) -> tuple[str, str, str]:
        """Under which its estimate, lower bound and upper bound are logged."""
        return f"estimated_{self.name}", f"{self.name}_lower", f"{self.name}_upper"

    def figures(self, interval: Interval) -> dict[str, float]:
        values = (interval.value, interval.lower, interval.upper)
        return {k: v for k, v in zip(self.keys, values, strict=True) if np.isfinite(v)}

    def as_gain(self, value: Any) -> Any:
        """With the sign that makes more better."""
        return value if self.greater_is_better else -value

    @property
    def is_fraction(self) -> bool:
        return self.bounds == (0, 1)

    def format(self, value: float) -> str:
        if np.isnan(value):
            return "undefined"
        if self.is_fraction:
            return f"{value:.1%}"
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    def format_difference(self, difference: float) -> str:
        return f"{100 * difference:.1f} points" if self.is_fraction else self.format(difference)


def figures_of(
    metrics: Iterable[MetricSpec], intervals: Mapping[str, Interval]
) -> dict[str, float]:
    """Estimates and their bounds, under their logged keys."""
    found = (each.figures(intervals[each.name]) for each in metrics if each.name in intervals)
    return {key: value for figures in found for key, value in figures.items()}
