"""The tasks. A reference gets the first that accepts its targets."""

from collections.abc import Collection

import numpy as np

from mlflow_autoeval.tasks.classification.task import Classification
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.task import Task

TASKS: list[type[Task]] = [
    Classification,
]


def task_for(targets: np.ndarray) -> type[Task]:
    return next(task for task in TASKS if task.accepts(targets))


def task_named(name: str) -> type[Task]:
    return {task.name: task for task in TASKS}[name]


def leading_metric(logged: Collection[str], evaluator: str) -> Metric:
    """The metric that has an interval among an evaluator's logged keys."""
    leaders = (task.metrics[0] for task in TASKS)
    return next(metric for metric in leaders if f"{evaluator}/{metric.keys[1]}" in logged)
