"""Real MLflow servers on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import requests


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(folder, *arguments, port=None, health="health", **environment):
    """Run an `mlflow` command that listens, and give its address."""
    port, log = port or free_port(), Path(folder, "server.log")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = (
        os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PATH": path} | environment
    )
    command = [
        sys.executable,
        "-m",
        "mlflow",
        *arguments,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline, address = time.monotonic() + 120, f"http://127.0.0.1:{port}"
        while not _answers(f"{address}/{health}"):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield address
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def tracking_server(folder, *more, port=None, **environment):
    arguments = [
        "--backend-store-uri",
        "sqlite:///mlflow.db",
        "--serve-artifacts",
        "--artifacts-destination",
        "files",
    ]
    return serving(folder, "server", *arguments, *more, port=port, **environment)


@contextmanager
def using(uri, experiment):
    """Point this process at another store for a while."""
    import mlflow

    previous = mlflow.get_tracking_uri()
    mlflow.set_tracking_uri(uri)
    mlflow.set_experiment(experiment)
    try:
        yield uri
    finally:
        mlflow.set_tracking_uri(previous)
        mlflow.set_experiment("tests")


def _answers(url):
    try:
        return requests.get(url, timeout=2).ok
    except requests.RequestException:
        return False
