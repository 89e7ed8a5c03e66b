"""Divide: signals for each row, and for the group of rows that it came with.

A name is "family/detail". Families are what ensemble members and the ablation leave out.
"""

from dataclasses import dataclass

import numpy as np

from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.methods.buckets import shift_from
from mlflow_autoeval.methods.dal import opinions as ask
from mlflow_autoeval.methods.dal.opinions import Opinions
from mlflow_autoeval.methods.dal_f import feature_summary
from mlflow_autoeval.methods.method import State, within
from mlflow_autoeval.methods.probabilities import confidence

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Signals:
    """`distances` judge only how familiar a group is. As inputs they mistake new for wrong."""

    rows: Columns
    group: dict[str, float]
    distances: dict[str, float]
    classes: np.ndarray  # (N, K): the best guess at each row's true class

    @property
    def names(self) -> list[str]:
        return [*self.rows, *self.group]

    @property
    def mean_confidence(self) -> float:
        return self.group["confidence/probability mean"]

    def matrix(self) -> np.ndarray:
        context = np.broadcast_to(list(self.group.values()), (len(self.classes), len(self.group)))
        return np.column_stack([*self.rows.values(), context]).astype(np.float32)


def row_signals(state: State, outputs: Outputs, opinions: Opinions) -> Columns:
    """The signals that need neither other rows nor a search of the reference."""
    predicted, calibrated = outputs.predicted, opinions["model"]
    runner_up, best = np.partition(outputs.log_probs, -2, axis=1)[:, -2:].T
    decided = (np.arange(len(predicted)), predicted)
    # It is negative for a decision against the top score.
    lead = np.where(
        outputs.log_probs[decided] < best, outputs.log_probs[decided] - best, best - runner_up
    )
    columns = {
        "confidence/odds": _log_odds(calibrated[decided], 1e-3),
        "confidence/probability": calibrated[decided],
        "confidence/margin": np.sign(lead) * np.log1p(np.abs(lead) / state["temperature"]),
        "confidence/entropy": -np.einsum("nk,nk->n", calibrated, np.log(calibrated)),
    }
    for name in opinions.keys() - {"model"}:
        columns |= _support(name, opinions[name], predicted)
    return dict(sorted(columns.items()))


def group_signals(state: State, outputs: Outputs, opinions: Opinions) -> Signals:
    predicted, calibrated, prior = outputs.predicted, opinions["model"], state["prior"]
    pooled, shares = ask.pooled(opinions), calibrated.mean(axis=0)
    own_mix, ease = ask.for_own_mix(pooled, prior), 0.1 / len(prior)
    rows = row_signals(state, outputs, opinions)
    rows |= _support("balanced", ask.balanced(calibrated, prior), predicted)
    rows |= _support("pooled", pooled, predicted) | _support(
        "pooled", own_mix, predicted, "own mix "
    )
    if stacker := within("stacker", state):
        stacked = ask.stacked(stacker, opinions)
        own_mix = ask.for_own_mix(stacked, prior)
        rows |= _support("stacked", stacked, predicted) | _support(
            "stacked", own_mix, predicted, "own mix "
        )
    rows["pooled/share ratio"] = np.log((pooled.mean(axis=0) + ease) / (shares + ease))[predicted]
    rows["class mix/share ratio"] = np.log(
        np.bincount(predicted)[predicted] / len(predicted) / prior[predicted]
    )
    group = {
        "class mix/distance": np.abs(shares - prior).sum() / 2,
        "class mix/largest share": shares.max(),
        "buckets/confidence": np.log1p(
            shift_from(within("confidence", state), confidence(outputs))
        ),
        "buckets/rows": len(predicted) ** -0.5,
    }
    distances = {"logit size": np.log(outputs.log_probs.std(axis=1).mean() + 1e-3)}
    if "bank" in state:
        embedded = ask.embed(state, outputs)
        recentred = embedded - embedded.mean(axis=0)
        rows["neighbours/votes"], nearness = ask.neighbour_votes(state, embedded, predicted)
        rows["neighbours/recentred votes"], rows["neighbours/recentred nearness"] = (
            ask.neighbour_votes(state, recentred, predicted)
        )
        for name in ("neighbours/votes", "neighbours/recentred votes"):
            rows[f"{name} odds"] = _log_odds(rows[name], 0.05)
        group["buckets/features"] = np.log1p(
            shift_from(within("feature", state), feature_summary(outputs))
        )
        size = np.linalg.norm(embedded, axis=1).mean() + 1e-9
        distances |= {
            "nearness to the reference": nearness.mean(),
            "feature size": np.log(size),
            "variety": np.log(np.linalg.norm(recentred, axis=1).mean() / size + 1e-2),
        }
    group |= {f"{name} mean": values.mean() for name, values in rows.items()}
    return Signals(rows, group, distances, own_mix)


def _support(family: str, opinion: np.ndarray, predicted: np.ndarray, detail: str = "") -> Columns:
    """How far an opinion backs the prediction, and how sure it is of its own favourite."""
    backing = opinion[np.arange(len(predicted)), predicted]
    return {
        f"{family}/{detail}odds": _log_odds(backing, 3e-3),
        f"{family}/{detail}probability": backing,
        f"{family}/{detail}certainty": opinion.max(axis=1),
    }


def _log_odds(probability: np.ndarray, ease: float) -> np.ndarray:
    return np.log((probability + ease) / (1 - probability + ease))
