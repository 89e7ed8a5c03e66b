"""What labels say of a batch's accuracy, even where only some rows have one."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv


@dataclass(frozen=True)
class Actual:
    """The labelled rows' accuracy, their count, and bounds on the whole batch's accuracy."""

    accuracy: float
    lower: float
    upper: float
    labels: int

    @classmethod
    def of(cls, right: int, labels: int, rows: int, level: float, gap: float = 0) -> "Actual":
        """`gap` is how much more often than the labelled rows the others are expected to be right.

        Labels often exist only for flagged or approved cases, so the bounds allow for that gap.
        """
        accuracy = right / labels
        if labels == rows:
            return cls(accuracy, accuracy, accuracy, labels)
        # Clopper and Pearson's interval, at the size that sampling without replacement is worth.
        size = labels * (rows - 1) / (rows - labels)
        hits, misses, tail = accuracy * size, (1 - accuracy) * size, (1 - level) / 2
        lower = betaincinv(hits, misses + 1, tail) if hits else 0.0
        upper = betaincinv(hits + 1, misses, 1 - tail) if misses else 1.0
        shift = gap * (rows - labels) / rows
        possible = (right / rows, (right + rows - labels) / rows)
        lower, upper = np.clip([lower + min(shift, 0), upper + max(shift, 0)], *possible)
        return cls(accuracy, float(lower), float(upper), labels)

    def metrics(self) -> dict[str, float]:
        figures = {"actual_accuracy": self.accuracy, "labels": float(self.labels)}
        if self.lower == self.upper:
            return figures
        return figures | {"actual_accuracy_lower": self.lower, "actual_accuracy_upper": self.upper}
