"""What an evaluator says about a batch."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Breakdown:
    """`dal`'s view of single rows and classes. Row arrays are in the batch's content order."""

    right: np.ndarray  # (N,) each row's chance of being right
    confusion: np.ndarray  # (K, K) expected rows, true class by predicted class
    similarity: np.ndarray  # (sets,) how much the batch resembles each meta-set; sums to 1
    looks_like: list[str]  # the shifts that it shows most signs of
    position: float  # mean calibrated confidence, which places the batch among the meta-sets
    confidence_shares: np.ndarray  # the batch's share of each confidence bucket

    def per_class(self) -> pd.DataFrame:
        hits, actual, called = (
            self.confusion.diagonal(),
            self.confusion.sum(1),
            self.confusion.sum(0),
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            return pd.DataFrame(
                {
                    "share": actual / actual.sum(),
                    "precision": hits / called,
                    "recall": np.where(actual >= 0.5, hits / actual, np.nan),
                    "f1": np.where(actual + called >= 0.5, 2 * hits / (actual + called), np.nan),
                }
            )


@dataclass(frozen=True)
class Estimate:
    """Accuracies are fractions. `unfamiliar` says why the batch is unlike every meta-set."""

    accuracy: float
    lower: float
    upper: float
    unfamiliar: str | None = None
    statistics: dict[str, float] = field(default_factory=dict)
    breakdown: Breakdown | None = None
