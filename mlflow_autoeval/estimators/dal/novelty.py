"""How like the meta-sets a batch is, and so how far their errors speak for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from mlflow_autoeval.estimators.dal.signals import Signals

_NEAREST = 3
_PHRASES = {
    "confidence": "the model's confidence",
    "buckets": "its bucket shift",
    "class mix": "its mix of predicted classes",
}


@dataclass(frozen=True)
class Novelty:
    """`score` is 1 for a batch as far from the meta-sets as the most isolated are from the rest."""

    score: float
    similarity: np.ndarray  # to each meta-set; it sums to 1
    main_cause: str


@dataclass(frozen=True)
class NoveltyDetector:
    """Each meta-set's group signals, divided by `scale`."""

    profiles: np.ndarray
    scale: np.ndarray
    far: float

    @classmethod
    def fit(cls, sets: Sequence[Signals]) -> "NoveltyDetector":
        profiles = np.array([list(_profile(each).values()) for each in sets])
        scale = profiles.std(axis=0) + 0.02
        # The few distances must not be outvoted by the many signals.
        scale[-len(sets[0].distances) :] /= 2
        scaled = profiles / scale
        index = NearestNeighbors(n_neighbors=min(_NEAREST, len(sets) - 1)).fit(scaled)
        gaps, _ = index.kneighbors()
        return cls(scaled, scale, float(np.quantile(gaps.mean(axis=1), 0.97)) + 1e-6)

    def novelty(self, groups: Sequence[Signals], fullness: float) -> Novelty:
        """`fullness` is below 1 for a batch smaller than a meta-set, which is far off by chance."""
        point = np.mean([list(_profile(each).values()) for each in groups], axis=0) / self.scale
        distances = np.linalg.norm(self.profiles - point, axis=1)
        ranked = np.sort(distances)
        bandwidth = ranked[min(len(ranked) // 16 + 3, len(ranked) - 1)] - ranked[0] + 1e-9
        weights = np.exp(-(((distances - ranked[0]) / bandwidth) ** 2))
        gaps = np.abs(self.profiles[distances.argmin()] - point)
        name = list(_profile(groups[0]))[gaps.argmax()]
        family, _, detail = name.partition("/")
        cause = _PHRASES.get(family, "how far second opinions agree") if detail else f"its {name}"
        score = ranked[:_NEAREST].mean() / self.far * fullness**0.5
        return Novelty(float(score), weights / weights.sum(), cause)


def _profile(signals: Signals) -> dict[str, float]:
    group = {name: value for name, value in signals.group.items() if name != "size/rows"}
    return group | signals.distances
