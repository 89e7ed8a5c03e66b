"""Runs of our own, and leaving the caller's state as it was."""

import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import time
from typing import Any

import mlflow
import numpy as np
from mlflow.entities import Metric
from mlflow.exceptions import MlflowException


@contextmanager
def own_run(name: str) -> Iterator[str]:
    """A child of the active run, if there is one. Under `mlflow run` it is the project's run."""
    with mlflow.start_run(run_name=name, nested=mlflow.active_run() is not None) as run:
        yield run.info.run_id


@contextmanager
def untouched_random_state() -> Iterator[None]:
    """We draw from generators of our own, but users' datasets and MLflow use the global ones."""
    torch = sys.modules.get("torch")
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    torch_state = torch.get_rng_state() if torch else None
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
        if torch:
            torch.set_rng_state(torch_state)


def log_metrics(
    run_id: str,
    metrics: Mapping[str, float],
    *,
    timestamp: int | None = None,
    step: int = 0,
    **links: Any,
) -> None:
    """One write. `links` are `Metric`'s model_id, dataset_name and dataset_digest."""
    timestamp = timestamp or int(time() * 1000)
    rows = [
        Metric(key, value, timestamp, step, run_id=run_id, **links)
        for key, value in metrics.items()
    ]
    mlflow.MlflowClient().log_batch(run_id, metrics=rows, synchronous=True)


def active_experiment_id() -> str:
    """MLflow has no public way to ask this without starting a run."""
    from mlflow.tracking.fluent import _get_experiment_id

    run = mlflow.active_run()
    return run.info.experiment_id if run else _get_experiment_id() or "0"


def all_experiment_ids() -> list[str]:
    return [experiment.experiment_id for experiment in mlflow.search_experiments()]


def is_missing(error: MlflowException) -> bool:
    return error.error_code == "RESOURCE_DOES_NOT_EXIST"
