"""How far a model goes by each column, found by shuffling one at a time."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.errors import is_outage
from mlflow_autoeval.modalities.runner import Runner
from mlflow_autoeval.modalities.table.format import TableFormat
from mlflow_autoeval.tasks.task import Task

_logger = logging.getLogger(__name__)
_MOST_COLUMNS = 300  # the work grows with their square, and one among more counts for little
_ROWS = 256


def with_importances(rows: Rows, runner: Runner, task: Task) -> TableFormat:
    """Each feature's share of the change in the scores. It is 0 for one that the model ignores."""
    table = rows.format
    assert isinstance(table, TableFormat)
    if len(table.features) > _MOST_COLUMNS:
        return table
    frame = rows.subset(slice(_ROWS)).batch().reset_index(drop=True)
    moved = frame.iloc[np.roll(frame.index, 1)].reset_index(drop=True)

    def scores(batch: pd.DataFrame) -> np.ndarray:
        return task.comparable_scores(task.read_outputs(runner.raw_outputs(batch)))

    changes = {}
    before = scores(frame)
    for name in (column["name"] for column in table.features):
        if frame[name].equals(moved[name]):  # nothing was tried, so nothing is known
            continue
        shuffled = frame.copy(deep=False)
        shuffled[name] = moved[name]
        try:
            changes[name] = float(np.abs(scores(shuffled) - before).mean())
        except Exception as error:  # the model's own code runs here, and may raise anything
            if is_outage(error):
                raise
            _logger.debug("The model refuses %r in another order: %s", name, error)
    total = sum(changes.values())
    if not total:
        return table
    found = {name: {"importance": round(change / total, 6)} for name, change in changes.items()}
    return replace(table, columns=[each | found.get(each["name"], {}) for each in table.columns])
