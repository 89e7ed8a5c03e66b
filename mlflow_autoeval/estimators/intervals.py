"""Turn an estimate and its sources of error into an interval."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri


def accuracy_interval(
    estimate: float, variance: float, rows: float, level: float, unseen: Sequence[float] = (0, 0)
) -> tuple[float, float]:
    """Bounds on the batch's own accuracy.

    `unseen` holds further standard deviations, for below and above the estimate.
    """
    z = float(ndtri(0.5 + level / 2))
    # Accuracy moves in steps of one row, which a normal curve misses in a small batch.
    continuity_correction = 1 / (rows + 1) if rows > 1 else 1
    half_width = z * np.sqrt(variance) + continuity_correction
    below, above = np.hypot(half_width, z * np.array(unseen))
    return max(0.0, float(estimate - below)), min(1.0, float(estimate + above))


def beyond_noise(residuals: np.ndarray, noise: np.ndarray, weights: np.ndarray) -> float:
    """The weighted mean squared residual, less what sampling alone explains."""
    return max(0.0, float(np.average(residuals**2 - noise, weights=weights)))
