"""The sampling variance of any statistic, from leaving out one group of rows at a time."""

from collections.abc import Callable

import numpy as np

GROUPS = 40


def jackknife_variance(statistic: Callable[[np.ndarray], float], rows: int) -> float:
    """`statistic` takes a mask of the rows to keep. If it needs some of them, this is infinite."""
    count = min(rows, GROUPS)
    groups = np.arange(rows) % count
    values = np.array([statistic(groups != group) for group in range(count)])
    return np.inf if np.isnan(values).any() else float((count - 1) * values.var())
