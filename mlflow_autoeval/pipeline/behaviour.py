"""Recognise a model by what it does, since names and weights can stay while that changes."""

import logging
from collections.abc import Sequence

import numpy as np

from mlflow_autoeval.data.rows import Batch
from mlflow_autoeval.errors import is_outage
from mlflow_autoeval.modalities.runner import Runner
from mlflow_autoeval.tasks.task import Task

_logger = logging.getLogger(__name__)
_TOLERANCE = 0.02  # of the figures' spread; another device or half precision moves them by less

Behaviour = Sequence[Sequence[float]]  # for each row, its decision and a sum of its scores


def observe_behaviour(runner: Runner, task: Task, batch: Batch | None = None) -> Behaviour | None:
    """By default on made-up rows. None where there is no model, or where it refuses the rows."""
    rng = np.random.RandomState(0)  # unlike a Generator's, its stream is the same in every NumPy
    try:
        batch = runner.format.made_up(rng) if batch is None else batch
        if batch is None:
            return None
        outputs = task.read_outputs(runner.raw_outputs(batch))
    except Exception as error:  # the model's own code runs here, and may raise anything
        if is_outage(error):
            raise
        _logger.debug("The model refuses the rows: %s", error)
        return None
    scores = task.comparable_scores(outputs)
    weights = 0.5 + rng.random_sample(size=(scores.shape[1],))
    weights[1::2] *= -1
    decided = np.full(len(outputs), -1)
    # A decision that rounding could turn says nothing.
    for row in np.flatnonzero(task.margins(outputs) > _TOLERANCE):
        decided[row] = outputs.predictions[row].sum()  # of several labels, how many
    return np.column_stack([decided, scores @ weights]).tolist()


def behaves_alike(one: Behaviour, other: Behaviour | None) -> bool:
    if other is None or len(one) != len(other):
        return False
    decided, sums = np.transpose(one)
    other_decided, other_sums = np.transpose(other)
    same_decisions = (decided == other_decided) | (decided < 0) | (other_decided < 0)
    allowed = _TOLERANCE * np.abs(sums - sums.mean()).mean() + 1e-3 * (1 + np.abs(sums).max())
    return bool(same_decisions.all() and np.abs(sums - other_sums).max() <= allowed)
