"""Runs of our own, and what they may write."""

import logging
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import islice
from time import time
from typing import Any

import mlflow
from mlflow.entities import LoggedModelInput, Metric, Run
from mlflow.exceptions import MlflowException

from mlflow_autoeval.errors import AutoEvalError

_logger = logging.getLogger(__name__)
_EXPERIMENTS_IN_A_SEARCH = 100  # Databricks takes no more


@contextmanager
def own_run(name: str | None) -> Iterator[str]:
    """A child of the active run, if there is one. Under `mlflow run` it is the project's run."""
    parent = mlflow.active_run()
    # Left to itself, MLflow would put a child in the default experiment, not in its parent's.
    experiment_id = parent.info.experiment_id if parent else None
    state = random.getstate()
    random.seed()  # MLflow draws a run's name from this generator, which we rewind after each call
    try:
        with needing(
            "EDIT on the active experiment", "Choose your own with mlflow.set_experiment."
        ):
            run = mlflow.start_run(run_name=name, experiment_id=experiment_id, nested=bool(parent))
    finally:
        random.setstate(state)
    with run:
        yield run.info.run_id


@contextmanager
def active_or_own_run(name: str | None = None) -> Iterator[str]:
    active = mlflow.active_run()
    with nullcontext(active.info.run_id) if active else own_run(name) as run_id:
        yield run_id


@contextmanager
def needing(
    permission: str, remedy: str = "Ask the server's administrator for it."
) -> Iterator[None]:
    """Name the permission, where the server only says that one is missing."""
    try:
        yield
    except MlflowException as error:
        if not is_denied(error):
            raise
        raise AutoEvalError(f"You lack the permission {permission}. {remedy}") from error


def link_to_model(run_id: str, model_id: str | None) -> str | None:
    """The id to link the run's metrics to. None for a user who may only read the model."""
    if model_id is None:
        return None
    try:
        mlflow.MlflowClient().log_inputs(run_id, models=[LoggedModelInput(model_id)])
    except MlflowException as error:
        if not is_denied(error):
            raise
        _logger.info("Without EDIT on the model's experiment, results go on the run alone.")
        return None
    return model_id


def is_logged(model_id: str | None) -> bool:
    """Whether the present store has this model, and shows it to the user."""
    try:
        return model_id is not None and mlflow.get_logged_model(model_id) is not None
    except MlflowException as error:
        if is_missing(error) or is_denied(error):
            return False
        raise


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


def experiment_groups() -> Iterator[list[str]]:
    """The ids of all experiments, as many at a time as one search takes."""
    ids = (experiment.experiment_id for experiment in mlflow.search_experiments())
    while group := list(islice(ids, _EXPERIMENTS_IN_A_SEARCH)):
        yield group


def search_runs(experiment_ids: list[str], query: str) -> list[Run]:
    return list(mlflow.search_runs(experiment_ids, query, output_format="list"))


def is_missing(error: MlflowException) -> bool:
    return error.error_code == "RESOURCE_DOES_NOT_EXIST"


def is_denied(error: MlflowException) -> bool:
    return error.error_code == "PERMISSION_DENIED"
