"""Divide a signal into the reference's buckets, and sum how far a batch's shares have moved."""

from dataclasses import dataclass

import numpy as np

from mlflow_autoeval.options import Options

_EMPTY_SHARE = 1e-4


def bucket_edges(values: np.ndarray, buckets: int, binning: str) -> np.ndarray:
    """The inner edges; the outer buckets are open. Edges that tie are merged."""
    steps = np.arange(1, buckets) / buckets
    if binning == "equal-width":
        return np.unique(values.min() + steps * np.ptp(values))
    return np.unique(np.quantile(values, steps))


def bucket_shares(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A value on an edge belongs to the bucket above it."""
    buckets = np.searchsorted(edges, values, side="right")
    return np.bincount(buckets, minlength=len(edges) + 1) / len(values)


def bucket_shift(reference_shares: np.ndarray, shares: np.ndarray) -> float:
    """The population stability index."""
    before, after = (np.maximum(s, _EMPTY_SHARE) for s in (reference_shares, shares))
    return float(((before - after) * np.log(before / after)).sum())


@dataclass(frozen=True)
class Buckets:
    edges: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, options: Options) -> "Buckets":
        edges = bucket_edges(values, options.buckets, options.binning)
        return cls(edges, bucket_shares(values, edges))

    def shift(self, values: np.ndarray) -> float:
        return bucket_shift(self.shares, bucket_shares(values, self.edges))
