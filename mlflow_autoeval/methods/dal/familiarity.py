"""How like the meta-sets a batch is, and so how far their errors speak for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from mlflow_autoeval.methods.dal.signals import Signals
from mlflow_autoeval.methods.method import State

_NEAREST = 3
_COMPARED_SETS = 2000
_PHRASES = {
    "confidence": "the model's confidence",
    "buckets": "its bucket shift",
    "class mix": "its mix of predicted classes",
}


@dataclass(frozen=True)
class Familiarity:
    """`novelty` is 1 for a batch as far from the meta-sets as the loneliest are from the rest."""

    similarity: np.ndarray
    novelty: float
    strangest: str


def profile(signals: Signals) -> dict[str, float]:
    group = {name: value for name, value in signals.group.items() if name != "buckets/rows"}
    return group | signals.distances


def learn_familiarity(sets: Sequence[Signals]) -> State:
    profiles = np.array([list(profile(each).values()) for each in sets])
    scale = profiles.std(axis=0) + 0.02
    # The few distances must not be outvoted by the many signals.
    scale[-len(sets[0].distances) :] /= 2
    scaled = profiles / scale
    gaps = np.sort(cdist(scaled[:_COMPARED_SETS], scaled), axis=1)[:, 1 : _NEAREST + 1].mean(axis=1)
    return {"profiles": scaled, "scale": scale, "far": np.quantile(gaps, [0.97]) + 1e-6}


def familiarity(state: State, groups: Sequence[Signals], fullness: float) -> Familiarity:
    """`fullness` is below 1 for a batch smaller than a meta-set, which is far off by chance."""
    point = np.mean([list(profile(each).values()) for each in groups], axis=0) / state["scale"]
    distances = np.linalg.norm(state["profiles"] - point, axis=1)
    ranked = np.sort(distances)
    reach = ranked[min(len(ranked) // 16 + 3, len(ranked) - 1)] - ranked[0] + 1e-9
    weights = np.exp(-(((distances - ranked[0]) / reach) ** 2))
    name = list(profile(groups[0]))[np.abs(state["profiles"][distances.argmin()] - point).argmax()]
    family, _, detail = name.partition("/")
    phrase = _PHRASES.get(family, "how far second opinions agree") if detail else f"its {name}"
    novelty = ranked[:_NEAREST].mean() / state["far"][0] * fullness**0.5
    return Familiarity(weights / weights.sum(), float(novelty), phrase)
