"""Aggregate: learn the chance that a row is right from its signals and its group's."""

from collections.abc import Collection, Sequence

import numpy as np

from mlflow_autoeval.methods.dal import network
from mlflow_autoeval.methods.dal.signals import Signals
from mlflow_autoeval.methods.method import State

MEMBERS = 8
# Trained opinions are at their best on the shifts that they were trained on, so meta-sets flatter
# them. The first, plain members do without, and the members' disagreement widens the interval.
PLAIN_MEMBERS = 3
_TRAINED_FAMILIES = ("witness", "head", "pooled", "stacked")
_MEMBERS_WITHOUT_STACKER = 5


def held_out_members(set_numbers: np.ndarray) -> np.ndarray:
    """(members, sets): each meta-set is hidden from one member of each half of the ensemble."""
    return np.arange(MEMBERS)[:, None] % 4 == set_numbers // 2 % 4


def learn_correctness(
    groups: Sequence[Signals],
    correct: Sequence[np.ndarray],
    set_numbers: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
    without: Collection[str] = (),
) -> State:
    """`set_numbers` gives each group's meta-set. `without` names families to leave out."""
    families = np.array([name.partition("/")[0] for name in groups[0].names])
    of_group = np.arange(len(families)) >= len(groups[0].rows)
    # There are far fewer groups than rows, so group signals start small and are blurred.
    scales = np.tile(np.where(of_group, 0.3, 1), (MEMBERS, 1)).astype(np.float32)
    scales[:, np.isin(families, list(without))] = 0
    if "group" in without:
        scales[:, of_group] = 0
    if "witness" in families:
        scales[:PLAIN_MEMBERS, np.isin(families, _TRAINED_FAMILIES)] = 0
    scales[:_MEMBERS_WITHOUT_STACKER, families == "stacked"] = 0
    seen = np.repeat(
        ~held_out_members(set_numbers) * weights, [len(each) for each in correct], axis=1
    )
    return network.train(
        np.vstack([group.matrix() for group in groups]),
        np.concatenate(correct),
        outputs=1,
        hidden=24,
        steps=int(np.clip(seen.shape[1] // 20, 200, 2500)),
        decay=0.1,
        rng=rng,
        row_weights=seen + 1e-9,
        input_scales=scales,
        jitter=np.float32(0.15) * of_group,
    )


def chance_right(state: State, signals: Signals) -> np.ndarray:
    """(members, N)"""
    return network.predict(state, signals.matrix())[..., 0]
