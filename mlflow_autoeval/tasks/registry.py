"""The tasks. Unless the user names one, a reference gets the first that accepts it."""

from collections.abc import Iterable

import numpy as np

from mlflow_autoeval.errors import AutoEvalError, listing
from mlflow_autoeval.tasks.classification.task import Classification
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.multilabel.task import Multilabel
from mlflow_autoeval.tasks.regression.task import Regression
from mlflow_autoeval.tasks.task import ModelSample, Task

TASKS: list[type[Task]] = [
    Multilabel,
    Regression,
    Classification,
]


def task_for(targets: np.ndarray, sample: ModelSample, wanted: str | None) -> type[Task]:
    if wanted is not None:
        return task_named(wanted)
    return next(task for task in TASKS if task.accepts(targets, sample))


def task_named(name: str) -> type[Task]:
    tasks = {task.name: task for task in TASKS}
    if name not in tasks:
        raise AutoEvalError(f"task must be one of {listing(sorted(tasks))}, not {name!r}.")
    return tasks[name]


def leading_metric(logged: Iterable[str], evaluator: str) -> Metric:
    """Of an evaluator's keys in their logged order, the first that can lead."""
    leaders = {
        f"{evaluator}/{kind}_{task.metrics[0].name}": task.metrics[0]
        for task in TASKS
        for kind in ("reference", "estimated")
    }
    return next(leaders[key] for key in logged if key in leaders)
