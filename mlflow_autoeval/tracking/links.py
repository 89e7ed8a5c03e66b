"""How to open a run in the MLflow UI."""

import shlex
import sys
from pathlib import Path

import mlflow


def ui_command() -> str | None:
    """The command that serves the present store, unless the store is a server already."""
    store = mlflow.get_tracking_uri()
    if store.startswith("http"):
        return None
    program = Path(sys.executable).with_name("mlflow")
    return shlex.join(
        [str(program) if program.exists() else "mlflow", "server", "--backend-store-uri", store]
    )


def run_link(run_id: str) -> str:
    server = "http://127.0.0.1:5000" if ui_command() else mlflow.get_tracking_uri().rstrip("/")
    experiment = mlflow.get_run(run_id).info.experiment_id
    # Without the query, a fresh browser opens MLflow's pages for language models.
    return f"{server}/#/experiments/{experiment}/runs/{run_id}?workflowType=machine_learning"
