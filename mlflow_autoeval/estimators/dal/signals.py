"""Divide: signals for each row, and for the group of rows that it came with.

A name is "family/detail". Families are what ensemble members and the ablation leave out. Stored
networks take the signals in this order.
"""

from dataclasses import dataclass

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.dal.class_mix import balanced, under_own_mix
from mlflow_autoeval.estimators.dal.feature_space import FeatureSpace
from mlflow_autoeval.estimators.dal.opinions import Fold, Opinions, pooled
from mlflow_autoeval.estimators.row_statistics import confidence, feature_summary

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Signals:
    """`distances` judge only how familiar a group is. As inputs they mistake new for wrong."""

    rows: Columns
    group: dict[str, float]
    distances: dict[str, float]
    class_proba: np.ndarray  # (N, K): the best guess at each row's true class

    @property
    def names(self) -> list[str]:
        return [*self.rows, *self.group]

    @property
    def mean_confidence(self) -> float:
        return self.group["confidence/probability mean"]

    def matrix(self) -> np.ndarray:
        context = np.broadcast_to(
            list(self.group.values()), (len(self.class_proba), len(self.group))
        )
        return np.column_stack([*self.rows.values(), context]).astype(np.float32)


def row_signals(fold: Fold, outputs: Outputs, opinions: Opinions) -> Columns:
    """The signals that need neither other rows nor a search of the reference."""
    calibrated = opinions["model"]
    predicted = (np.arange(len(outputs)), outputs.predictions)
    runner_up, best = np.partition(outputs.log_probs, -2, axis=1)[:, -2:].T
    own = outputs.log_probs[predicted]
    margin = np.where(own < best, own - best, best - runner_up)  # negative against the top score
    columns = {
        "confidence/entropy": -np.einsum("nk,nk->n", calibrated, np.log(calibrated)),
        "confidence/margin": np.sign(margin) * np.log1p(np.abs(margin) / fold.temperature),
        "confidence/odds": _log_odds(calibrated[predicted], 1e-3),
        "confidence/probability": calibrated[predicted],
    }
    for name, opinion in opinions.items():
        if name != "model":
            columns.update(sorted(_support(f"{name}/", opinion, outputs).items()))
    return columns


def group_signals(fold: Fold, outputs: Outputs, opinions: Opinions) -> Signals:
    predictions = outputs.predictions
    calibrated = opinions["model"]
    shares = calibrated.mean(axis=0)
    rows = row_signals(fold, outputs, opinions)
    rows |= _support("balanced/", balanced(calibrated, fold.prior), outputs)
    combined = pooled(opinions)
    class_proba = under_own_mix(combined, fold.prior)
    rows |= _support("pooled/", combined, outputs)
    rows |= _support("pooled/own mix ", class_proba, outputs)
    smoothing = 0.1 / len(shares)
    pooled_ratios = (combined.mean(axis=0) + smoothing) / (shares + smoothing)
    rows["pooled/share ratio"] = np.log(pooled_ratios)[predictions]
    predicted_shares = np.bincount(predictions)[predictions] / len(predictions)
    rows["class mix/share ratio"] = np.log(predicted_shares / fold.prior[predictions])
    group = {
        "class mix/distance": np.abs(shares - fold.prior).sum() / 2,
        "class mix/largest share": shares.max(),
        "buckets/confidence": np.log1p(fold.confidence_buckets.shift(confidence(outputs))),
        "size/rows": len(predictions) ** -0.5,
    }
    distances = {"logit size": np.log(outputs.log_probs.std(axis=1).mean() + 1e-3)}
    if fold.features is not None:
        group["buckets/features"] = np.log1p(fold.features.buckets.shift(feature_summary(outputs)))
        neighbour_rows, feature_distances = _neighbour_signals(fold.features, outputs)
        rows |= neighbour_rows
        distances |= feature_distances
    group |= {f"{name} mean": values.mean() for name, values in rows.items()}
    return Signals(rows, group, distances, class_proba)


def _neighbour_signals(space: FeatureSpace, outputs: Outputs) -> tuple[Columns, dict[str, float]]:
    points = space.projection.transform(outputs.features)
    recentred = points - points.mean(axis=0)
    # One search, since scikit-learn's checks cost more than a small one does.
    found = space.votes(np.vstack([points, recentred]), np.tile(outputs.predictions, 2))
    votes, recentred_votes = np.split(found[0], 2)
    cosines, recentred_cosines = np.split(found[1], 2)
    rows = {
        "neighbours/votes": votes,
        "neighbours/recentred votes": recentred_votes,
        "neighbours/recentred nearness": recentred_cosines,
        "neighbours/votes odds": _log_odds(votes, 0.05),
        "neighbours/recentred votes odds": _log_odds(recentred_votes, 0.05),
    }
    size = np.linalg.norm(points, axis=1).mean() + 1e-9
    distances = {
        "nearness to the reference": cosines.mean(),
        "feature size": np.log(size),
        "variety": np.log(np.linalg.norm(recentred, axis=1).mean() / size + 1e-2),
    }
    return rows, distances


def _support(prefix: str, opinion: np.ndarray, outputs: Outputs) -> Columns:
    """An opinion's probability of the predicted class, and of its own favourite."""
    probability = opinion[np.arange(len(outputs)), outputs.predictions]
    return {
        f"{prefix}odds": _log_odds(probability, 3e-3),
        f"{prefix}probability": probability,
        f"{prefix}certainty": opinion.max(axis=1),
    }


def _log_odds(probability: np.ndarray, smoothing: float) -> np.ndarray:
    return np.log((probability + smoothing) / (1 - probability + smoothing))
