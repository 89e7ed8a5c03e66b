"""Aggregate: learn the chance that a row is correct from its signals and its group's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlflow_autoeval.estimators.dal import network, settings
from mlflow_autoeval.estimators.dal.network import Network
from mlflow_autoeval.estimators.dal.signals import Signals


@dataclass(frozen=True)
class Example:
    """A group of labelled rows from the meta-set of this number."""

    signals: Signals
    correct: np.ndarray
    set_number: int
    weight: float


def hidden_from(set_number: int) -> np.ndarray:
    """Which members never see a meta-set: one of each half of the ensemble."""
    return np.arange(settings.MEMBERS) % 4 == set_number // 2 % 4


def fit_ensemble(
    examples: Sequence[Example], rng: np.random.Generator, without: Collection[str] = ()
) -> Network:
    """`without` names families of signals to leave out."""
    first = examples[0].signals
    families = np.array([name.partition("/")[0] for name in first.names])
    of_group = np.arange(len(families)) >= len(first.rows)
    scales = np.ones((settings.MEMBERS, len(families)), np.float32)
    scales[:, of_group] = 0 if "group" in without else settings.GROUP_SIGNAL_SCALE
    scales[:, np.isin(families, [*settings.HIDDEN_FAMILIES, *without])] = 0
    if "auxiliary" in families:
        scales[: settings.PLAIN_MEMBERS, np.isin(families, settings.TRAINED_FAMILIES)] = 0
    weights = [np.where(hidden_from(each.set_number), 1e-9, each.weight) for each in examples]
    sizes = [len(each.correct) for each in examples]
    steps = int(np.clip(sum(sizes) // 20, 200, settings.MEMBER.steps))
    return network.train(
        np.vstack([each.signals.matrix() for each in examples]),
        np.concatenate([each.correct for each in examples], dtype=np.float32),
        1,
        replace(settings.MEMBER, steps=steps),
        rng,
        row_weights=np.repeat(weights, sizes, axis=0).T,
        input_scales=scales,
        input_noise=np.where(of_group, settings.GROUP_SIGNAL_NOISE, 0).astype(np.float32),
    )


def members_proba(ensemble: Network, signals: Signals) -> np.ndarray:
    """(N, members): each member's chance that each row is correct."""
    return ensemble.predict_proba(signals.matrix())[..., 0].T
